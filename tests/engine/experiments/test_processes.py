"""`LocalProcesses` when a worker dies or cannot start. `test_matrix.py` tests interruptions."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from taskspace.experiments.processes import LocalProcesses

TIMEOUT_SECONDS = 60


def die_while_sending_result():
    """Return a result that exceeds a pipe's buffer, and kill this process while it is written."""

    def kill_during_send():
        while sys._current_frames()[threading.main_thread().ident].f_code.co_name != "_send":
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=kill_during_send, daemon=True).start()
    return bytes(2**26)


def test_a_worker_that_terminates_fails_only_its_current_call():
    with LocalProcesses(1) as executor:
        calls = (pow, 2, 3), (os._exit, 1), (int, "x"), (pow, 2, 4)
        first, killed, failed, last = [executor.submit(*call) for call in calls]
    assert (first.result(), last.result()) == (8, 16)
    assert "worker died" in str(killed.exception())
    assert isinstance(failed.exception(), ValueError)


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
def test_a_worker_that_terminates_while_it_sends_a_result_does_not_hang_the_executor():
    with LocalProcesses(1) as executor:
        with pytest.raises(ChildProcessError, match="worker died"):
            executor.submit(die_while_sending_result).result(TIMEOUT_SECONDS)
        assert executor.submit(pow, 2, 3).result(TIMEOUT_SECONDS) == 8


def test_the_error_for_a_script_without_a_main_guard_names_the_guard(tmp_path):
    (script := tmp_path / "unguarded.py").write_text(
        "from taskspace.experiments.processes import LocalProcesses\n"
        "with LocalProcesses(1) as executor:\n"
        "    executor.submit(pow, 2, 3).result()\n"
    )
    process = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    last_line = process.stderr.splitlines()[-1]
    assert process.returncode == 1
    assert last_line.startswith("ChildProcessError: the worker could not start")
    assert 'if __name__ == "__main__":' in last_line
