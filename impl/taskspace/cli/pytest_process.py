"""Run the claim tests in a pytest subprocess."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from paperaudit.records import Tier
from taskspace.cli.project import ROOT, get_record_store
from taskspace.experiments.processes import count_available_cores


def run_checks(
    spec_directory: Path, claim_ids: list[str], tier: Tier, run_directory: Path, options: list[str]
) -> int:
    """Run pytest with its output on standard error, and return its exit status.

    Args:
        claim_ids: The claims to test, or an empty list for all.
        run_directory: The directory to which pytest writes its report.
        options: Further command-line options for pytest.
    """
    command = [sys.executable, "-P", "-m", "pytest", str(ROOT / "tests" / "claims")]
    command += ["-q", "-p", "no:cacheprovider"]
    command += ["-n", "auto", f"--maxprocesses={count_available_cores()}"]
    command += ["-o", f"audit_spec={spec_directory.resolve()}"]
    command += ["-o", f"audit_run={run_directory.resolve()}"]
    command += ["-o", f"audit_parent_pid={os.getpid()}"]
    # A deprecation warning from the user's newer libraries must not fail a check.
    command += ["-o", "filterwarnings="]
    command += [f"--claim={claim_id}" for claim_id in claim_ids] + options
    if tier != "quick":
        command += ["-m", tier]
    with tempfile.TemporaryDirectory() as temporary_directory:
        environment = os.environ | {"HYPOTHESIS_STORAGE_DIRECTORY": temporary_directory}
        environment.pop("TOX_ENV_NAME", None)  # A published run is named after its tier.
        environment["TASKSPACE_RESULTS"] = str(get_record_store().directory)
        for name in filter(os.environ.get, ["TASKSPACE_CACHE", "TASKSPACE_DATA"]):
            environment[name] = str(Path(os.environ[name]).expanduser().resolve())
        # With `cwd=ROOT`, the paths in tracebacks are relative to the repository.
        with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=sys.__stderr__) as process:
            return _wait_forwarding_signals(process)


def _wait_forwarding_signals(process: subprocess.Popen[bytes]) -> int:
    """Return the exit status of `process`, which is sent SIGTERM on each SIGINT or SIGTERM.

    pytest then writes the report of the checks that finished, and the caller publishes it.
    """
    previous_handlers = {
        signal_number: signal.signal(signal_number, lambda *_: process.terminate())
        for signal_number in (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal_number) not in (signal.SIG_IGN, None)
    }
    try:
        return process.wait()
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
