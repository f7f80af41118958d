"""List the collected checks by claim, and find where they are inconsistent with the spec.

A test in the checks directory needs one `claim` marker with a known id, and a claim's checks must
be functions of one file. A pending claim must have no check. In the `faults` tier, a claim with
checks and `expect` must have a planted fault.
"""

import inspect
from collections.abc import Iterator
from pathlib import Path

import pytest

from paperaudit.fingerprint import compute_fingerprint
from paperaudit.markers import get_claim_id, get_role, get_selected_tiers, get_tier
from paperaudit.messages import Inventory
from paperaudit.records import Check
from paperaudit.sources import detect_arithmetic, get_source_text
from paperaudit.spec import Spec, SpecEntry


def build_inventory(
    session: pytest.Session,
    spec: Spec,
    checks_directory: Path,
    items: dict[str, pytest.Item],
    collected_files: set[Path],
) -> Inventory:
    """Return a `Check` that has not run for each of `items` with a claim, and the marker errors.

    Args:
        session: The pytest session after collection. Its items are the selected ones.
        spec: The spec that the `claim` markers refer to.
        checks_directory: The directory in which every test must have a `claim` marker.
        items: All tests of `collected_files`, selected or not, by node id.
        collected_files: The test files that pytest collected or failed to collect.
    """
    fingerprints = {
        claim_id: compute_fingerprint(entry) for claim_id, entry in spec.entries.items()
    }
    checks_by_claim: dict[str, list[Check]] = {claim_id: [] for claim_id in spec.entries}
    errors = []
    for nodeid, item in items.items():
        if (claim_id := get_claim_id(item)) in checks_by_claim:
            entry, checks = spec.entries[claim_id], checks_by_claim[claim_id]
            checks.append(_build_check(item, entry, fingerprints[claim_id], checks_directory))
            if _needs_role(item, entry) and get_role(item) is None:
                errors.append(f"{nodeid} is marked both `counterexample` and `auxiliary`.")
            # This rule ensures that a run that collects one of a claim's checks collects them all.
            first_item = items[checks[0].nodeid]
            if not isinstance(item.parent, pytest.Module) or item.path != first_item.path:
                errors.append(f"{nodeid}: a claim's checks must be functions of one file.")
        elif claim_id is not None and not session.config.getoption("claim"):
            errors.append(f"{nodeid} must name one claim of the spec, not {claim_id!r}.")
        elif claim_id is None and item.path.is_relative_to(checks_directory):
            errors.append(f"{nodeid} has no claim marker.")
    errors += _find_claim_errors(session.config, spec, checks_by_claim)
    return Inventory(
        checks_by_claim=checks_by_claim,
        selected_nodeids=[item.nodeid for item in session.items],
        errors=errors,
        is_complete=collected_files.issuperset(checks_directory.rglob("test_*.py")),
    )


def _needs_role(item: pytest.Item, entry: SpecEntry) -> bool:
    return not entry.claim.experiment and get_tier(item) != "faults"


def _build_check(
    item: pytest.Item, entry: SpecEntry, fingerprint: str, checks_directory: Path
) -> Check:
    function = getattr(item, "obj", None)
    return Check(
        nodeid=item.nodeid,
        tier=get_tier(item),
        summary=" ".join((inspect.getdoc(function) or "").split()),
        source=get_source_text(function),
        arithmetic=detect_arithmetic(function, checks_directory.parent),
        role=get_role(item) if _needs_role(item, entry) else None,
        printed=list(entry.claim.printed),
        fingerprint=fingerprint,
    )


def _find_claim_errors(
    config: pytest.Config, spec: Spec, checks_by_claim: dict[str, list[Check]]
) -> Iterator[str]:
    """Yield an error for each pending claim with checks, and each that lacks a required fault."""
    is_faults_run = "faults" in get_selected_tiers(config)
    for claim_id in config.getoption("claim") or checks_by_claim:
        claim, checks = spec.entries[claim_id].claim, checks_by_claim[claim_id]
        if checks and claim.pending:
            yield f"{claim_id} has checks; replace its `pending` by `expect` or `experiment`."
        needs_fault = is_faults_run and checks and claim.has_checks and not claim.experiment
        if needs_fault and not any(check.tier == "faults" for check in checks):
            yield f"{claim_id} has no planted fault."
