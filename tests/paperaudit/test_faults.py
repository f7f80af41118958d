import pytest

from tests.paperaudit.conftest import CHECKS_FILE

FAULTS_TEMPLATE = """
from paperaudit.faults import Fault, planting

def build_fault(mistake, wrong, right="a * b", file="abacus/products.py"):
    return Fault(mistake, claims=["squares"], file=file, right=right, wrong=wrong)

test_fault = planting([%s])
"""


@pytest.fixture
def run_faults(project):
    """A function that runs the faults tier on `faults`, and returns the status and its checks."""

    def run_faults(faults, *arguments):
        project.edit_file(CHECKS_FILE, "import os\n", f"import os\n{FAULTS_TEMPLATE % faults}")
        status = project.run_pytest("-m", "faults", *arguments)
        checks = project.read_claim("squares")["checks"]
        return status, [check for check in checks if check["tier"] == "faults"]

    return run_faults


def test_a_caught_fault_is_recorded_and_the_project_is_unchanged(project, run_faults):
    faults = """
        build_fault("a <sum>", "a + b"),
        build_fault("digit", '"145"', '"144"', "spec/sums.toml"),
    """
    status, checks = run_faults(faults, "--claim", "squares")
    assert status == 0
    for check in checks:
        assert check["outcome"] == "passed"
        assert check["findings"]["planted"]["caught_by"] == [
            "tests/claims/test_sums.py::test_square"
        ]
    assert "2 caught, 0 survived" in project.read_page()
    assert "caught: a &lt;sum&gt;" in project.read_page()
    # A caught fault is no evidence on the claim.
    assert project.read_verdicts()["squares"] == "not-run"
    assert project.run_pytest() == 0
    assert project.read_verdicts()["squares"] == "holds"


def test_a_fault_fails_if_it_survives_only_crashes_or_does_not_apply(project, run_faults):
    faults = """
        build_fault("equivalent", "b * a"),
        build_fault("typo", "a * c"),
        build_fault("outdated", "a", "a / b"),
    """
    status, checks = run_faults(faults)
    assert status == 1
    assert [check["outcome"] for check in checks] == ["failed", "failed", "error"]
    for check, cause in zip(checks, ["Every check passed", "crash", "not 0 times"], strict=True):
        assert cause in check["detail"]
    assert project.read_verdicts()["squares"] == "broken"
    assert project.read_audit()["errors"] == ["primes has no planted fault."]
