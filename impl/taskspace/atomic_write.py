"""Replace files atomically: even after a crash, a file has its old content or its new."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from taskspace.errors import InputError

FileWriter = Callable[[Path], object]


@contextmanager
def write_atomically(path: Path | str) -> Iterator[Path]:
    """Yield a temporary file of the same name, which replaces `path` if the block succeeds.

    Raises:
        InputError: If `path` cannot be written. The message names `path`.

    >>> with TemporaryDirectory() as directory:
    ...     with write_atomically(path := Path(directory, "a.txt")) as temporary_file:
    ...         _ = temporary_file.write_text("new")
    ...         path.exists()
    ...     path.read_text()
    False
    'new'
    """
    with _translate_write_errors(path), _create_staging_file(path) as temporary_file:
        yield temporary_file
        _finalize_file(temporary_file, path)
        temporary_file.replace(Path(path).resolve())


def write_together(writers: Mapping[Path, FileWriter | None]) -> None:
    """Replace all the files in `writers`, or none. A file whose writer is None is removed.

    Each writer is called with a temporary file. Nothing is replaced until all have returned, and
    if a replacement fails or is interrupted, the earlier ones are rolled back.

    Raises:
        InputError: If a file cannot be written. The message names it.
    """
    with ExitStack() as staging, ExitStack() as rollback:
        staged: dict[Path, tuple[Path, Path]] = {}
        for path, write in writers.items():
            with _translate_write_errors(path):
                temporary_file = staging.enter_context(_create_staging_file(path))
                backup = temporary_file.with_name(f"{temporary_file.name}~")
                staged[path] = temporary_file, backup
                if path.exists():
                    shutil.copy2(path, backup)
                if write is not None:
                    write(temporary_file)
                    _finalize_file(temporary_file, path)
        for path, (temporary_file, backup) in staged.items():
            with _translate_write_errors(path):
                destination = path.resolve()
                if writers[path] is None:
                    path.unlink(missing_ok=True)
                else:
                    temporary_file.replace(destination)
            if backup.exists():
                rollback.callback(backup.replace, path if writers[path] is None else destination)
            else:
                rollback.callback(destination.unlink, missing_ok=True)
        rollback.pop_all()


def check_writable(path: Path) -> None:
    """Create the parent directory of `path`, and raise `InputError` if `path` is not writable.

    Call it before a long computation whose result will be written to `path`.
    """
    with _translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with _create_staging_file(path):
            pass


@contextmanager
def _translate_write_errors(path: Path | str) -> Iterator[None]:
    """Convert an `OSError` or `InputError` in the block to an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path}: the file cannot be written: {error.strerror or error}"
        ) from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


@contextmanager
def _create_staging_file(path: Path | str) -> Iterator[Path]:
    """Yield an unused path with the name of `path`, on the same file system."""
    destination = Path(path).resolve()
    if destination.exists() and not destination.is_file():
        raise InputError("the path is a directory or a special file, so it cannot be replaced")
    with TemporaryDirectory(prefix=".", dir=destination.parent) as temporary_directory:
        yield Path(temporary_directory, destination.name)


def _finalize_file(file: Path, destination: Path | str) -> None:
    """Flush `file` to disk, and give it the permissions of `destination`, if that exists."""
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())
    if Path(destination).exists():
        shutil.copymode(destination, file)
