"""The implementation of `taskspace audit` and `taskspace report`."""

import tempfile
from pathlib import Path

from paperaudit import store
from paperaudit.errors import AuditError
from paperaudit.protocols import Overrides
from paperaudit.publish import publish_audits, read_published_audit
from paperaudit.records import Audit, Check, Tier
from paperaudit.spec import Spec, SpecEntry, load_spec
from taskspace.cli.project import SPEC, get_record_store
from taskspace.cli.pytest_process import run_checks
from taskspace.cli.registration import build_protocol, read_registration
from taskspace.studies.migration import migrate_settings
from taskspace.studies.versions import STUDY_VERSIONS, get_study_name

_NO_TESTS_COLLECTED = 5


def run_audit(
    output_directory: Path,
    spec_directory: Path,
    claim_ids: list[str],
    tier: Tier,
    overrides: Overrides,
) -> Audit:
    """Run the checks of `tier`, and publish the result to `output_directory`.

    Args:
        claim_ids: The claims to test, or an empty list for all claims of the spec.

    Raises:
        AuditError: If the spec, the selection or the published audit is invalid.
        InputError: If a prerequisite of `tier` or of `overrides` is missing.
        ChildProcessError: If pytest exits without a report.
    """
    spec = load_spec(spec_directory)
    spec.require_claims(claim_ids)
    if overrides and not claim_ids:
        raise AuditError("--set and --seeds need --claim")
    if not claim_ids and spec_directory != SPEC:
        checked_ids = _list_checked_claims(spec)
        # For a part of the spec, or an earlier release's, skip the checks of the other claims.
        if checked_ids != _list_checked_claims(load_spec(SPEC)):
            if not checked_ids:
                raise AuditError(f"{spec_directory}: all of its claims are pending or untestable")
            claim_ids = checked_ids
    if overrides or tier not in ("quick", "faults"):
        from taskspace.cli.prerequisites import require_prerequisites  # It imports torch.

        require_prerequisites(spec, claim_ids, tier, overrides)
    output_directory.mkdir(parents=True, exist_ok=True)
    read_published_audit(output_directory)  # If it is damaged, fail before the checks run.
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_directory, options = Path(temporary_directory), overrides.format_options()
        status = run_checks(spec_directory, claim_ids, tier, run_directory, options)
        if status == _NO_TESTS_COLLECTED:
            raise AuditError(f"the selected claims have no checks in the {tier} tier")
        if not (run_directory / store.AUDIT_FILE_NAME).exists():
            raise ChildProcessError(f"pytest exited with status {status} before any check ran")
        audit = store.read_audit(run_directory)
        store.write_run(audit, output_directory / "runs" / audit.runs[0].selection)
        return publish_runs([run_directory], output_directory, spec_directory)


def publish_runs(
    run_directories: list[Path], output_directory: Path, spec_directory: Path
) -> Audit:
    """Merge the reports in `run_directories` into the audit in `output_directory`."""
    audits = [store.read_audit(directory) for directory in run_directories]
    for directory, audit in zip(run_directories, audits, strict=True):
        if not audit.runs:
            raise AuditError(f"{directory}: the audit contains no run")
    return publish_audits(
        audits,
        output_directory,
        load_spec(spec_directory),
        is_outdated=_is_outdated,
        migrate_settings=migrate_settings,
    )


def _list_checked_claims(spec: Spec) -> list[str]:
    """Return the sorted ids of the claims that are neither pending nor untestable."""
    return sorted(claim_id for claim_id, entry in spec.entries.items() if entry.claim.has_checks)


def _is_outdated(entry: SpecEntry, check: Check) -> bool:
    """Return whether `check` used a version of a study other than the current one.

    A decision that predates job records is assumed to use version 1 and the registered protocol.
    """
    claim, decision = entry.claim, check.findings.decision
    if job_records := check.findings.job_records:
        versions = job_records.study_versions.items()
        return any(STUDY_VERSIONS.get(name) != version for name, version in versions)
    if not (decision and claim.experiment and decision.scale in claim.experiment.scales):
        return False
    if not (registered := read_registration(claim.id, get_record_store()).get(decision.scale)):
        return False
    protocol = build_protocol(claim, decision.scale)
    return protocol != registered or STUDY_VERSIONS.get(get_study_name(protocol)) != 1
