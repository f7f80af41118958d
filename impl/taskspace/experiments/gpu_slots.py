"""Limit the number of work items that run at once on each GPU.

A GPU has one slot for every `SLOT_BYTES` of its memory. Slots are file locks, so they apply across
the processes that share `TASKSPACE_CACHE`, and are released when a process dies.
"""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from filelock import BaseFileLock, Timeout

from taskspace.experiments.cache import Cache, create_lock
from taskspace.experiments.scheduling import WorkItem

SLOT_BYTES = 10 * 2**30

_POLL_SECONDS = 0.1


def assign_gpu_slot(item: WorkItem, device: torch.device) -> WorkItem:
    """Return a copy of `item` that waits for a free slot on `device`, and holds it while it runs.

    A CUDA device without an index means any visible GPU. For other devices, return `item` itself.
    """
    if device.type != "cuda":
        return item
    return replace(item, compute=partial(_run_in_slot, item.compute, device.index))


def _run_in_slot(compute: Callable[[], bytes], device_index: int | None) -> bytes:
    """Call `compute` in one slot. If it runs out of memory, retry once with all the GPU's slots."""
    gpu_indices = range(torch.cuda.device_count()) if device_index is None else [device_index]
    slots_by_gpu = {index: _list_slot_files(index) for index in gpu_indices}
    with _acquire_any_slot(slots_by_gpu) as gpu_index, _use_gpu(gpu_index):
        try:
            return compute()
        except Exception as error:  # The engine may have wrapped it in an error about the model.
            if not isinstance(error.__cause__ or error, torch.OutOfMemoryError):
                raise
    with _acquire_all_slots(slots_by_gpu[gpu_index]), _use_gpu(gpu_index):
        return compute()


def _list_slot_files(gpu_index: int) -> list[Path]:
    """Return the path of the lock file of each slot of a GPU."""
    properties = torch.cuda.get_device_properties(gpu_index)
    directory = Cache().directory / "gpu-slots"
    directory.mkdir(parents=True, exist_ok=True)
    slot_count = max(properties.total_memory // SLOT_BYTES, 1)
    return [directory / f"{properties.uuid}.{index}" for index in range(slot_count)]


def _create_admission_lock(slot_file: Path) -> BaseFileLock:
    """Return the lock, one for each GPU, that a process must hold while it acquires slots."""
    return create_lock(slot_file.with_suffix(".admission"))


@contextmanager
def _acquire_any_slot(slots_by_gpu: dict[int, list[Path]]) -> Iterator[int]:
    """Hold the first free slot, and yield the index of its GPU.

    Every GPU's first slot is tried before any GPU's second, which balances the load.
    """
    candidates = sorted(
        (slot_index, gpu_index, slot_file)
        for gpu_index, slot_files in slots_by_gpu.items()
        for slot_index, slot_file in enumerate(slot_files)
    )
    while True:
        for _, gpu_index, slot_file in candidates:
            lock = create_lock(slot_file)
            try:
                with _create_admission_lock(slot_file).acquire(timeout=_POLL_SECONDS):
                    lock.acquire(blocking=False)
            except Timeout:
                continue
            try:
                yield gpu_index
            finally:
                lock.release()
            return
        time.sleep(_POLL_SECONDS)


@contextmanager
def _acquire_all_slots(slot_files: list[Path]) -> Iterator[None]:
    """Hold all slots of one GPU. No other process is admitted while this one waits for them."""
    with _create_admission_lock(slot_files[0]), ExitStack() as locks:
        for slot_file in slot_files:
            locks.enter_context(create_lock(slot_file))
        yield


@contextmanager
def _use_gpu(gpu_index: int) -> Iterator[None]:
    """Make a GPU the current device. On exit, release the memory that torch's allocator caches."""
    with torch.cuda.device(gpu_index):
        try:
            yield
        finally:
            gc.collect()
            torch.cuda.empty_cache()
