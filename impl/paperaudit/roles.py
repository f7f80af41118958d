"""Derive a mathematical claim's verdict from the roles of its checks."""

from collections.abc import Iterable

from paperaudit.records import Check, Role, Verdict

_ROLES_BY_VERDICT: dict[Verdict, set[Role]] = {
    "holds": {"support"},
    "refuted": {"counterexample"},
    "conditional": {"support", "counterexample"},
}


def derive_verdict(checks: Iterable[Check]) -> Verdict | None:
    """Return the verdict that the passed `checks` give, or None if all of them are auxiliary.

    A result with a `legacy_verdict` has no role, and gives that verdict instead.
    """
    roles = set()
    for check in checks:
        if check.legacy_verdict:
            return check.legacy_verdict
        roles.add(check.role)
    roles.discard("auxiliary")
    return next(
        (verdict for verdict, required in _ROLES_BY_VERDICT.items() if roles == required), None
    )


def contradicts_verdict(check: Check, verdict: Verdict) -> bool:
    """Return whether `check` passed with a role or a `legacy_verdict` that `verdict` excludes."""
    if check.outcome != "passed":
        return False
    if check.legacy_verdict:
        return check.legacy_verdict != verdict
    return check.role not in {None, "auxiliary", *_ROLES_BY_VERDICT[verdict]}
