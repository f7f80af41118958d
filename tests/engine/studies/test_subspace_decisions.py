"""What `decide_claim` does for every claim. Each rule's verdicts are tested with its claim."""

from dataclasses import replace

import pytest

from paperaudit.spec import load_spec
from taskspace.cli.project import SPEC
from taskspace.errors import InputError
from taskspace.studies.subspace.decisions import decide_claim
from taskspace.studies.subspace.report.tables import tabulate_variants
from taskspace.studies.subspace.variants import group_variants
from taskspace.studies.versions import get_study_name
from tests.claims.subspace.synthetic_records import build_isomap, build_results

EXPERIMENTS = {
    claim_id: experiment
    for claim_id, entry in load_spec(SPEC).entries.items()
    if (experiment := entry.claim.experiment) and get_study_name(experiment.settings) == "subspace"
}


def get_metrics(settings, seed_index, epoch):
    """Return metrics that every rule can read, and that vary with `ways` and the epoch."""
    scale = (settings.ways or 1) + epoch
    errors = [1 / (1 + size) for size in settings.embedding_sizes]
    return {
        "candidate": settings.sines or 1,
        "participation": scale,
        "spectrum": [1 / (scale + k) for k in range(64)],
        "isomap": build_isomap(errors=[scale / (scale + k) for k in range(20)]),
        "reconstruction_errors": errors,
        "projection_errors": errors,
        "polar_points": [(1, 0, 1, 0), (2, 1, 1, 2), (3, 2, -1, 3)],
    }


def build_one_seed_results(claim_id, **options):
    return build_results(EXPERIMENTS[claim_id], get_metrics, seeds=[7], **options)


@pytest.mark.parametrize("claim_id", EXPERIMENTS)
@pytest.mark.parametrize("value", [-1, 0, 0.3, 1, 1000])
def test_a_rule_decides_on_one_seed_with_any_thresholds(claim_id, value):
    results = build_one_seed_results(claim_id)
    thresholds = dict.fromkeys(results.thresholds, value)
    verdict, reason = decide_claim(claim_id, replace(results, thresholds=thresholds))
    assert reason.endswith(".")
    assert verdict == "inconclusive" or value > 0.1  # 0.1 is each network's relative error.


@pytest.mark.parametrize("claim_id", EXPERIMENTS)
def test_a_missing_or_unknown_threshold_is_rejected(claim_id):
    results = build_one_seed_results(claim_id)
    for missing in results.thresholds:
        thresholds = {name: v for name, v in results.thresholds.items() if name != missing}
        with pytest.raises(InputError, match=f"'{missing}' is missing"):
            decide_claim(claim_id, replace(results, thresholds=thresholds))
    with pytest.raises(InputError, match="'typo' is unknown"):
        decide_claim(claim_id, replace(results, thresholds=results.thresholds | {"typo": 1}))


def test_an_unknown_claim_is_rejected():
    with pytest.raises(InputError, match="no decision rule for the claim 'typo'"):
        decide_claim("typo", build_one_seed_results("sine-pca"))


def test_a_diverged_job_makes_the_verdict_inconclusive():
    assert decide_claim("sine-pca", build_one_seed_results("sine-pca")).verdict == "holds"
    results = build_one_seed_results("sine-pca", has_diverged=lambda s, _: s.sines == 3)
    assert decide_claim("sine-pca", results) == ("inconclusive", results.describe_divergence())


def test_diverged_variants_are_named_and_excluded():
    results = build_one_seed_results(
        "sine-settings", has_diverged=lambda s, _: (s.inner_rate, s.sines) == (0.1, 2)
    )
    assert decide_claim("sine-settings", results) == (
        "inconclusive",
        "8 of 9 variants find $N$. Left out, since a network diverged or did not learn: "
        "inner rate 0.1.",
    )
    table = tabulate_variants(group_variants(results), results.thresholds)
    counts = [*["3 of 3"] * 4, "0 of 3"]
    assert table[-2] == ["inner rate 0.1", *counts, "0.10; 1 more diverged", "inconclusive"]


def test_the_settings_rule_decides_when_every_job_diverged():
    results = build_one_seed_results("sine-settings", has_diverged=lambda *_: True)
    verdict, reason = decide_claim("sine-settings", results)
    assert (verdict, reason[:15]) == ("inconclusive", "0 of 9 variants")


def test_a_comparison_needs_two_values_of_its_setting():
    experiment = EXPERIMENTS["width-independent"]
    settings = experiment.settings | {"hidden_sizes": [40, 64]}
    results = build_results(experiment.model_copy(update={"settings": settings}), get_metrics)
    assert decide_claim("width-independent", results) == (
        "inconclusive",
        "The rule needs two or more values of hidden_sizes.",
    )


@pytest.mark.parametrize(("size_share", "is_recorded"), [(0.4, True), (0.402, False)])
def test_compression_is_not_read_beyond_the_recorded_spectrum(size_share, is_recorded):
    results = build_one_seed_results("omniglot-subspace")
    results = replace(results, thresholds=results.thresholds | {"size_share": size_share})
    verdict, reason = decide_claim("omniglot-subspace", results)
    assert (verdict != "inconclusive") == ("raise max_dimension" not in reason) == is_recorded
