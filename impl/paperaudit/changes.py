"""Compare an audit with the one that was published before it."""

import math
from typing import NamedTuple

from paperaudit.provenance import DIRTY_COMMIT_SUFFIX
from paperaudit.records import Audit, ClaimReport, Run, Snapshot, Verdict

_RELATIVE_TOLERANCE = 1e-6
_ABSOLUTE_TOLERANCE = 1e-10


class VerdictChange(NamedTuple):
    """A claim whose verdict has changed. `before` is None for a new claim."""

    claim: ClaimReport
    before: Verdict | None


class ValueChange(NamedTuple):
    """A value that has changed. `before` is None for a new value, and `after` for a removed one."""

    claim: ClaimReport
    name: str
    before: float | None
    after: float | None


def select_baseline(published: Audit, new_runs: list[Run]) -> Snapshot | None:
    """Return the snapshot to compare with once `new_runs` are merged into `published`.

    Tiers are published one by one, so all runs of one clean commit count as one audit and share
    its baseline.
    """
    if not published.runs:
        return None
    latest_run = max(published.runs, key=lambda run: run.date)
    is_clean = latest_run.commit and not latest_run.commit.endswith(DIRTY_COMMIT_SUFFIX)
    if all(
        run in published.runs or (is_clean and run.commit == latest_run.commit) for run in new_runs
    ):
        return published.previous
    return Snapshot(
        date=latest_run.date,
        commit=latest_run.commit,
        verdicts={claim.id: claim.verdict for claim in published.claims},
        values={claim.id: _get_values_by_name(claim) for claim in published.claims if claim.values},
    )


def list_verdict_changes(audit: Audit) -> list[VerdictChange]:
    """Return the claims whose verdict differs from the one in `audit.previous`."""
    if audit.previous is None:
        return []
    return [
        VerdictChange(claim, before)
        for claim in audit.claims
        if (before := audit.previous.verdicts.get(claim.id)) != claim.verdict
    ]


def list_value_changes(audit: Audit) -> list[ValueChange]:
    """Return the values that were added, removed or changed by more than rounding error."""
    if audit.previous is None:
        return []
    changes = []
    for claim in audit.claims:
        old, new = audit.previous.values.get(claim.id, {}), _get_values_by_name(claim)
        changes += [
            ValueChange(claim, name, old.get(name), new.get(name))
            for name in old | new
            if _has_changed(old.get(name), new.get(name))
        ]
    return changes


def list_removed_claim_ids(audit: Audit) -> list[str]:
    """Return the ids of the claims that are in `audit.previous` and no longer in `audit`."""
    if audit.previous is None:
        return []
    current_ids = {claim.id for claim in audit.claims}
    return [claim_id for claim_id in audit.previous.verdicts if claim_id not in current_ids]


def _get_values_by_name(claim: ClaimReport) -> dict[str, float]:
    return {value.name: value.computed for value in claim.values}


def _has_changed(before: float | None, after: float | None) -> bool:
    if before is None or after is None:
        return True
    return not math.isclose(before, after, rel_tol=_RELATIVE_TOLERANCE, abs_tol=_ABSOLUTE_TOLERANCE)
