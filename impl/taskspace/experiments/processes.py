"""An executor on local processes, in which a worker's death fails only its current call."""

import multiprocessing.resource_tracker
import os
import pickle
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from taskspace.errors import InputError

MAX_WORKERS = 1024


def count_available_cores() -> int:
    """Return the number of cores that this process may use, which a batch system may limit."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


# Each worker has a private pipe, which reports its death as end-of-file. `ProcessPoolExecutor` and
# loky, even with one pool for each worker, hang if a worker is killed while it sends a result.
class LocalProcesses(Executor):
    """An executor that runs calls in worker processes, which it starts on demand.

    If a worker dies, its current call raises `ChildProcessError`, and a new worker replaces it. An
    exception in the `with` block, such as Ctrl-C, stops the running calls at once. No worker
    outlives the block or the parent process, even after `kill -9`.

    Each worker imports the main module, so a script needs an `if __name__ == "__main__":` guard.

    Args:
        workers: The maximum number of worker processes.

    Raises:
        InputError: If `workers` is not between 1 and `MAX_WORKERS`.

    >>> with LocalProcesses(2) as executor:
    ...     executor.submit(pow, 2, 3).result()
    8
    """

    def __init__(self, workers: int) -> None:
        if not 1 <= workers <= MAX_WORKERS:
            raise InputError(f"workers must be between 1 and {MAX_WORKERS:,}, not {workers}")
        # Each thread owns one worker process, and blocks while that runs a call.
        self._threads, self._thread_state = ThreadPoolExecutor(workers), threading.local()
        self._processes: list[BaseProcess] = []
        self._start_lock, self._is_shut_down = threading.Lock(), False

    def submit[Result](
        self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any
    ) -> Future[Result]:
        """Schedule a call. `fn`, its arguments and its result must be picklable."""
        return self._threads.submit(self._run_on_worker, (fn, args, kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop the workers: after all calls, or with `cancel_futures` during the running ones."""
        self._threads.shutdown(wait=not cancel_futures, cancel_futures=cancel_futures)
        with self._start_lock:
            self._is_shut_down = True
        for process in self._processes:
            process.kill()
            process.join()

    def __exit__(self, error_type: object, *_: object) -> None:
        self.shutdown(cancel_futures=error_type is not None)

    def _run_on_worker(self, call: object) -> Any:
        """Send `call` to this thread's worker, and return its result or raise its exception."""
        # multiprocessing's own pickler would move tensors into shared memory, which may be small.
        message, state = pickle.dumps(call), self._thread_state
        if not getattr(state, "connection", None):
            state.connection = self._start_worker()
        try:
            state.connection.send_bytes(message)
            succeeded, outcome = state.connection.recv()
        except (EOFError, OSError):
            state.connection = None
            raise ChildProcessError(
                "the worker died; if it ran out of memory, use fewer workers"
            ) from None
        if not succeeded:
            raise outcome
        return outcome

    def _start_worker(self) -> Connection:
        """Start a worker, and return the connection to it once it has imported the main module."""
        context = multiprocessing.get_context("spawn")
        parent_connection, worker_connection = context.Pipe()
        with self._start_lock, worker_connection:
            if self._is_shut_down:
                raise ChildProcessError("the executor has been shut down")
            # The worker inherits this thread's signal mask, so Ctrl-C reaches only the parent, even
            # during the worker's imports. Starting the resource tracker later would reset the mask.
            if hasattr(signal, "pthread_sigmask"):
                multiprocessing.resource_tracker.ensure_running()
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            process = context.Process(target=_serve_calls, args=[worker_connection], daemon=True)
            process.start()
            self._processes.append(process)
        try:
            parent_connection.recv_bytes()
        except (EOFError, OSError):
            raise ChildProcessError(
                "the worker could not start; a script that uses LocalProcesses must do its work "
                'under `if __name__ == "__main__":`, because each worker imports it'
            ) from None
        return parent_connection


def _serve_calls(connection: Connection) -> None:
    """Run a worker's main loop: reply to each pickled call with `(succeeded, outcome)`."""
    os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"))
    threading.Thread(target=_exit_when_parent_dies, daemon=True).start()
    with suppress(EOFError, BrokenPipeError):
        connection.send_bytes(b"started")
        while True:
            message = connection.recv_bytes()
            try:
                function, args, kwargs = pickle.loads(message)
                reply = True, function(*args, **kwargs)
            except Exception as error:
                reply = False, error
            connection.send_bytes(pickle.dumps(reply))


def _exit_when_parent_dies() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
