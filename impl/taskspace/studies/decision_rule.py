"""Look up a claim's decision rule, validate its thresholds, and apply it."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, get_args

from taskspace.errors import InputError
from taskspace.experiments.study import ExperimentResults, RuleResult
from taskspace.studies.formatting import format_list


@dataclass(frozen=True)
class DecisionRule(ABC):
    """A function that decides a claim. A subclass converts the results into its arguments."""

    decide: Callable[..., RuleResult]
    """Its keyword-only parameters, and the keys of the `TypedDict` that it unpacks, are the names
    of the claim's thresholds in the spec."""
    handles_divergence: ClassVar[bool] = False
    """Whether `apply` accepts results in which a job diverged."""

    @abstractmethod
    def apply(self, results: ExperimentResults) -> RuleResult:
        """Call `decide` on `results`, whose thresholds have been validated."""


def apply_rule(
    rules: Mapping[str, DecisionRule], claim_id: str, results: ExperimentResults
) -> RuleResult:
    """Apply `rules[claim_id]` to `results`.

    If a job diverged, the verdict is inconclusive, unless the rule `handles_divergence`.

    Raises:
        InputError: If `claim_id` has no rule, or a threshold is missing or unknown.
    """
    if (rule := rules.get(claim_id)) is None:
        raise InputError(f"there is no decision rule for the claim {claim_id!r}")
    _validate_thresholds(rule.decide, results.thresholds)
    if not rule.handles_divergence and (divergence := results.describe_divergence()):
        return RuleResult("inconclusive", divergence)
    return rule.apply(results)


def append_remarks(decision: RuleResult, *remarks: str) -> RuleResult:
    """Return `decision` with the non-empty `remarks` appended to its reason."""
    return RuleResult(decision.verdict, " ".join(filter(None, [decision.reason, *remarks])))


def _validate_thresholds(
    decide: Callable[..., RuleResult], thresholds: Mapping[str, float]
) -> None:
    """Raise `InputError` if `thresholds` lacks a name that `decide` requires, or has another."""
    required: set[str] = set()
    optional: set[str] = set()
    for name, parameter in inspect.signature(decide).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            required.add(name)
        elif parameter.kind is parameter.VAR_KEYWORD:
            (typed_dict,) = get_args(parameter.annotation)
            required |= typed_dict.__required_keys__
            optional |= typed_dict.__optional_keys__
    unknown, missing = thresholds.keys() - required - optional, required - thresholds.keys()
    if names := unknown or missing:
        raise InputError(
            f"field 'experiment.thresholds': {min(names)!r} is "
            f"{'unknown' if unknown else 'missing'}; the rule takes {format_list(sorted(required))}"
        )
