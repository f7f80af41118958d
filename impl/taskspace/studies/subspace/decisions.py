"""Map each claim on the subspace paper to its decision rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from taskspace.experiments.study import ExperimentResults, RuleResult
from taskspace.studies.decision_rule import DecisionRule, append_remarks, apply_rule
from taskspace.studies.subspace.networks import Networks, group_networks, parse_networks
from taskspace.studies.subspace.rules import grid, images, sines
from taskspace.studies.subspace.variants import group_variants


@dataclass(frozen=True)
class _NetworkRule(DecisionRule):
    """A rule whose `decide` takes the networks and the thresholds."""

    compared_settings: Sequence[str] = ()
    """The settings of which the rule needs two or more values; otherwise it is inconclusive."""
    describe: Callable[[Networks], str] = lambda _: ""
    """Returns a remark that is appended to the reason."""

    def apply(self, results: ExperimentResults) -> RuleResult:
        networks = parse_networks(results)
        for name in self.compared_settings:
            if len(group_networks(networks, name)) < 2:
                return RuleResult("inconclusive", f"The rule needs two or more values of {name}.")
        return append_remarks(self.decide(networks, **results.thresholds), self.describe(networks))


@dataclass(frozen=True)
class _ImageRule(_NetworkRule):
    """A rule on image tasks, whose reason ends with the scale of the training."""

    describe: Callable[[Networks], str] = images.describe_training


class _VariantRule(DecisionRule):
    """A rule whose `decide` takes the variants, which count diverged jobs, and the thresholds."""

    handles_divergence = True

    def apply(self, results: ExperimentResults) -> RuleResult:
        return self.decide(group_variants(results), **results.thresholds)


_RULES: dict[str, DecisionRule] = {
    "sine-pca": _NetworkRule(sines.decide_pca),
    "sine-needs-meta-training": _NetworkRule(sines.decide_meta_training),
    "sine-isomap": _NetworkRule(sines.decide_isomap),
    "sine-reconstruction": _NetworkRule(sines.decide_reconstruction),
    "subspace-minimal": _NetworkRule(sines.decide_minimality),
    "meta-curvature-same": _NetworkRule(sines.decide_method_agreement, ["method"]),
    "sine-settings": _VariantRule(sines.decide_settings_independence),
    "sine-effect-declines": _NetworkRule(sines.decide_gap_decline, ["sines", "support_size"]),
    "dimension-redundant-tasks": _NetworkRule(sines.decide_free_amplitudes, ["tie"]),
    "sine-polar": _NetworkRule(sines.decide_polar_coordinates),
    "classes-raise-dimension": _NetworkRule(grid.decide_dimension_growth, ["ways"]),
    "two-classes-one-dimension": _NetworkRule(grid.decide_single_dimension),
    "width-independent": _NetworkRule(grid.decide_width_independence, ["hidden_sizes"]),
    "meta-curvature-classes": _NetworkRule(grid.decide_method_independence, ["method"]),
    "later-layers-adapt": _NetworkRule(grid.decide_later_layers),
    "two-classes-few-parameters": _NetworkRule(grid.decide_sparse_adaptation, ["ways"]),
    "classification-reconstruction": _NetworkRule(grid.decide_reconstruction),
    "omniglot-subspace": _ImageRule(images.decide_low_dimension),
    "omniglot-dimension": _ImageRule(images.decide_clear_dimension),
    "dimension-tracks-performance": _ImageRule(images.decide_accuracy_correlation),
    "miniimagenet-lower": _ImageRule(images.decide_lower_than_omniglot, ["family"]),
    "dimension-over-training": _ImageRule(images.decide_dimension_peak),
    "meta-curvature-overfits": _ImageRule(images.decide_overfitting),
}


def decide_claim(claim_id: str, results: ExperimentResults) -> RuleResult:
    """Decide a claim on the subspace paper. See `apply_rule`."""
    return apply_rule(_RULES, claim_id, results)
