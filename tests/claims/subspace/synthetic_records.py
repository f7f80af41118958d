"""Synthetic records, on which a decision rule is shown to return each of its verdicts."""

from taskspace.experiments.study import ExperimentResults
from taskspace.studies.registry import get_study
from taskspace.studies.subspace.decisions import decide_claim
from tests.claims.synthetic_jobs import build_synthetic_record


def build_isomap(*, area=None, knee=1, errors=(1, 0.9, 0.8, 0.7, 0.6, 0.5)):
    """Return the field `isomap`. With `area`, the curve is that one value."""
    errors = list(errors) if area is None else [area]
    return {"errors": errors, "knee": knee, "bend": 2, "neighbours": 20, "pieces": 1, "points": 500}


def build_layer_change(*, layers=(1, 2, 3), carriers=0.5):
    """Return the field `layer_change`."""
    named_layers = {str(index): change for index, change in enumerate(layers)}
    return {"layers": named_layers, "sizes": [1] * len(layers), "carriers": carriers}


_DEFAULT_METRICS = {
    **{"dimension": None, "doubt": None, "candidate": 1, "gap": 1, "agreement": 1},
    **{"interval": (1, 1), "searched": 20, "spectrum": [0.1] * 10, "participation": 10},
    **{"tasks": 500, "repeats": 0, "parameters": 100, "accuracy": 0.9},
    "isomap": build_isomap(),
    "layer_change": build_layer_change(),
}


def build_results(
    experiment, get_metrics, *, seeds=None, error=0.1, untrained=None, fixed=None, has_diverged=None
):
    """Return results for the jobs of `experiment` at its deciding scale.

    Args:
        get_metrics: Maps (settings, seed index, epoch) to the metrics that the rule reads.
        seeds: Replaces the seeds of that scale.
        error: The relative error of every network.
        untrained: Replaces `get_metrics` at epoch 0.
        fixed: Replaces `get_metrics` in the controls with fixed support inputs.
        has_diverged: Maps (settings, seed index) to whether that job diverged.
    """
    settings = experiment.get_settings(experiment.decided_at)
    seeds = seeds or experiment.scales[experiment.decided_at].seeds
    jobs = get_study(settings).expand_jobs(settings, seeds)

    def build_measurements(job):
        def build_metrics(epoch, replacement=None):
            fields = (replacement or get_metrics)(job.settings, seeds.index(job.seed), epoch)
            return _DEFAULT_METRICS | {"relative_error": error} | fields

        return {
            "untrained": build_metrics(0, untrained),
            "trained": build_metrics(job.settings.epochs),
            "untrained_fixed_support": build_metrics(0, fixed),
            "trained_fixed_support": build_metrics(job.settings.epochs, fixed),
            "intermediate_epochs": {e: build_metrics(e) for e in job.settings.measured_epochs},
        }

    def build_record(job):
        diverged = has_diverged and has_diverged(job.settings, seeds.index(job.seed))
        return build_synthetic_record(job, None if diverged else build_measurements(job))

    records = [build_record(job) for job in jobs]
    return ExperimentResults(settings, seeds, experiment.thresholds, jobs, records)


def compute_verdict(evidence, get_metrics, **options):
    """Return the verdict of the claim's rule on `build_results`, which takes the `options`."""
    results = build_results(evidence.experiment, get_metrics, **options)
    return decide_claim(evidence.claim.id, results).verdict


def assert_each_verdict(evidence, supporting, *opposing, mixed=None):
    """Assert that a rule that votes gives each of its verdicts, and applies its error limit.

    Each argument after `evidence` is a `get_metrics` function of `build_results`. By default
    `mixed` supports the claim on just over half of the seeds.
    """
    experiment = evidence.experiment
    seed_count = len(experiment.scales[experiment.decided_at].seeds)

    def mix_seeds(settings, seed_index, epoch):
        get_metrics = supporting if 2 * seed_index < seed_count else opposing[0]
        return get_metrics(settings, seed_index, epoch)

    max_error = experiment.thresholds["max_relative_error"]
    assert compute_verdict(evidence, supporting, error=max_error) == "holds"
    assert {compute_verdict(evidence, case) for case in opposing} == {"not-reproduced"}
    assert compute_verdict(evidence, mixed or mix_seeds) == "inconclusive"
    for case, error in (supporting, 1.01 * max_error), (opposing[0], float("nan")):
        assert compute_verdict(evidence, case, error=error) == "inconclusive"
