"""Work items and their cache: no finished result is lost, and no damaged one is used."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from taskspace.errors import InputError
from taskspace.experiments.scheduling import WorkItem, run_work_item, run_work_items


class Doubler:
    """Builds work items that double a number, and records their calls. A negative one raises."""

    def __init__(self):
        self.calls = []

    def build_items(self, *numbers):
        return [WorkItem(f"item {n}", partial(self.double_number, n), f"key{n}") for n in numbers]

    def double_number(self, number):
        self.calls.append(number)
        time.sleep(0.02)
        if number < 0:
            raise ZeroDivisionError("first line\nsecond line")
        return bytes([2 * number])


@pytest.fixture
def doubler():
    return Doubler()


def test_two_runs_that_share_a_cache_compute_each_item_once(doubler):
    item_lists = [doubler.build_items(1, 2, 3, 3), doubler.build_items(3, 2, 1)]
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(run_work_items, item_lists))
    assert outcomes == [[b"\2", b"\4", b"\6", b"\6"], [b"\6", b"\4", b"\2"]]
    assert sorted(doubler.calls) == [1, 2, 3]


@pytest.mark.parametrize(
    "corrupt_entry",
    [
        pytest.param(lambda content, _: content[:-1], id="truncated"),
        pytest.param(lambda content, _: content[:-1] + b"\7", id="modified"),
        pytest.param(lambda *_: b"", id="empty"),
        pytest.param(lambda _, other_content: other_content, id="other key"),
    ],
)
def test_a_damaged_entry_is_recomputed(doubler, cache_directory, corrupt_entry):
    run_work_items(doubler.build_items(1, 2))
    first, second = cache_directory / "key1.result", cache_directory / "key2.result"
    first.write_bytes(corrupt_entry(first.read_bytes(), second.read_bytes()))
    assert run_work_items(doubler.build_items(1, 2)) == [b"\2", b"\4"]
    assert doubler.calls == [1, 2, 1]


def test_a_failed_item_is_named_affects_no_other_and_is_retried(doubler):
    items = doubler.build_items(1, -1, 2)
    first, error, last = run_work_items(items)
    assert (first, last) == (b"\2", b"\4")
    assert items[1].describe_failure(error) == "item -1: ZeroDivisionError: first line"
    with pytest.raises(ZeroDivisionError):
        run_work_item(items[1])
    assert doubler.calls == [1, -1, 2, -1]


def test_a_full_disk_stops_the_run_and_preserves_the_stored_results(
    doubler, cache_directory, monkeypatch
):
    original_fsync = os.fsync

    def fail_second_fsync(descriptor):
        if len(doubler.calls) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        original_fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fail_second_fsync)
    with pytest.raises(InputError, match=r"No space left.*again to resume"):
        run_work_items(doubler.build_items(1, 2, 3))
    file_names = [file.name for file in cache_directory.iterdir() if file.suffix != ".lock"]
    assert file_names == ["key1.result"]
    assert run_work_items(doubler.build_items(1, 2, 3)) == [b"\2", b"\4", b"\6"]
    assert doubler.calls == [1, 2, 2, 3]


def test_a_broken_executor_fails_only_the_items_that_it_rejects(doubler):
    class SingleUseExecutor(ThreadPoolExecutor):
        def submit(self, *call):
            future = super().submit(*call)
            self.shutdown(wait=False)
            return future

    first, second = run_work_items(doubler.build_items(1, 2), executor=SingleUseExecutor(1))
    assert (first, type(second)) == (b"\2", RuntimeError)
    assert run_work_items(doubler.build_items(1, 2)) == [b"\2", b"\4"]
    assert doubler.calls == [1, 2]
