"""Map each claim on Gao & Chaudhari's distance to its decision rule."""

from collections.abc import Callable
from dataclasses import dataclass

from taskspace.errors import InputError
from taskspace.experiments.study import ExperimentResults, RuleResult
from taskspace.studies.decision_rule import DecisionRule, append_remarks, apply_rule
from taskspace.studies.transfer_distance.grouping import Records, parse_records
from taskspace.studies.transfer_distance.matrices import DistanceMatrices, build_matrices
from taskspace.studies.transfer_distance.rules import (
    correlations,
    flow,
    loop,
    networks,
    orderings,
    questions,
    released,
    remarks,
)


@dataclass(frozen=True)
class _RecordRule(DecisionRule):
    """A rule whose `decide` takes the records and the thresholds."""

    describe: Callable[[Records], str] = lambda _: ""
    """Returns a remark that is appended to the reason."""
    given_names: tuple[str, ...] = ()
    """The keys of `ExperimentResults.given` whose values `decide` takes after the records."""

    def apply(self, results: ExperimentResults) -> RuleResult:
        if missing := [name for name in self.given_names if name not in results.given]:
            raise InputError(f"field 'given': {missing[0]!r} is missing")
        records = parse_records(results)
        if unconverged_count := sum(record.value is None for record in records):
            return RuleResult(
                "inconclusive", f"{unconverged_count} of {len(records)} lengths did not converge."
            )
        given = (results.given[name] for name in self.given_names)
        decision = self.decide(records, *given, **results.thresholds)
        return append_remarks(decision, self.describe(records), remarks.describe_networks(records))


@dataclass(frozen=True)
class _MatrixRule(DecisionRule):
    """A rule whose `decide` takes the `DistanceMatrices` of one preset and the thresholds."""

    describe: Callable[[DistanceMatrices], str] = lambda _: ""
    """Returns a remark that is appended to the reason."""
    required_set: str | None = None
    """The task set that `decide` reads. A secondary preset without it is skipped."""

    def apply(self, results: ExperimentResults) -> RuleResult:
        """Decide on the deciding preset, and append the verdict on each secondary preset."""
        deciding, *secondary = build_matrices(results)
        if not self._has_required_set(deciding):
            raise InputError(f"the rule needs the task set {self.required_set!r}")
        sentences = [
            self.describe(deciding),
            remarks.describe_fine_tuning_validity(deciding),
            remarks.describe_comparison_network(deciding),
        ]
        for matrices in filter(self._has_required_set, secondary):
            verdict, reason = self.decide(matrices, **results.thresholds)
            sentences += [
                f"With our {matrices.preset} preset the rule would give {verdict}.",
                reason,
            ]
        return append_remarks(self.decide(deciding, **results.thresholds), *sentences)

    def _has_required_set(self, matrices: DistanceMatrices) -> bool:
        """Return whether `matrices` has the task set that `decide` reads."""
        return self.required_set is None or self.required_set in matrices.task_sets


_RULES: dict[str, DecisionRule] = {
    "coupled-tracks-finetuning": _MatrixRule(
        correlations.decide_tracks_fine_tuning, correlations.describe_printed_agreement
    ),
    "mnist-subsets": _MatrixRule(correlations.decide_tracks_fine_tuning),
    "deepfashion-subsets": _MatrixRule(correlations.decide_tracks_fine_tuning),
    "coupled-beats-task2vec": _MatrixRule(correlations.decide_beats_baselines),
    "wasserstein-baselines": _MatrixRule(correlations.decide_beats_baselines),
    "beats-cheap-scores": _MatrixRule(
        correlations.decide_beats_baselines, correlations.describe_error_prediction
    ),
    "uncoupled-longer": _MatrixRule(
        orderings.decide_uncoupled_longer, required_set=orderings.UNCOUPLED_TASKS
    ),
    "subset-asymmetry": _MatrixRule(
        orderings.decide_subset_shorter, required_set=orderings.SUBSET_TASKS
    ),
    "vae-transfer": _MatrixRule(orderings.decide_vae_agrees),
    "released-settings": _RecordRule(released.decide_presets_differ),
    "released-scale": _RecordRule(released.decide_script_scale),
    "released-convergence": _RecordRule(released.decide_plan_freezes),
    "released-stale-tau": _RecordRule(released.decide_stale_tau),
    "released-mixture-inputs": _RecordRule(released.decide_mixture_inputs),
    "released-union-head": _RecordRule(released.decide_union_head),
    "loop-converges": _RecordRule(loop.decide_loop_converges),
    "initial-plan-insensitive": _RecordRule(loop.decide_first_plan, loop.describe_first_round),
    "triangle-inequality": _RecordRule(loop.decide_triangle_inequality, given_names=("toy_means",)),
    "block-size-bias": _RecordRule(loop.decide_block_size),
    "fixed-point-is-minimum": _RecordRule(flow.decide_fixed_point),
    "asymmetry-source": _RecordRule(flow.decide_asymmetry_fades),
    "sgd-length-converges": _RecordRule(questions.decide_length_converges),
    "self-distance-zero": _RecordRule(questions.decide_self_distance),
    "beta-mixup-lengthens": _RecordRule(questions.decide_mixup_lengthens),
    "gap-stays-small": _RecordRule(networks.decide_gap_stays_small),
    "wider-is-shorter": _RecordRule(
        networks.decide_wider_is_shorter, networks.describe_loop_progress
    ),
}


def decide_claim(claim_id: str, results: ExperimentResults) -> RuleResult:
    """Decide a claim on Gao & Chaudhari's distance. See `apply_rule`."""
    return apply_rule(_RULES, claim_id, results)
