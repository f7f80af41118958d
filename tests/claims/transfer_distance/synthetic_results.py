"""Synthetic results, on which a claim's rule is shown to give each of its verdicts."""

from dataclasses import replace

import numpy as np

from taskspace.experiments.study import ExperimentResults
from taskspace.studies.registry import get_study
from taskspace.studies.transfer_distance.decisions import decide_claim
from taskspace.studies.transfer_distance.matrices import SCORE_METHODS
from tests.claims.synthetic_jobs import build_synthetic_record

TRUE_DISTANCES, NOISE = np.random.default_rng(0).uniform(1, 2, (2, 20, 20))


def build_results(settings, seeds, thresholds, measure, *, accuracy=0.9):
    """Return results whose `measure(job)` gives the measurements that differ from the defaults."""
    jobs = get_study(settings).expand_jobs(settings, seeds)
    defaults = {
        "value": 1,
        "curves": {"round_lengths": [1]},
        "endpoint_accuracies": (0.9, accuracy),
        "class_counts": (5, 5),
        "training_sizes": (10, 10),
        "held_out_sizes": (10, 10),
        "method_seconds": 0,
    }
    records = [build_synthetic_record(job, defaults | measure(job)) for job in jobs]
    return ExperimentResults(settings, seeds, thresholds, jobs, records)


def compute_verdict_on_records(evidence, measure, *, accuracy=0.9, given=None, **thresholds):
    """Return the claim's verdict on its deciding scale, whose seeds are numbered from 0.

    `measure(settings, seed)` gives a length, or a dict of curves.
    """

    def measure_job(job):
        measured = measure(job.settings, job.seed)
        return {"curves" if isinstance(measured, dict) else "value": measured}

    experiment = evidence.experiment
    settings, seeds = (
        experiment.get_settings(experiment.decided_at),
        experiment.scales[experiment.decided_at].seeds,
    )
    results = build_results(
        settings,
        range(len(seeds)),
        experiment.thresholds | thresholds,
        measure_job,
        accuracy=accuracy,
    )
    return decide_claim(evidence.claim.id, replace(results, given=given or evidence.given)).verdict


def assert_each_verdict(evidence, supporting, *opposing, negative_verdict="not-reproduced"):
    """Assert that a rule that votes over three seeds gives each of its verdicts.

    `supporting` and each of `opposing` are `measure` functions of `compute_verdict_on_records`.
    """

    def measure_mixed(settings, seed):
        return (supporting if seed else opposing[0])(settings, seed)

    assert compute_verdict_on_records(evidence, supporting) == "holds"
    assert {compute_verdict_on_records(evidence, measure) for measure in opposing} == {
        negative_verdict
    }
    assert compute_verdict_on_records(evidence, measure_mixed) == "inconclusive"
    assert compute_verdict_on_records(evidence, supporting, accuracy=0.25) == "inconclusive"


def compute_verdict_on_matrices(evidence, get_distance, *, accuracy=0.9, curves=None):
    """Return the verdict of a claim that compares matrices, on its deciding scale and preset.

    `get_distance(arm, source, target, seed)` takes the indices of the two tasks in the spec, and a
    seed from 0 to 2.
    """
    experiment = evidence.experiment
    settings = experiment.get_settings(experiment.decided_at) | {"secondary_sets": []}
    tasks = list(dict.fromkeys(task for tasks in settings["task_sets"].values() for task in tasks))

    def measure_job(job):
        distance = get_distance(job.label["arm"], *map(tasks.index, job.settings.pair), job.seed)
        value = -distance if job.settings.method in SCORE_METHODS else distance
        return {"value": value, "curves": curves or {"length_a": [1], "length_b": [value]}}

    results = build_results(
        settings, [0, 1, 2], experiment.thresholds, measure_job, accuracy=accuracy
    )
    return decide_claim(evidence.claim.id, results).verdict


def assert_each_tracking_verdict(evidence):
    """Assert that `decide_tracks_fine_tuning` gives each of its verdicts."""

    def compute_verdict(coupled, repeat=TRUE_DISTANCES, **options):
        arms = {"coupled": coupled, "repeat": repeat}
        return compute_verdict_on_matrices(
            evidence, lambda arm, i, j, _: arms.get(arm, TRUE_DISTANCES)[i, j], **options
        )

    assert [compute_verdict(TRUE_DISTANCES + NOISE / 3), compute_verdict(3 - TRUE_DISTANCES)] == [
        "holds",
        "not-reproduced",
    ]
    assert {
        compute_verdict(TRUE_DISTANCES, 3 - TRUE_DISTANCES),
        compute_verdict(TRUE_DISTANCES, accuracy=0.25),
    } == {"inconclusive"}
    assert compute_verdict(np.ones_like(TRUE_DISTANCES)) == "inconclusive"
