import pytest

from paperaudit.faults import Fault, planting
from paperaudit.plugin import SPEC_KEY
from taskspace.studies.subspace.report.figures import plot_sine_gaps
from taskspace.studies.subspace.report.tables import tabulate_ranges, tabulate_variants
from taskspace.studies.subspace.statistics import compute_sine_gap
from taskspace.studies.subspace.variants import group_variants
from tests.claims.experiments import at_scales, make_replay_check
from tests.claims.subspace.definitions import make_definition_check
from tests.claims.subspace.networks import load_networks
from tests.claims.subspace.synthetic_records import assert_each_verdict, compute_verdict

test_reference_jobs_replay = make_replay_check("sine-effect-declines", "sine-settings")
test_metrics_match_their_definitions = make_definition_check(
    "sine-effect-declines", "sine-settings"
)


@pytest.mark.claim("sine-effect-declines")
@at_scales("smoke", "cpu", "gpu")
def test_decline_decided(experiment):
    """The rule is applied to every comparison."""
    networks = load_networks(experiment.results)
    experiment.decide()
    experiment.add_figure(
        "The gap $\\lambda_N / \\lambda_{N+1}$, a line for each seed.", plot_sine_gaps(networks)
    )
    experiment.add_table(
        "That gap, over the seeds. With fixed inputs $\\lambda_{N+1}$ is rounding, so those "
        "columns show only that the rank is $N$.",
        tabulate_ranges(networks, ["support_size", "sines"], compute_sine_gap, ".2g"),
    )


@pytest.mark.claim("sine-effect-declines")
def test_decline_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts, and needs both trends."""

    def build_case(sine_exponent, support_exponent):
        def get_metrics(settings, *_):
            gap = settings.sines**sine_exponent * settings.support_size**support_exponent
            return {"spectrum": [gap] * settings.sines + [1]}

        return get_metrics

    assert_each_verdict(evidence, build_case(-1, 1), build_case(1, -1), build_case(0, 0))
    assert compute_verdict(evidence, build_case(1, 1)) == "inconclusive"


@pytest.mark.claim("sine-settings")
@at_scales("smoke", "cpu", "gpu", allow_divergence=True)
def test_settings_decided(experiment):
    """The rule is applied to every variant."""
    experiment.decide()
    if load_networks(experiment.results):
        experiment.add_table(
            "The networks whose largest gap is at $N$, in each variant.",
            tabulate_variants(group_variants(experiment.results), experiment.thresholds),
        )


@pytest.mark.claim("sine-settings")
def test_the_variants_start_from_sine_pca(evidence, pytestconfig):
    """The first variant and the rule in the table's last column are those of sine-pca."""
    baseline, varied = (
        pytestconfig.stash[SPEC_KEY].entries["sine-pca"].claim.experiment,
        evidence.experiment,
    )
    assert varied.settings["variants"][0] == {}
    assert varied.settings == baseline.settings | {"variants": varied.settings["variants"]}
    error_limit = varied.thresholds["sine_pca_floor"]
    assert varied.thresholds | {"max_relative_error": error_limit} == baseline.thresholds | {
        "sine_pca_floor": error_limit
    }


@pytest.mark.claim("sine-settings")
def test_settings_rule_on_synthetic_records(evidence):
    """On synthetic records the rule gives each of its verdicts."""

    def get_verdict(is_match, **options):
        def get_metrics(settings, seed_index, _):
            return {"candidate": settings.sines * is_match(settings, seed_index)}

        return compute_verdict(evidence, get_metrics, **options)

    def has_diverged(settings, seed_index):
        return (settings.inner_steps, settings.sines, seed_index) == (5, 2, 0)

    assert get_verdict(lambda *_: True) == "holds"
    assert get_verdict(lambda s, _: s.inner_steps < 5) == "conditional"
    assert get_verdict(lambda *_: False) == "refuted"
    assert (
        get_verdict(lambda s, seed_index: s.support_size > 10 or seed_index > 0) == "inconclusive"
    )
    assert get_verdict(lambda *_: True, error=1.1) == "inconclusive"
    assert get_verdict(lambda s, _: s.inner_steps < 5, has_diverged=has_diverged) == "inconclusive"


FAULTS = [
    Fault(
        "the rows are not centred",
        claims=["sine-effect-declines"],
        file="taskspace/analysis/components.py",
        right="data.mean(0, dtype=float)",
        wrong="data[0].astype(float)",
    ),
    Fault(
        "the number of inner steps is ignored",
        claims=["sine-settings"],
        file="taskspace/studies/subspace/training_settings.py",
        right="inner_steps=self.inner_steps",
        wrong="inner_steps=1",
    ),
    Fault(
        "a variant with a diverged network still votes",
        claims=["sine-settings"],
        file="taskspace/studies/subspace/variants.py",
        right="variant.diverged_count += 1",
        wrong="variant.diverged_count += 0",
    ),
]
test_fault_is_caught = planting(FAULTS)
