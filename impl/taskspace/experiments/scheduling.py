"""Run work items on any executor, and store each result as soon as it is available.

A worker returns bytes and the calling process stores them, so workers need no access to the store.
"""

import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Protocol

import torch
from threadpoolctl import threadpool_limits

from taskspace.errors import ConvergenceError, InputError
from taskspace.experiments.cache import Cache

WorkOutcome = bytes | Exception
ProgressCallback = Callable[[int, int], None]
"""Called with the number of finished work items and the total number."""

_MAX_SUBMITTED_ITEMS = 200  # Each holds a lock, and a process may be limited to 256 open files.
_POLL_SECONDS = 0.2


class ResultStore(Protocol):
    """A key-value store for the results of work items."""

    def read(self, key: str) -> bytes | None:
        """Return the result of `key`, or None if there is none."""

    def write(self, key: str, result: bytes) -> None:
        """Store `result` under `key` atomically."""


@dataclass(frozen=True)
class WorkItem:
    """A computation whose result is stored as a unit."""

    name: str
    """Identifies the item in error messages."""
    compute: Callable[[], bytes]
    """Returns the same result in any process. It must be picklable to run on an executor."""
    key: str | None
    """The result's key in the store, or None if the result must not be stored."""

    def describe_failure(self, error: Exception) -> str:
        """Return one line with the item's name and the message of `error`."""
        is_engine_error = isinstance(error, InputError | ConvergenceError)
        prefix = "" if is_engine_error else f"{type(error).__name__}: "
        return f"{self.name}: {prefix}{error}".partition("\n")[0]


def run_work_items(
    items: Sequence[WorkItem],
    *,
    executor: Executor | None = None,
    progress: ProgressCallback | None = None,
    store: ResultStore | None = None,
    deadline: float | None = None,
) -> list[WorkOutcome | None]:
    """Run the `items` that have no result in `store`, and store their results.

    If another process that shares the cache is running an item, wait for its result.

    Args:
        executor: Runs the items. By default they run sequentially in this process.
        store: By default the cache. The locks are always in the cache directory.
        deadline: The value of `time.monotonic()` at which to return. The caller must then stop the
            items that `executor` is still running.

    Returns:
        For each item, its result, its exception, or None if it was unfinished at `deadline`.

    Raises:
        InputError: If the cache or `store` cannot be used.
    """
    cache, pending = Cache(), deque(range(len(items)))
    store = store or cache
    outcomes: dict[int, WorkOutcome] = {}
    running: dict[Future[bytes], tuple[int, ExitStack]] = {}
    with ExitStack() as all_locks:
        while (pending or running) and (deadline is None or time.monotonic() < deadline):
            for _ in range(len(pending)):
                if len(running) >= (_MAX_SUBMITTED_ITEMS if executor else 1):
                    break
                index = pending.popleft()
                result_or_lock = _read_result_or_lock(cache, store, items[index].key)
                if result_or_lock is None:
                    pending.append(index)
                elif isinstance(result_or_lock, bytes):
                    outcomes[index] = result_or_lock
                else:
                    lock = all_locks.enter_context(result_or_lock)
                    future = _submit_item(items[index], executor)
                    lock.callback(future.cancel)
                    running[future] = index, lock
            if pending and not running:
                time.sleep(_POLL_SECONDS)
            for future in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
                index, lock = running.pop(future)
                with lock:
                    outcomes[index] = _store_outcome(store, items[index].key, future)
            if progress:
                progress(len(outcomes), len(items))
    return [outcomes.get(index) for index in range(len(items))]


def run_work_item(item: WorkItem) -> bytes:
    """Return the cached result of `item`, or run it in this process. Its exception propagates."""
    (outcome,) = run_work_items([item])
    if isinstance(outcome, Exception):
        raise outcome
    assert outcome is not None
    return outcome


def call_on_worker[Result](executor: Executor | None, function: Callable[[], Result]) -> Result:
    """Return `function()`, evaluated on `executor`, or in this process if `executor` is None.

    Use it for values that depend on the worker's device or data directory, such as a cache key.
    """
    return executor.submit(function).result() if executor else function()


def _read_result_or_lock(
    cache: Cache, store: ResultStore, key: str | None
) -> bytes | ExitStack | None:
    """Return the stored result of `key`, or else a stack that holds the lock for computing it.

    Return None if another process holds that lock.
    """
    if key is None:
        return ExitStack()
    with cache.translate_errors(), ExitStack() as stack:
        if (result := store.read(key)) is not None:
            return result
        if (lock := cache.try_lock(key)) is None:
            return None
        stack.callback(lock.release)
        result = store.read(key)  # The lock's previous holder may have stored it in the meantime.
        return stack.pop_all() if result is None else result


def _store_outcome(store: ResultStore, key: str | None, future: Future[bytes]) -> WorkOutcome:
    """Store and return the result of the finished `future`, or return its exception."""
    try:
        result = future.result()
    except Exception as error:
        return error
    if key is not None:
        try:
            store.write(key, result)
        except InputError as error:
            raise InputError(f"{error}; fix that, and run the command again to resume") from error
    return result


def _submit_item(item: WorkItem, executor: Executor | None) -> Future[bytes]:
    """Submit `item` to `executor`, or run it now if that is None.

    If `executor` rejects the item, only its future fails, so the running items are still stored.
    """
    future: Future[bytes] = Future()
    try:
        if executor:
            return executor.submit(_run_single_threaded, item.compute)
        future.set_result(_run_single_threaded(item.compute))
    except Exception as error:
        future.set_exception(error)
    return future


def _run_single_threaded(compute: Callable[[], bytes]) -> bytes:
    """Call `compute` with one thread, so that rounding does not depend on the worker."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            return compute()
    finally:
        torch.set_num_threads(thread_count)
