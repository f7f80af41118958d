"""The plugin that stops a run: with a report after a signal, and at once if its parent dies.

After SIGINT or SIGTERM, the report has the checks that finished, and the run counts as failed.
SIGKILL leaves no report.
"""

import os
import signal
import threading
import time
from types import FrameType
from typing import Any

import pytest

_PARENT_POLL_SECONDS = 0.2
_WORKER_EXIT_TIMEOUT_SECONDS = 1
_PARENT_PID_KEY = "audit_parent_pid"


def _exit_when_orphaned(parent_pid: int) -> None:
    """Exit the process once `parent_pid` is not its parent, which also detects SIGKILL."""
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)


def _ignore_signal(signal_number: int, frame: FrameType | None) -> None:
    """Do nothing. Unlike `SIG_IGN`, a handler is not inherited by subprocesses."""


class InterruptionHandler:
    """Raise KeyboardInterrupt on the first SIGINT or SIGTERM, so that pytest writes its report.

    A later SIGTERM is ignored, because a process can receive one both from its parent and through
    its process group. A second SIGINT still aborts the report.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._session: pytest.Session | None = None
        self._previous_handlers: dict[signal.Signals, Any] = {}

    def pytest_configure(self, config: pytest.Config) -> None:
        worker_input = getattr(config, "workerinput", None)
        parent_pid = (
            worker_input.get(_PARENT_PID_KEY) if worker_input else config.getini(_PARENT_PID_KEY)
        )
        if parent_pid and os.name == "posix":  # Windows does not reparent an orphan.
            arguments = [int(parent_pid)]
            threading.Thread(target=_exit_when_orphaned, args=arguments, daemon=True).start()
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._previous_handlers[number] = signal.signal(number, self._interrupt_run)

    def pytest_unconfigure(self) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._disarm_handlers()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if node.gateway.spec.popen and not node.gateway.spec.via:  # It is our own child process.
            node.workerinput[_PARENT_PID_KEY] = os.getpid()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Stop the run if a worker was interrupted; xdist would report its check as crashed."""
        if getattr(node, "workeroutput", {}).get("exitstatus") == pytest.ExitCode.INTERRUPTED:
            self._disarm_handlers()
            raise KeyboardInterrupt

    def pytest_keyboard_interrupt(self) -> None:
        """Shorten the 10 seconds that xdist waits for a busy worker before it kills it."""
        distributed_session = self._config.pluginmanager.get_plugin("dsession")
        if node_manager := getattr(distributed_session, "nodemanager", None):
            node_manager.EXIT_TIMEOUT = _WORKER_EXIT_TIMEOUT_SECONDS

    def _interrupt_run(self, signal_number: int, frame: FrameType | None) -> None:
        self._disarm_handlers()
        name = signal.Signals(signal_number).name
        if self._session:  # If the check catches the exception, the run stops after that check.
            self._session.shouldstop = name
        raise KeyboardInterrupt(name)

    def _disarm_handlers(self) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, _ignore_signal if number == signal.SIGTERM else handler)
