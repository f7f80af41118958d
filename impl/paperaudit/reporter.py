"""The plugin that collects the outcomes of checks and writes the report of one run."""

import hashlib
import os
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from paperaudit import store
from paperaudit.fingerprint import compute_fingerprint
from paperaudit.markers import get_selected_tiers
from paperaudit.messages import Inventory, PhaseMessage, read_message
from paperaudit.provenance import describe_run
from paperaudit.records import PARTIAL_RUN_INFIX, Audit, Check, Findings
from paperaudit.spec import Spec, SpecEntry
from paperaudit.verdicts import build_claim_report

_MAX_DETAIL_LENGTH = 6000
_PHASE_COUNT = 3  # Setup, call and teardown.


class Reporter:
    """Builds an `Audit` from the messages of the runners. Under xdist it runs in the controller."""

    def __init__(self, config: pytest.Config, spec: Spec, checks_directory: Path) -> None:
        self._config = config
        self._spec = spec
        self._checks_directory = checks_directory
        selection = _build_selection_name(config, checks_directory)
        self._run = describe_run(config.rootpath, selection, config.getini("audit_packages"))
        self._output_directory = config.rootpath / (
            config.getini("audit_run") or f"reports/runs/{selection}"
        )
        self._inventory: Inventory | None = None
        # The next three dictionaries are keyed by node id.
        self._messages: dict[str, list[PhaseMessage]] = defaultdict(list)
        self._failures_without_message: dict[str, str] = {}
        self._collection_errors: dict[str, str] = {}
        self._involves_claims = False
        self._audit: Audit | None = None

    def pytest_sessionstart(self) -> None:
        """Delete the previous report, so that it is not mistaken for this run's after a crash."""
        if not self._is_dry_run():
            store.delete_run(self._output_directory)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._collection_errors[report.nodeid] = report.longreprtext
            self._involves_claims |= self._is_in_checks_directory(report.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._involves_claims |= self._is_in_checks_directory(report.nodeid)
        if message := read_message(report):
            self._involves_claims = True
            self._inventory = self._inventory or message.inventory
            self._messages[report.nodeid].append(message)
        elif report.failed:  # An ordinary test failed, or xdist reports a crashed worker.
            self._failures_without_message[report.nodeid] = report.longreprtext

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if not self._involves_claims or self._is_dry_run():
            return
        was_stopped = exitstatus == pytest.ExitCode.INTERRUPTED or bool(session.shouldfail)
        self._audit = self._build_audit(was_stopped)
        store.write_run(self._audit, self._output_directory)
        if self._audit.failed and exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._audit is None:
            return
        terminalreporter.section("audit")
        for error in self._audit.errors:
            terminalreporter.line(f"error: {error}", red=True)
        for claim in self._audit.claims:
            if claim.verdict == "broken":
                tier = next((check.tier for check in claim.checks if check.failed), "quick")
                command = f"pytest --claim {claim.id}" + ("" if tier == "quick" else f" -m {tier}")
                terminalreporter.line(f"broken: {claim.id}: {claim.reason} ({command})", red=True)
        counts = Counter(claim.verdict for claim in self._audit.claims)
        terminalreporter.line(", ".join(f"{verdict}: {count}" for verdict, count in counts.items()))
        if not self._config.getini("audit_run"):
            terminalreporter.line(f"report: {self._output_directory / store.PAGE_FILE_NAME}")

    def _is_dry_run(self) -> bool:
        options = "collectonly", "setuponly", "showfixtures", "show_fixtures_per_test"
        return any(self._config.getoption(option, False) for option in options)

    def _is_in_checks_directory(self, nodeid: str) -> bool:
        path = self._config.rootpath / nodeid.partition("::")[0]
        return path.is_relative_to(self._checks_directory)

    def _build_audit(self, was_stopped: bool) -> Audit:
        inventory = self._inventory or Inventory()
        claims = []
        for claim_id, entry in self._spec.entries.items():
            checks = inventory.checks_by_claim.get(claim_id)
            checks = checks or self._build_placeholder_checks(entry, inventory)
            results = [self._apply_result(check, inventory, was_stopped) for check in checks]
            claims.append(build_claim_report(entry, results))

        messages = [message for phases in self._messages.values() for message in phases]
        errors = [f"{nodeid} could not be collected." for nodeid in self._collection_errors]
        errors += inventory.errors
        errors += [message.run_error for message in messages if message.run_error]
        if nodeids := sorted(self._failures_without_message.keys() - self._messages.keys()):
            errors.append(f"{len(nodeids)} more tests failed or crashed, among them {nodeids[0]}.")
        if was_stopped:
            errors.append("The run was stopped before its end.")
        gpus = sorted({message.accelerator for message in messages if message.accelerator})
        run = self._run.model_copy(update={"hardware": ", ".join([self._run.hardware, *gpus])})
        return self._spec.build_audit(errors=list(dict.fromkeys(errors)), runs=[run], claims=claims)

    def _build_placeholder_checks(self, entry: SpecEntry, inventory: Inventory) -> list[Check]:
        """Return one crashed check if this run should have collected checks for `entry`."""
        if not entry.claim.has_checks:
            return []
        if not (inventory.is_complete or self._has_collection_error(entry)):
            return []
        check = Check(
            nodeid=f"{entry.relative_path.as_posix()}::{entry.claim.id}",
            outcome="error",
            detail="\n".join(self._collection_errors.values())
            or "No check has this claim's marker.",
            fingerprint=compute_fingerprint(entry),
        )
        return [check]

    def _has_collection_error(self, entry: SpecEntry) -> bool:
        """Return whether the test file for the spec file of `entry` could not be collected.

        `TOPIC/NAME.toml` matches `TOPIC/test_NAME.py` in the checks directory. A `NAME.toml` at the
        top level of the spec matches a `test_NAME.py` in any directory.
        """
        failed_paths = [self._config.rootpath / nodeid for nodeid in self._collection_errors]
        test_path = entry.relative_path.with_name(f"test_{entry.path.stem}.py")
        if len(test_path.parts) == 1:
            return any(path.stem == test_path.stem for path in failed_paths)
        return self._checks_directory / test_path in failed_paths

    def _apply_result(self, check: Check, inventory: Inventory, was_stopped: bool) -> Check:
        """Return `check` with the outcome, detail and findings that its phases reported."""
        phases = self._messages.get(check.nodeid, [])
        unsuccessful_phases = [message for message in phases if message.outcome != "passed"]
        if check.nodeid in self._failures_without_message:
            detail = self._failures_without_message[check.nodeid]
            result = PhaseMessage(outcome="error", detail=detail)
        elif unsuccessful_phases:  # The first failure or error takes precedence over a skip.
            result = min(unsuccessful_phases, key=lambda message: message.outcome == "not-run")
        elif len(phases) >= _PHASE_COUNT:
            result = PhaseMessage(outcome="passed")
        elif check.nodeid in inventory.selected_nodeids and not was_stopped:
            result = PhaseMessage(outcome="error", detail="It was selected, and never reported.")
        else:
            result = PhaseMessage(outcome=check.outcome, detail=check.detail)
        has_run = result.outcome != "not-run"
        findings = phases[-1].findings if phases and has_run else None
        return check.model_copy(
            update={
                "outcome": result.outcome,
                "detail": result.detail and self._sanitize_detail(result.detail),
                "findings": findings or Findings(),
                "run": self._run.id if has_run else None,
            }
        )

    def _sanitize_detail(self, detail: str) -> str:
        """Remove local directories from `detail`, since reports are committed, and truncate it."""
        root = self._config.rootpath
        for directory in root / self._config.getini("audit_spec"), root, sys.prefix, Path.home():
            detail = detail.replace(f"{directory}{os.sep}", "")
        if len(detail) > _MAX_DETAIL_LENGTH:
            half_length = _MAX_DETAIL_LENGTH // 2
            return f"{detail[:half_length]}\n…\n{detail[-half_length:]}"
        return detail


def _build_selection_name(config: pytest.Config, checks_directory: Path) -> str:
    """Return the run's directory name, such as `quick`, `gpu`, `py312` or `slow-part-1a2b3c`."""
    words = [os.environ.get("TOX_ENV_NAME"), *get_selected_tiers(config)]
    name = "-".join(filter(None, words))[:60] or "quick"
    paths = config.args if config.args_source == pytest.Config.ArgsSource.ARGS else []
    restrictions = [
        *config.getoption("claim"),
        *(path for path in paths if not checks_directory.is_relative_to(Path(path).resolve())),
        config.getoption("keyword"),
        *config.getoption("set"),
        *filter(None, [config.getoption("seeds")]),
    ]
    if any(restrictions):
        name += PARTIAL_RUN_INFIX + hashlib.sha256(repr(restrictions).encode()).hexdigest()[:6]
    return name
