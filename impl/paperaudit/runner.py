"""The plugin that selects and runs checks. Each xdist worker has its own instance."""

from collections.abc import Generator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pytest

from paperaudit.evidence import EVIDENCE_KEY, Evidence
from paperaudit.inventory import build_inventory
from paperaudit.markers import get_claim_id, get_selected_tiers, get_tier
from paperaudit.messages import Inventory, PhaseMessage, attach_message
from paperaudit.properties import EXAMPLE_COUNTS_KEY, target_worst_margin
from paperaudit.protocols import Overrides
from paperaudit.records import Findings, Outcome
from paperaudit.spec import Spec

ACCELERATOR_KEY = pytest.StashKey[str]()
"""The key in `config.stash` under which a conftest stores the GPU's name for the report."""


class MissingPrerequisite(pytest.fail.Exception):  # type: ignore[misc,name-defined]
    """Raised by a check or a fixture if the machine lacks the data or device that a tier needs.

    The run fails, and the check counts as not run, because it gave no evidence on its claim.

    Args:
        reason: What is missing. It becomes an error of the run.
    """

    def __init__(self, reason: str) -> None:
        super().__init__(reason, pytrace=False)


class Runner:
    """Selects checks, provides `evidence`, and attaches a `PhaseMessage` to each test report."""

    def __init__(
        self, config: pytest.Config, spec: Spec, checks_directory: Path, overrides: Overrides
    ) -> None:
        self._config = config
        self._spec = spec
        self._checks_directory = checks_directory
        self._overrides = overrides
        self._collected_items: dict[str, pytest.Item] = {}
        self._collected_files: set[Path] = set()
        self._unsent_inventory: Inventory | None = None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Record a file's tests before a node id or `--lf` filters them; a verdict needs all."""
        report = yield
        self._collected_items |= {
            node.nodeid: node for node in report.result if isinstance(node, pytest.Item)
        }
        if isinstance(collector, pytest.Module):
            self._collected_files.add(collector.path)
        return report

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Deselect the tests that `--claim` excludes, and skip those of unselected tiers."""
        if claim_ids := self._config.getoption("claim"):
            deselected = [item for item in items if get_claim_id(item) not in claim_ids]
            self._config.hook.pytest_deselected(items=deselected)
            items[:] = [item for item in items if get_claim_id(item) in claim_ids]
        selected_tiers = get_selected_tiers(self._config)
        for item in items:
            tier = get_tier(item)
            always_runs = tier == "quick" or item.get_closest_marker("from_records")
            if not always_runs and tier not in selected_tiers:
                item.add_marker(pytest.mark.skip(reason=f"it runs under -m {tier}"))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._unsent_inventory = build_inventory(
            session,
            self._spec,
            self._checks_directory,
            self._collected_items,
            self._collected_files,
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        """Run a check, then fail it if a printed number mismatched, even if it was skipped."""
        try:
            with target_worst_margin(item) if get_claim_id(item) else nullcontext():
                yield
        finally:
            if EVIDENCE_KEY in item.stash and (mismatches := item.stash[EVIDENCE_KEY].mismatches):
                pytest.fail("\n".join(mismatches), pytrace=False)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[Any]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if get_claim_id(item) is None:
            return report
        exception = call.excinfo.value if call.excinfo else None
        outcome, detail = _classify_phase(report, exception)
        message = PhaseMessage(
            outcome=outcome,
            detail=detail,
            run_error=detail if isinstance(exception, MissingPrerequisite) else None,
            findings=_collect_findings(item) if call.when == "teardown" else None,
            accelerator=self._config.stash.get(ACCELERATOR_KEY, None),
            inventory=self._unsent_inventory,
        )
        attach_message(report, message)
        self._unsent_inventory = None
        return report

    @pytest.fixture
    def evidence(self, request: pytest.FixtureRequest) -> Evidence:
        """The `Evidence` through which a check reads its marked claim and records its results."""
        claim_id = get_claim_id(request.node)
        if claim_id not in self._spec.entries:
            pytest.fail("`evidence` needs a claim marker with an id from the spec", pytrace=False)
        evidence = Evidence(self._spec.entries[claim_id], self._overrides)
        request.node.stash[EVIDENCE_KEY] = evidence
        return evidence


def _collect_findings(item: pytest.Item) -> Findings:
    evidence = item.stash.get(EVIDENCE_KEY, None)
    findings = evidence.build_findings() if evidence else Findings()
    return findings.model_copy(update={"search": item.stash.get(EXAMPLE_COUNTS_KEY, None)})


def _classify_phase(
    report: pytest.TestReport, exception: BaseException | None
) -> tuple[Outcome, str | None]:
    """Return the outcome and detail of a phase. Only an assertion in the call phase is `failed`."""
    if hasattr(report, "wasxfail"):
        return "error", "A check is never an xfail: refute a claim by passing on a counterexample."
    if report.passed:
        return "passed", None
    if report.skipped or isinstance(exception, MissingPrerequisite):
        return "not-run", str(exception)
    is_failure = report.when == "call" and _is_assertion(exception)
    return "failed" if is_failure else "error", report.longreprtext


def _is_assertion(exception: BaseException | None) -> bool:
    if isinstance(exception, BaseExceptionGroup):  # Hypothesis found several distinct failures.
        return all(map(_is_assertion, exception.exceptions))
    return isinstance(exception, AssertionError | pytest.fail.Exception)
