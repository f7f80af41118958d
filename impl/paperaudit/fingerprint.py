"""Hash a claim's entry in the spec, to detect that stored evidence is stale.

The hash never covers source code. Instead, evidence names the commit that produced it.
"""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from paperaudit.records import Check, ClaimReport
from paperaudit.spec import SpecEntry

type SettingsMigration = Callable[[dict[str, Any]], dict[str, Any]]
"""A function that renames an experiment's settings to their current names."""

_FINGERPRINT_PREFIX = "spec:"
_COMMENTARY_FIELDS: dict[str, bool | set[str]] = {
    **dict.fromkeys(["title", "where", "finding", "counterexample", "rests_on", "by_repair"], True),
    "experiment": {"choices", "needs"},
}


def compute_fingerprint(entry: SpecEntry) -> str:
    """Hash the claim and its tables, without the fields that only comment on it.

    Those are `title`, `where`, `finding`, `counterexample`, `rests_on`, `by_repair`, and the
    experiment's `choices` and `needs`. Editing them makes no evidence stale.
    """
    claim = entry.claim.model_dump(mode="json", exclude=_COMMENTARY_FIELDS, exclude_defaults=True)
    table_hashes = [
        hashlib.sha256(b"\n".join(path.read_bytes().splitlines())).hexdigest()
        for path in map(entry.get_table_path, sorted(entry.claim.tables))
    ]
    digest = hashlib.sha256(json.dumps([claim, table_hashes], sort_keys=True).encode())
    return _FINGERPRINT_PREFIX + digest.hexdigest()[:16]


def migrate_fingerprint(
    check: Check, report: ClaimReport, entry: SpecEntry, migrate_settings: SettingsMigration
) -> str:
    """Return the current fingerprint of `entry` for a format 1 result that still applies to it.

    A fingerprint of format 1 hashed source files too, so it cannot be computed again. Such a
    result applies if it was current when `report` was written, and `report` has the statement,
    rule, settings and printed numbers of `entry`. Any other result keeps its fingerprint.
    """
    if check.fingerprint.startswith(_FINGERPRINT_PREFIX) or check.stale:
        return check.fingerprint
    claim, experiment = entry.claim, entry.claim.experiment
    printed = {name: number.value for name, number in claim.printed.items()}
    given = claim.given | (experiment.settings if experiment else {})
    is_applicable = (
        report.statement == claim.statement
        and report.rule == (experiment.rule if experiment else None)
        and migrate_settings(report.given) == migrate_settings(given)
        and all(
            value.printed == printed.get(value.name)
            for value in check.findings.values
            if value.printed
        )
    )
    return compute_fingerprint(entry) if is_applicable else check.fingerprint
