"""Sixteen workers share a few GPUs. Except in the last test, the GPUs are simulated."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from taskspace.errors import InputError
from taskspace.experiments.gpu_slots import assign_gpu_slot
from taskspace.experiments.scheduling import WorkItem
from tests.devices import on_each_device

GIB = 2**30


class FakeGpus:
    """GPUs with `capacities` GiB. As in torch, memory stays reserved until `empty_cache`."""

    def __init__(self, capacities):
        self.capacities = capacities
        self.reserved, self.peak_reserved, self.out_of_memory_count = Counter(), Counter(), 0
        self._worker, self._lock = threading.local(), threading.Lock()

    def get_properties(self, index):
        return SimpleNamespace(total_memory=self.capacities[index] * GIB, uuid=f"gpu-{index}")

    @contextmanager
    def select_device(self, index):
        self._worker.gpu_index, self._worker.reserved = index, 0
        yield

    def allocate_memory(self, size):
        """Reserve `size` GiB on this thread's GPU, and return the index of that GPU as a byte."""
        index = self._worker.gpu_index
        with self._lock:
            if self.reserved[index] + size > self.capacities[index]:
                self.out_of_memory_count += 1
                raise torch.OutOfMemoryError("out of memory")
            self.reserved[index] += size
            self._worker.reserved = size
            self.peak_reserved[index] = max(self.peak_reserved[index], self.reserved[index])
        time.sleep(0.1)
        return bytes([index])

    def empty_cache(self):
        with self._lock:
            self.reserved[self._worker.gpu_index] -= self._worker.reserved


@pytest.fixture
def install_gpus(monkeypatch):
    def install_gpus(*capacities):
        gpus = FakeGpus(capacities)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capacities))
        monkeypatch.setattr(torch.cuda, "get_device_properties", gpus.get_properties)
        monkeypatch.setattr(torch.cuda, "device", gpus.select_device)
        monkeypatch.setattr(torch.cuda, "empty_cache", gpus.empty_cache)
        monkeypatch.setattr("gc.collect", lambda: None)
        return gpus

    return install_gpus


def run_on_sixteen_workers(functions, device="cuda"):
    items = [WorkItem("", function, None) for function in functions]
    gpu_items = [assign_gpu_slot(item, torch.device(device)) for item in items]
    with ThreadPoolExecutor(16) as workers:
        return list(workers.map(lambda item: item.compute(), gpu_items))


def test_sixteen_workers_share_one_gpu_without_running_out_of_memory(install_gpus):
    gpus = install_gpus(78)
    assert run_on_sixteen_workers([partial(gpus.allocate_memory, 9)] * 32) == [b"\0"] * 32
    assert (gpus.out_of_memory_count, gpus.reserved[0]) == (0, 0)
    assert 9 < gpus.peak_reserved[0] <= 7 * 9


@pytest.mark.parametrize(("device", "expected_indices"), [("cuda", {0, 1, 2}), ("cuda:1", {1})])
def test_items_use_all_gpus_unless_the_device_has_an_index(install_gpus, device, expected_indices):
    gpus = install_gpus(24, 24, 8)
    results = run_on_sixteen_workers([partial(gpus.allocate_memory, 6)] * 16, device)
    assert {result[0] for result in results} == expected_indices
    assert gpus.out_of_memory_count == 0


def test_an_item_that_runs_out_of_memory_is_retried_with_the_whole_gpu(install_gpus):
    gpus = install_gpus(40)
    small, large = partial(gpus.allocate_memory, 5), partial(gpus.allocate_memory, 38)

    def allocate_and_wrap_error():
        try:
            return large()
        except RuntimeError as error:
            raise InputError("the model cannot be run") from error

    functions = [small, large, allocate_and_wrap_error, small] * 4
    assert run_on_sixteen_workers(functions) == [b"\0"] * 16
    assert gpus.out_of_memory_count > 0


def test_a_failed_item_raises_and_releases_its_slot(install_gpus):
    gpus = install_gpus(8)
    with pytest.raises(torch.OutOfMemoryError):
        run_on_sixteen_workers([partial(gpus.allocate_memory, 9)])
    with pytest.raises(ZeroDivisionError):
        run_on_sixteen_workers([lambda: 1 / 0])
    assert run_on_sixteen_workers([partial(gpus.allocate_memory, 8)]) == [b"\0"]
    assert gpus.out_of_memory_count == 2


@on_each_device
def test_sixteen_workers_succeed_although_their_total_exceeds_the_gpu_memory(device):
    is_cuda = device.type == "cuda"
    total_bytes = torch.cuda.get_device_properties(device).total_memory if is_cuda else 1200

    def allocate_tensor():
        tensor = torch.ones(total_bytes // 12, dtype=torch.uint8, device=device)
        time.sleep(0.2)
        return bytes(tensor[-1:].tolist())

    assert run_on_sixteen_workers([allocate_tensor] * 16, device) == [b"\1"] * 16
