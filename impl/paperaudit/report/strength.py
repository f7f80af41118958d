"""Summarise the strength of a claim's evidence from the checks that passed."""

from collections.abc import Sized

from paperaudit.records import Check, ClaimReport, Margin


def summarize_evidence(claim: ClaimReport) -> list[tuple[str, str]]:
    """Return the label of each kind of evidence that `claim` has, and a text with its amount."""
    passed = [
        check for check in claim.checks if check.outcome == "passed" and check.tier != "faults"
    ]
    return _summarize_experiment(claim, passed) if claim.rule else _summarize_checks(passed)


def format_margin(margin: Margin) -> str:
    """Return the worst ratio of observed to allowed as a percentage."""
    return f"{100 * margin.worst:.3g}%" if margin.worst >= 1e-4 else "under 0.01%"


def _summarize_experiment(claim: ClaimReport, passed: list[Check]) -> list[tuple[str, str]]:
    decisions = (check.findings.decision for check in passed if claim.is_decided_by(check))
    size = "the published schedule" if claim.scale == "paper" else "see our set-up for its size"
    return [
        ("Experiment", f"{_format_count(decision.seeds, 'seed')} at scale {decision.scale}; {size}")
        for decision in decisions
        if decision
    ]


def _summarize_checks(passed: list[Check]) -> list[tuple[str, str]]:
    # A check that records an explorer only verifies that figure, so it counts only on its own.
    passed = [check for check in passed if not check.findings.explorers] or passed
    exact = [check for check in passed if "exact" in check.arithmetic]
    precise = [check for check in passed if "high-precision" in check.arithmetic]
    sampled = [check for check in passed if check.findings.search]
    fixed = [check for check in passed if not (check.arithmetic or check.findings.search)]
    example_count = sum(
        check.findings.search.examples for check in sampled if check.findings.search
    )
    fixed_amount = f"{_format_count(fixed, 'check')} in floating point{_format_worst_margin(fixed)}"
    rows = [
        (exact, "Exact", f"{_format_count(exact, 'check')} with rational arithmetic"),
        (precise, "High precision", f"{_format_count(precise, 'check')} against mpmath"),
        (sampled, "Sampled", f"{example_count:,} cases{_format_worst_margin(sampled)}"),
        (fixed, "Fixed cases", fixed_amount),
    ]
    return [(label, amount) for checks, label, amount in rows if checks]


def _format_count(items: Sized, noun: str) -> str:
    return f"{len(items)} {noun}{'' if len(items) == 1 else 's'}"


def _format_worst_margin(checks: list[Check]) -> str:
    """Return a clause about the worst margin of `checks`, or "" if they recorded none."""
    if not (margins := [margin for check in checks for margin in check.findings.margins]):
        return ""
    worst = max(margins, key=lambda margin: margin.worst)
    return f"; the closest call ({worst.name}) used {format_margin(worst)} of what is allowed"
