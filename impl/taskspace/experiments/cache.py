"""A disk cache of results, keyed by everything that could change them."""

import errno
import hashlib
import json
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from modulefinder import ModuleFinder
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from filelock import BaseFileLock, FileLock, Timeout
from platformdirs import user_cache_path

from taskspace.atomic_write import write_atomically
from taskspace.errors import InputError
from taskspace.experiments.provenance import get_library_versions

_CHECKSUM_BYTES = 32
_TEMPORARY_DIRECTORY: ContextVar[str | None] = ContextVar("temporary cache", default=None)


def create_lock(path: Path) -> BaseFileLock:
    """Return a lock that the operating system releases when its process dies.

    On a file system without `flock`, acquiring it raises `OSError`. The fallback, a soft lock,
    would outlive a process that died on another host, and block every later run.
    """
    return FileLock(path, fallback_to_soft=False)


class Cache:
    """A key-value store in the directory `TASKSPACE_CACHE`, which processes may share.

    Without that variable, the directory is the user's cache directory.

    Nothing is evicted; delete the directory to free its space.

    >>> with use_temporary_cache():
    ...     Cache().write("key", b"result")
    ...     Cache().read("key"), Cache().read("other")
    (b'result', None)
    """

    def __init__(self) -> None:
        directory = _TEMPORARY_DIRECTORY.get() or os.environ.get("TASKSPACE_CACHE")
        self.directory = Path(directory or user_cache_path("taskspace"))

    def try_lock(self, key: str) -> BaseFileLock | None:
        """Acquire and return the lock for computing `key`, or return None if it is held.

        Raises:
            InputError: If the directory is not writable, or its file system has no `flock`.
        """
        with self.translate_errors():
            self.directory.mkdir(parents=True, exist_ok=True)
            lock = create_lock(self.directory / f"{key.replace('/', '-')}.lock")
            try:
                lock.acquire(blocking=False)
            except Timeout:
                return None
        return lock

    def read(self, key: str) -> bytes | None:
        """Return the result of `key`, or None if it is missing or fails its checksum."""
        try:
            content = self._get_path(key).read_bytes()
        except FileNotFoundError:
            return None
        checksum, result = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        return result if checksum == _compute_checksum(key, result) else None

    def write(self, key: str, result: bytes) -> None:
        """Store `result` atomically. The caller holds the lock of `key`."""
        with write_atomically(self._get_path(key)) as temporary_file:
            temporary_file.write_bytes(_compute_checksum(key, result) + result)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Convert an `OSError` in the block to an `InputError` that names the cache directory."""
        try:
            yield
        except OSError as error:
            remedy = "fix that or set TASKSPACE_CACHE"
            if error.errno in (errno.ENOSYS, errno.ENOLCK):
                remedy = "set TASKSPACE_CACHE to a directory whose file system supports flock"
            raise InputError(
                f"the cache {self.directory} cannot be used: {error.strerror}; "
                f"{remedy}, and run the command again to resume"
            ) from error

    def _get_path(self, key: str) -> Path:
        return self.directory / f"{key}.result"


@contextmanager
def use_temporary_cache() -> Iterator[None]:
    """Make every `Cache` that this thread creates in the block use one temporary directory."""
    with TemporaryDirectory() as directory:
        token = _TEMPORARY_DIRECTORY.set(directory)
        try:
            yield
        finally:
            _TEMPORARY_DIRECTORY.reset(token)


def compute_cache_key(module: str, device: torch.device, *settings: object) -> str:
    """Return a hash of `settings`, and of the code and the environment that compute a result.

    The environment is the hardware, torch's default dtype, and the versions of Python and the
    numerical libraries.

    Args:
        module: The name of the module that computes the result; see `hash_module_source`.
        device: The device that computes the result.
        settings: JSON-serializable values that determine the result.
    """
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    versions, dtype = get_library_versions(), str(torch.get_default_dtype())
    return hash_cache_key_parts(hash_module_source(module), hardware, versions, dtype, settings)


def hash_cache_key_parts(*parts: object) -> str:
    """Return a cache key of 32 hexadecimal digits for the JSON-serializable `parts`."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


@cache
def hash_module_source(module: str) -> str:
    """Return a hash of the source of `module` and of its transitive imports within its package.

    The imports of the top-level `__init__.py` are not followed: they are the lazy public API,
    which would add most of the package to every hash.
    """
    package = module.partition(".")[0]

    class PackageModuleFinder(ModuleFinder):
        def find_module(self, name: str, path: Any, parent: Any = None) -> Any:
            if path is None and name != package:  # `path` is None for a top-level import.
                raise ImportError(name)
            return super().find_module(name, path, parent)

        def scan_code(self, code: Any, importer: Any) -> None:
            if importer.__name__ != package:
                super().scan_code(code, importer)

    finder = PackageModuleFinder([str(Path(sys.modules[package].__path__[0]).parent)])
    finder.import_hook(module)
    files = [Path(vars(imported)["__file__"]) for _, imported in sorted(finder.modules.items())]
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


def _compute_checksum(key: str, result: bytes) -> bytes:
    return hashlib.sha256(key.encode() + result).digest()
