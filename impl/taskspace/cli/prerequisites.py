"""Check that this machine can run an audit, before the audit changes any file."""

import torch

from paperaudit.protocols import Overrides
from paperaudit.records import Scale, Tier
from paperaudit.spec import Spec
from taskspace.cli.project import get_record_store
from taskspace.cli.protocols import select_experiment
from taskspace.errors import InputError, MissingData, RestrictedData
from taskspace.experiments.running import find_records, plan_run, require_resources

_COMPUTED_SCALES: dict[Tier, Scale] = {"slow": "cpu", "gpu": "gpu", "paper": "paper"}


def require_prerequisites(
    spec: Spec, claim_ids: list[str], tier: Tier, overrides: Overrides
) -> None:
    """Check the overrides, and the device, data and models of the jobs that `tier` would run.

    A claim whose data has no public download is ignored, because its checks are skipped.

    Raises:
        InputError: If `overrides` are invalid or lack records, or `tier` needs a CUDA device and
            there is none.
        MissingData: If data or models are missing. The one exception names all of them.
    """
    if (scale := _COMPUTED_SCALES.get(tier)) is None:
        for claim_id in claim_ids if overrides else []:
            _require_modified_records(spec, claim_id, overrides)
        return
    if tier != "slow" and not torch.cuda.is_available():
        raise InputError(f"the {tier} tier needs a CUDA device, and torch finds none")
    store, missing_resources = get_record_store(), []
    for claim_id in claim_ids or spec.entries:
        declared = spec.entries[claim_id].claim.experiment
        if not overrides and (declared is None or scale not in declared.scales):
            continue
        experiment = select_experiment(spec, claim_id, scale, overrides)
        try:
            require_resources(plan_run(experiment.jobs, store).missing_jobs, experiment.device)
        except RestrictedData:
            continue
        except MissingData as error:
            missing_resources.extend(error.causes)
    if missing_resources:
        raise MissingData(*missing_resources)


def _require_modified_records(spec: Spec, claim_id: str, overrides: Overrides) -> None:
    """Raise `InputError` unless the experiment with `overrides` has all its records at some scale.

    Otherwise the audit would report the verdict of the unmodified experiment.
    """
    store, experiment = get_record_store(), select_experiment(spec, claim_id, None, overrides)
    assert experiment.claim.experiment is not None
    for scale in experiment.claim.experiment.scales.keys() - {"smoke"}:
        if all(find_records(select_experiment(spec, claim_id, scale, overrides).jobs, store)):
            return
    command = experiment.format_run_command(store)
    raise InputError(f"{claim_id} lacks the records for these changes; first run `{command}`")
