"""Connect a check to its claim's experiment: load the records, and report on them."""

from functools import cache, wraps

import pytest
import torch

from paperaudit.markers import get_selected_tiers, get_tier
from paperaudit.plugin import SPEC_KEY
from paperaudit.protocols import Overrides
from paperaudit.provenance import get_commit
from paperaudit.records import JobRecords
from paperaudit.runner import MissingPrerequisite
from taskspace.cli.project import get_record_store
from taskspace.cli.protocols import register_new_protocols, resolve_experiment
from taskspace.errors import MissingData, RestrictedData
from taskspace.experiments.replay import replay_study
from taskspace.experiments.running import (
    find_records,
    plan_run,
    require_resources,
    run_from_scratch,
    run_missing_jobs,
)
from taskspace.studies.registry import STUDIES, get_study
from tests.claims.synthetic_images import use_synthetic_images

_SCALE_MARKS = {
    "smoke": [],
    "quick": [pytest.mark.from_records],
    "cpu": [pytest.mark.from_records, pytest.mark.slow],
    "gpu": [pytest.mark.from_records, pytest.mark.gpu],
    "paper": [pytest.mark.from_records, pytest.mark.gpu, pytest.mark.paper],
}
_SMOKE_RECORDS = {}


def at_scales(*scales, allow_divergence=False):
    """Run a check at each of `scales`. It takes the fixture `experiment`, an `ExperimentRun`.

    If a recorded job diverged, the check's body is replaced by the rule's decision, unless
    `allow_divergence` is set.
    """

    def decorate(check):
        @wraps(check)
        def run_check(experiment, **arguments):
            if not (divergence := experiment.results.describe_divergence()) or allow_divergence:
                return check(experiment=experiment, **arguments)
            assert experiment.scale != "smoke", divergence
            return experiment.decide()

        cases = [pytest.param(scale, marks=_SCALE_MARKS[scale]) for scale in scales]
        return pytest.mark.parametrize("scale", cases)(run_check)

    return decorate


def for_claims(*claims):
    """Run a check once for each of `claims`, which it takes as `claim`."""
    cases = [pytest.param(claim, marks=pytest.mark.claim(claim)) for claim in claims]
    return pytest.mark.parametrize("claim", cases)


def run_smoke_scale(evidence, device="cpu", **changes):
    """Compute the smoke scale with `changes` to its settings, bypassing the records and the cache.

    Its few-shot images are synthetic. A process computes each job once.
    """
    overrides = Overrides({name: value for name, value in changes.items() if value is not None})
    experiment = resolve_experiment(evidence.claim, "smoke", overrides)
    jobs, device = experiment.jobs, torch.device(device)
    missing = [job for job in jobs if (job.id, device) not in _SMOKE_RECORDS]
    with use_synthetic_images(getattr(job.settings, "family", None) for job in missing):
        for job, record in zip(missing, run_from_scratch(missing, device), strict=True):
            _SMOKE_RECORDS[job.id, device] = record
    return experiment.build_results([_SMOKE_RECORDS[job.id, device] for job in jobs])


def load_experiment(request, evidence, scale):
    """Return the `ExperimentRun` at `scale`, from the records in `results/`.

    If the run names the check's tier, the missing records are computed first. Otherwise no data is
    read, and a check whose records are incomplete is skipped.
    """
    if scale == "smoke":
        return ExperimentRun(evidence, scale, run_smoke_scale(evidence))
    store = get_record_store()
    experiment = resolve_experiment(evidence.claim, scale, evidence.overrides)
    evidence.changes = experiment.list_changes(store)
    if (tier := get_tier(request.node)) != "quick" and tier in get_selected_tiers(request.config):
        records = _compute_missing_records(request, experiment, store)
    else:
        records = find_records(experiment.jobs, store)
    if missing_count := records.count(None):
        pytest.skip(
            f"{missing_count} of its {len(records)} jobs have no record; "
            f"{experiment.format_run_command(store)} computes them"
        )
    evidence.job_records = JobRecords(
        count=len(records),
        study_versions={record.study: record.study_version for record in records},
        commits=sorted({record.commit for record in records} - {None}),
        hardware=sorted({record.hardware for record in records}),
    )
    for record in records:
        for name, data_hash in record.data_hashes.items():
            evidence.data(name, data_hash)
    return ExperimentRun(evidence, scale, experiment.build_results(records))


def _compute_missing_records(request, experiment, store):
    """Run the jobs that have no record in `store`, and return all the experiment's records."""
    try:
        plan = plan_run(experiment.jobs, store)
        if not plan.missing_jobs:
            return plan.records
        device = request.getfixturevalue("device")
        require_resources(plan.missing_jobs, device)
    except RestrictedData:
        pytest.skip(f"it needs {experiment.claim.experiment.needs}")
    except MissingData as error:
        raise MissingPrerequisite(
            f"it needs {experiment.claim.experiment.needs}: {error}"
        ) from None
    register_new_protocols(request.config.stash[SPEC_KEY], store)
    commit = get_commit(request.config.rootpath)
    plan, failures = run_missing_jobs(plan, store, device=device, commit=commit)
    if failures:
        raise RuntimeError("\n".join(failures))
    return plan.records


@cache
def _replay_study(name):
    """Replay the reference jobs of the study `name`, once per process."""
    return replay_study(STUDIES[name], get_record_store())


def make_replay_check(*claims):
    """Return the replay check of each of `claims`. Assign it to a test name in their file."""

    @for_claims(*claims)
    @pytest.mark.from_records
    def test(evidence, claim):
        """The current code reproduces the records of the study's short reference jobs, which do
        not cover ResNet-50, direct minimisation's descent or the estimator's thresholds."""
        jobs = resolve_experiment(evidence.claim, "smoke").jobs
        for replay in map(_replay_study, sorted({job.study.name for job in jobs})):
            assert not replay.mismatches, "\n".join(replay.mismatches)
            evidence.at_most("Difference over its tolerance", replay.largest_error, 1)

    return test


class ExperimentRun:
    """An experiment's `results` at one scale, and the methods that add them to the report.

    At the smoke scale the rule, the tables and the figures are computed too, but not reported.
    """

    def __init__(self, evidence, scale, results):
        self.results, self.scale, self.thresholds = results, scale, results.thresholds
        self._evidence, self._is_reported = evidence, scale != "smoke"

    def decide(self, remark=""):
        """Apply the claim's rule. `remark` is appended to its reason."""
        study = get_study(self.results.settings)
        verdict, reason = study.decide(self._evidence.claim.id, self.results)
        if self._is_reported:
            reason, seeds = f"{reason} {remark}".strip(), self.results.seeds
            self._evidence.decide(verdict, reason, scale=self.scale, seeds=seeds)

    def add_figure(self, caption, figure):
        """Report a matplotlib `figure`."""
        if self._is_reported:
            self._evidence.figure(f"{caption} Scale {self.scale}.", figure)

    def add_table(self, caption, table):
        """Report `table`, a header row followed by data rows of the same length."""
        columns, *rows = table
        assert {len(row) for row in rows} == {len(columns)}
        if self._is_reported:
            self._evidence.table(f"{caption} Scale {self.scale}.", columns, rows)

    def add_explorer(self, explorer):
        """Report an interactive `explorer`."""
        if self._is_reported:
            self._evidence.explorer(explorer)

    def add_value(self, name, computed):
        """Report the number `computed`, under `name` followed by the scale."""
        if self._is_reported:
            suffix = ", modified" if self._evidence.changes else ""
            self._evidence.value(f"{name}, scale {self.scale}{suffix}", computed)
