"""After a signal, the finished checks are reported and no process is left running."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.paperaudit.conftest import CHECKS_FILE, SPEC_FILE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads process states from /proc")

START_TIMEOUT_SECONDS = 120
STOP_TIMEOUT_SECONDS = 8  # Below the 10 seconds that xdist waits for a worker by default.

# `test_long` blocks in the quick tier, and under a planted fault in the fault's subprocess.
CHECKS_TEXT = """
import os, pathlib, time
import pytest
from paperaudit.faults import Fault, planting

@pytest.mark.claim("primes")
@pytest.mark.counterexample
def test_two():
    assert 2 % 2 == 0

@pytest.mark.claim("squares")
def test_long():
    pathlib.Path("pid.tmp").write_text(str(os.getpid()))
    os.rename("pid.tmp", "check.pid")
    while True:
        time.sleep(0.01)

file = "abacus/products.py"
test_fault = planting([Fault("sum", claims=["squares"], file=file, right="a * b", wrong="a + b")])
"""
# The process that writes the report records each check whose last phase it has received.
CONFTEST = """
import os, pathlib

def pytest_runtest_logreport(report):
    if report.when == "teardown" and "PYTEST_XDIST_WORKER" not in os.environ:
        pathlib.Path(report.nodeid.partition("::")[2] + ".finished").touch()
"""
AUDIT_SCRIPT = """
import pathlib
from taskspace.cli import project
project.ROOT = pathlib.Path.cwd()
project.SPEC = project.ROOT / "spec"
from taskspace.cli.main import app
app()
"""
PYTEST = ["-m", "pytest", "-o", "audit_run=out/last"]
AUDIT = ["-c", AUDIT_SCRIPT, "audit", "--out", "out/last"]
COMMANDS = {
    "pytest": PYTEST,
    "xdist": [*PYTEST, "-n2"],
    "audit": AUDIT,
    "pytest faults": [*PYTEST, "-m", "faults"],
    "audit faults": [*AUDIT, "--tier", "faults"],
}


def wait_until(predicate, timeout):
    deadline = time.monotonic() + timeout
    while not predicate():
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} seconds"
        time.sleep(0.05)


def list_running_pids(group_id):
    """Return the PIDs in the process group `group_id`, except those of zombies."""
    pids = []
    for stat_file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, group = stat_file.read_text().rpartition(")")[2].split()[:3]
            if int(group) == group_id and state != "Z":
                pids.append(int(stat_file.parent.name))
    return pids


@pytest.fixture
def start_run(project, monkeypatch):
    """Start one of COMMANDS in a new process group, and return it once `test_long` is running."""
    project.write_file(CHECKS_FILE, CHECKS_TEXT)
    project.write_file("conftest.py", CONFTEST)
    project.edit_file(SPEC_FILE, "[claim.experiment]", 'pending = "Later."\n[claim.given]')
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    monkeypatch.setenv("PYTEST_XDIST_AUTO_NUM_WORKERS", "2")
    monkeypatch.setenv("TMPDIR", str(project.root))
    processes = []

    def start_run(command_name):
        # A shell's background job ignores SIGINT, and a subprocess inherits that but no handler.
        previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        command = [sys.executable, *COMMANDS[command_name]]
        processes.append(subprocess.Popen(command, cwd=project.root, start_new_session=True))
        signal.signal(signal.SIGINT, previous_handler)
        files = ["check.pid"] if "faults" in command_name else ["check.pid", "test_two.finished"]
        paths = [project.root / file for file in files]
        wait_until(lambda: all(path.exists() for path in paths), START_TIMEOUT_SECONDS)
        return processes[-1]

    yield start_run
    for process in processes:
        if list_running_pids(process.pid):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def assert_stops_with_report(project, process, command_name):
    status = process.wait(STOP_TIMEOUT_SECONDS)
    wait_until(lambda: not list_running_pids(process.pid), STOP_TIMEOUT_SECONDS)
    assert status == (1 if "audit" in command_name else pytest.ExitCode.INTERRUPTED)
    assert "The run was stopped before its end." in project.read_audit()["errors"]
    assert set(project.read_outcomes("squares").values()) == {"not-run"}
    assert project.read_verdicts()["primes"] == (
        "not-run" if "faults" in command_name else "refuted"
    )
    assert "The run was stopped before its end." in project.read_page()


@pytest.mark.parametrize("send_signal", ["kill", "killpg"])
@pytest.mark.parametrize(
    ("command_name", "signal_name"),
    [*((command_name, "SIGTERM") for command_name in COMMANDS), ("audit", "SIGINT")],
)
def test_a_report_is_written_after_a_signal(
    project, start_run, command_name, signal_name, send_signal
):
    process = start_run(command_name)
    getattr(os, send_signal)(process.pid, signal.Signals[signal_name])
    assert_stops_with_report(project, process, command_name)


@pytest.mark.parametrize("command_name", ["xdist", "pytest faults"])
def test_sigterm_to_a_subprocess_stops_the_run_and_breaks_no_claim(
    project, start_run, command_name
):
    process = start_run(command_name)
    os.kill(int((project.root / "check.pid").read_text()), signal.SIGTERM)
    assert_stops_with_report(project, process, command_name)


def test_repeated_sigterm_does_not_abort_the_report(project, start_run):
    process = start_run("xdist")

    def signal_and_check_report():
        process.terminate()
        return (project.root / "out/last/junit.xml").exists()

    wait_until(signal_and_check_report, STOP_TIMEOUT_SECONDS)
    assert project.read_verdicts()["primes"] == "refuted"


@pytest.mark.parametrize("command_name", ["xdist", "audit", "pytest faults", "audit faults"])
def test_no_process_survives_sigkill_of_its_parent(start_run, command_name):
    process = start_run(command_name)
    assert len(list_running_pids(process.pid)) > 1
    process.kill()
    wait_until(lambda: not list_running_pids(process.pid), STOP_TIMEOUT_SECONDS)
