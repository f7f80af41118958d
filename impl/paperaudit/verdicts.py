"""Derive a claim's verdict from the outcomes of its checks."""

from typing import NamedTuple, get_args

from paperaudit.claims import MIN_SEEDS, Claim, Experiment
from paperaudit.records import Check, ClaimReport, Decision, Scale, Tier, Verdict
from paperaudit.roles import contradicts_verdict, derive_verdict
from paperaudit.spec import SpecEntry


class _Assessment(NamedTuple):
    """A verdict, its reason, and in `basis` the checks that it is derived from."""

    verdict: Verdict
    reason: str
    basis: tuple[Check, ...] = ()
    provisional: bool = False
    scale: Scale | None = None


def build_claim_report(entry: SpecEntry, checks: list[Check]) -> ClaimReport:
    """Derive the verdict of a claim, and combine it with the claim's text and evidence.

    Args:
        entry: The claim's entry in the spec.
        checks: All checks of the claim, including those that have not run.

    Returns:
        The claim's entry in `audit.json`, with its checks sorted by tier.
    """
    claim, experiment = entry.claim, entry.claim.experiment
    checks = sorted(checks, key=lambda check: get_args(Tier).index(check.tier))
    assessment = _assess_claim(claim, checks)
    is_expected = assessment.verdict == claim.expect
    return ClaimReport(
        id=claim.id,
        title=claim.title or claim.id,
        topic=entry.topic,
        by=claim.by,
        source=entry.source,
        where=claim.where,
        statement=claim.statement,
        given=claim.given | (experiment.settings if experiment else {}),
        rule=experiment.rule if experiment else None,
        choices=experiment.choices if experiment else None,
        verdict=assessment.verdict,
        reason=assessment.reason,
        counterexample=claim.counterexample if is_expected else None,
        repair=claim.repair if is_expected else None,
        rests_on=claim.rests_on,
        by_repair=claim.by_repair,
        scale=assessment.scale,
        provisional=assessment.provisional,
        recorded=any(check.recorded for check in assessment.basis),
        stale=any(check.stale for check in assessment.basis),
        modified=any(check.modified for check in assessment.basis),
        values=[value for check in checks for value in check.findings.values],
        checks=checks,
    )


def _assess_claim(claim: Claim, checks: list[Check]) -> _Assessment:
    """Return the verdict that `checks`, which are sorted by tier, give to `claim`."""
    if failed := tuple(check for check in checks if check.failed):
        reason = f"{len(failed)} of its checks failed or crashed, so there is no verdict."
        return _Assessment("broken", reason, failed)
    if claim.expect == "untestable":
        if checks:
            reason = "The spec expects untestable, but the claim has checks."
            return _Assessment("broken", reason, tuple(checks))
        return _Assessment("untestable", claim.finding or "")
    if claim.pending:
        return _Assessment("not-run", claim.pending)
    # Planted faults test the checks, and give no evidence on the claim.
    checks = [check for check in checks if check.tier != "faults"]
    assessment = (
        _assess_experiment(claim.experiment, checks)
        if claim.experiment
        else _assess_by_roles(claim, checks)
    )
    if assessment is None:
        reason = "The checks that decide it have not all run."
        if claim.experiment and claim.experiment.needs:
            reason += f" They need {claim.experiment.needs}."
        return _Assessment("not-run", reason)
    if uncompared_names := _find_uncompared_numbers(assessment, checks):
        names = ", ".join(sorted(uncompared_names)).replace("$", r"\$")
        reason = f"No check of its deciding tier compares the printed {names}."
        return _Assessment("broken", reason, assessment.basis)
    return assessment


def _find_uncompared_numbers(assessment: _Assessment, checks: list[Check]) -> set[str]:
    """Return the names of the printed numbers that no check compares.

    The deciding tier and the cheaper ones must together compare every printed number, so the result
    is empty until all their checks have passed and the verdict is not provisional.
    """
    required_checks = checks[: checks.index(assessment.basis[-1]) + 1]
    if assessment.provisional or any(check.outcome != "passed" for check in required_checks):
        return set()
    compared = {value.name for check in checks for value in check.findings.values if value.printed}
    return {name for check in assessment.basis for name in check.printed} - compared


def _assess_by_roles(claim: Claim, checks: list[Check]) -> _Assessment | None:
    """Return the verdict of a claim with `expect`, or None until its first tier has passed.

    The first tier decides, and later tiers can only break the claim.
    """
    deciding = tuple(check for check in checks if check.tier == checks[0].tier)
    if not deciding or not all(
        check.outcome == "passed" and (check.role or check.legacy_verdict) for check in deciding
    ):
        return None
    verdict = derive_verdict(deciding)
    if verdict is None:
        reason = "All checks of its deciding tier are auxiliary, so they give no verdict."
        return _Assessment("broken", reason, deciding)
    if verdict != claim.expect:
        reason = f"Its checks give {verdict}, but the spec expects {claim.expect}."
        if all(check.role == "support" for check in deciding):
            reason += " No check has the marker pytest.mark.counterexample."
        return _Assessment("broken", reason, deciding)
    if conflicting := tuple(check for check in checks if contradicts_verdict(check, verdict)):
        reason = (
            f"Its deciding tier gives {verdict}, but a check of the {conflicting[0].tier} tier "
            f"passed as {conflicting[0].role or conflicting[0].legacy_verdict}."
        )
        return _Assessment("broken", reason, conflicting)
    return _Assessment(verdict, claim.finding or "Its checks passed.", deciding)


def _list_tier_checks(check: Check, checks: list[Check]) -> tuple[Check, ...]:
    """Return the checks that must all have passed for the decision of `check` to count.

    They are those of its tier that existed when it ran, each under the protocol that it used.
    """
    same_protocol_nodeids = {other.nodeid for other in checks if other.modified == check.modified}
    return tuple(
        other
        for other in checks
        if other.tier == check.tier
        and not other.added_later
        and (other.run or other.stale == check.stale)
        and other.modified == (check.modified and other.nodeid in same_protocol_nodeids)
    )


def _assess_experiment(experiment: Experiment, checks: list[Check]) -> _Assessment | None:
    """Return the best of the decisions that `checks` recorded, or None if they have not run.

    The order of preference is: the scale that the rule names, current evidence, the protocol, and
    more seeds. A modified protocol outranks the registered one only in the publication that it was
    run for.
    """
    candidates = []
    for check in checks:
        tier_checks = _list_tier_checks(check, checks)
        if check.findings.decision and all(other.outcome == "passed" for other in tier_checks):
            candidates.append((check.findings.decision, tier_checks))
    if not candidates:
        if checks and all(check.outcome == "passed" for check in checks):
            return _Assessment("broken", "No check applies its rule.", tuple(checks))
        return None

    def is_final(decision: Decision) -> bool:
        return decision.scale == experiment.decided_at and len(set(decision.seeds)) >= MIN_SEEDS

    def rank_candidate(
        candidate: tuple[Decision, tuple[Check, ...]],
    ) -> tuple[bool, bool, int, int]:
        decision, basis = candidate
        modified_checks = [check for check in basis if check.modified]
        protocol_rank = 1 if not modified_checks else 0 if modified_checks[0].recorded else 2
        is_current = not any(check.stale for check in basis)
        return is_final(decision), is_current, protocol_rank, len(decision.seeds)

    decision, basis = max(candidates, key=rank_candidate)
    reason = f"{decision.reason} Scale: {decision.scale}; seeds: {len(decision.seeds)}."
    if not is_final(decision):
        reason += f" This is provisional: the rule decides at scale {experiment.decided_at}."
    return _Assessment(decision.verdict, reason, basis, not is_final(decision), decision.scale)
