"""The source hash in a cache key, and a cache on a file system without locks."""

import errno
import importlib
import os
import sys
import time

import pytest

from taskspace.errors import InputError
from taskspace.experiments.cache import hash_module_source
from taskspace.experiments.scheduling import WorkItem, run_work_items

SOURCES = {
    "__init__": "import typing\nif typing.TYPE_CHECKING: from example.exported import Z",
    "entry": "import json\nfrom example import direct",
    "direct": "from .indirect import X",
    "indirect": "X = 1",
    "exported": "Z = 1",
    "unused": "",
}


@pytest.mark.parametrize(
    ("edited_module", "is_hashed"),
    [("indirect", True), ("__init__", True), ("unused", False), ("exported", False)],
)
def test_the_source_hash_covers_transitive_imports_but_not_lazy_exports(
    tmp_path, monkeypatch, edited_module, is_hashed
):
    (package := tmp_path / "example").mkdir()
    for name, source in SOURCES.items():
        (package / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("example")
    monkeypatch.setitem(sys.modules, "example", sys.modules.pop("example"))  # Removed on teardown.
    original_hash = hash_module_source.__wrapped__("example.entry")
    (package / f"{edited_module}.py").write_text(f"{SOURCES[edited_module]}\nY = 2")
    assert (hash_module_source.__wrapped__("example.entry") != original_hash) == is_hashed


def test_a_cache_without_flock_raises_an_error_and_does_not_wait(cache_directory, monkeypatch):
    def raise_enosys(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", raise_enosys)
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("it waited for the lock"))
    item = WorkItem("item", lambda: pytest.fail("it ran without the lock"), "key")
    with pytest.raises(InputError, match=r"set TASKSPACE_CACHE .* supports flock") as raised:
        run_work_items([item])
    assert str(cache_directory) in str(raised.value)
