"""The messages from a process that runs checks to the process that writes the report.

Under xdist the controller collects no tests and receives only plain values, so each message is one
JSON string in an attribute of a pytest report.
"""

import pytest

from paperaudit.records import Check, Findings, Outcome, Record

_REPORT_ATTRIBUTE = "paperaudit"


class Inventory(Record):
    """Every check in the collected files, whether it is selected or not."""

    checks_by_claim: dict[str, list[Check]] = {}
    selected_nodeids: list[str] = []
    errors: list[str] = []
    is_complete: bool = False
    """Whether every file of claim tests was collected."""


class PhaseMessage(Record):
    """The result of one phase (setup, call or teardown) of one check."""

    outcome: Outcome
    detail: str | None = None
    run_error: str | None = None
    """An error that fails the run without breaking the check's claim."""
    findings: Findings | None = None
    """Set in the teardown phase only."""
    accelerator: str | None = None
    inventory: Inventory | None = None
    """Set in the first message of each process only."""


def attach_message(report: pytest.TestReport, message: PhaseMessage) -> None:
    """Store `message` in `report`, in a form that xdist can serialise."""
    vars(report)[_REPORT_ATTRIBUTE] = message.model_dump_json()


def read_message(report: pytest.TestReport) -> PhaseMessage | None:
    """Return the message that is attached to `report`, or None if there is none."""
    text = vars(report).get(_REPORT_ATTRIBUTE)
    return PhaseMessage.model_validate_json(text) if text else None
