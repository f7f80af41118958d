"""Merge finished runs into the published audit, preserving the evidence of what did not run."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from paperaudit import store
from paperaudit.changes import select_baseline
from paperaudit.check_merging import merge_checks
from paperaudit.fingerprint import SettingsMigration, compute_fingerprint, migrate_fingerprint
from paperaudit.records import Audit, Check, ClaimReport
from paperaudit.spec import Spec, SpecEntry
from paperaudit.verdicts import build_claim_report

type OutdatedPredicate = Callable[[SpecEntry, Check], bool]


def read_published_audit(directory: Path) -> Audit:
    """Return the audit in `directory`, or an empty one if it has no `audit.json`.

    Raises:
        AuditError: If the audit is invalid, or `directory` has an unrelated `index.html`.
    """
    store.check_page_is_generated(directory)
    if not (directory / store.AUDIT_FILE_NAME).exists():
        return Audit(claims=[])
    return store.read_audit(directory)


def publish_audits(
    run_audits: list[Audit],
    directory: Path,
    spec: Spec,
    *,
    is_outdated: OutdatedPredicate = lambda *_: False,
    migrate_settings: SettingsMigration = dict,
) -> Audit:
    """Merge `run_audits` into the audit in `directory`, and write it back under a file lock.

    A stale result never replaces a current one; if it is a failure, the audit gets an error. A
    failure in any tier breaks its claim until that check passes again or is removed.

    Args:
        run_audits: The reports of finished runs. With none, only the verdicts are derived again.
        directory: The directory of the published audit. It is created if necessary.
        spec: The current spec. A result is stale if its claim has changed since it ran.
        is_outdated: Returns whether a result is stale although its claim has not changed, because
            it depends on records of an earlier version of its study.
        migrate_settings: Lets a result of format 1 stay current although settings were renamed.

    Returns:
        The audit that was written.

    Raises:
        AuditError: If the published audit is invalid, or `directory` has an unrelated `index.html`.
    """
    (directory / "runs").mkdir(parents=True, exist_ok=True)
    with FileLock(directory / "runs" / ".publishing"):
        published = read_published_audit(directory)
        audit = _merge_audits(published, run_audits, spec, is_outdated, migrate_settings)
        store.write_published_audit(audit, directory)
    return audit


def _merge_audits(
    published: Audit,
    run_audits: list[Audit],
    spec: Spec,
    is_outdated: OutdatedPredicate,
    migrate_settings: SettingsMigration,
) -> Audit:
    """Return `published` with the results of `run_audits` merged in, claim by claim."""
    audits = [published, *run_audits]
    runs_by_id = {run.id: run for audit in audits for run in audit.runs}
    run_times = {run_id: run.date.timestamp() for run_id, run in runs_by_id.items()}
    new_runs = [run for audit in run_audits for run in audit.runs]
    new_run_ids = {run.id for run in new_runs}
    reports_by_audit = [
        {claim.id: claim for claim in [*audit.retired, *audit.claims]} for audit in audits
    ]

    def flag_checks(entry: SpecEntry, report: ClaimReport | None) -> list[Check]:
        """Return the checks of `report` with `fingerprint`, `recorded` and `stale` updated."""
        if report is None:
            return []
        current_fingerprint, flagged_checks = compute_fingerprint(entry), []
        for check in report.checks:
            fingerprint = migrate_fingerprint(check, report, entry, migrate_settings)
            update = {
                "fingerprint": fingerprint,
                "recorded": check.run is not None and check.run not in new_run_ids,
                "stale": fingerprint != current_fingerprint or is_outdated(entry, check),
            }
            flagged_checks.append(check.model_copy(update=update))
        return flagged_checks

    claims = []
    errors = [error for audit in run_audits for error in audit.errors]
    for claim_id, entry in spec.entries.items():
        checks, *checks_by_run = (
            flag_checks(entry, reports.get(claim_id)) for reports in reports_by_audit
        )
        for audit, new_checks in zip(run_audits, checks_by_run, strict=True):
            new_time = max((run_times[run.id] for run in audit.runs), default=0)
            checks = merge_checks(checks, new_checks, run_times, new_time)
        if entry.claim.expect == "untestable" and any(
            _confirms_no_checks(audit, claim_id) for audit in run_audits
        ):
            checks = []
        claims.append(build_claim_report(entry, checks))
        if any(
            check.stale and check.failed and check not in checks
            for new_checks in checks_by_run
            for check in new_checks
        ):
            errors.append(f"{claim_id} failed in a run of another spec; that result was ignored.")
    retired = _list_retired_claims(reports_by_audit, spec)
    cited_run_ids = {check.run for claim in [*claims, *retired] for check in claim.checks}
    cited_runs = [run for run in runs_by_id.values() if run.id in cited_run_ids]
    return spec.build_audit(
        errors=list(dict.fromkeys(errors)),
        previous=select_baseline(published, new_runs),
        runs=sorted(cited_runs, key=lambda run: run.date),
        claims=claims,
        retired=retired,
    )


def _list_retired_claims(
    reports_by_audit: list[dict[str, ClaimReport]], spec: Spec
) -> list[ClaimReport]:
    """Return the report of each claim that is no longer in `spec`.

    The first audit that has the claim wins. That is the published one, which has the most evidence.
    """
    retired = {
        claim_id: report
        for reports in reversed(reports_by_audit)
        for claim_id, report in reports.items()
        if claim_id not in spec.entries
    }
    return list(retired.values())


def _confirms_no_checks(audit: Audit, claim_id: str) -> bool:
    """Return whether `audit` collected every file without errors, and no check of `claim_id`."""
    is_complete = not audit.errors and not any(run.is_partial for run in audit.runs)
    return is_complete and any(claim.id == claim_id and not claim.checks for claim in audit.claims)
