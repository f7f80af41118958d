"""A failed write leaves every file with its old content."""

from pathlib import Path

import pytest

from taskspace.atomic_write import write_atomically, write_together
from taskspace.errors import InputError
from tests.engine.disk_errors import raise_disk_full

OLD_FILES = {"replaced": "old", "removed": "old", "last": "old"}


def read_files(directory):
    return {file.name: file.read_text() for file in directory.iterdir()}


def write_new_content(file):
    file.write_text("new")


@pytest.fixture
def writers(tmp_path):
    for name, content in OLD_FILES.items():
        (tmp_path / name).write_text(content)
    names = "replaced", "removed", "created", "last"
    return {tmp_path / name: None if name == "removed" else write_new_content for name in names}


def test_all_files_are_replaced(tmp_path, writers):
    write_together(writers)
    assert read_files(tmp_path) == dict.fromkeys(["replaced", "created", "last"], "new")


def test_a_failed_writer_changes_nothing(tmp_path, writers):
    with pytest.raises(InputError, match="last: the file cannot be written: No space"):
        write_together(writers | {tmp_path / "last": raise_disk_full})
    assert read_files(tmp_path) == OLD_FILES


@pytest.mark.parametrize(
    ("error", "expected"), [(PermissionError, InputError), (KeyboardInterrupt, KeyboardInterrupt)]
)
def test_a_failed_rename_rolls_back(tmp_path, writers, monkeypatch, error, expected):
    original_replace = Path.replace

    def rename_unless_last(file, target):
        if target.name == "last":
            raise error
        return original_replace(file, target)

    monkeypatch.setattr(Path, "replace", rename_unless_last)
    with pytest.raises(expected):
        write_together(writers)
    assert read_files(tmp_path) == OLD_FILES


def test_a_directory_is_never_replaced(tmp_path, writers):
    (tmp_path / "created").mkdir()
    with pytest.raises(InputError, match=r"created: .*directory"):
        write_together(writers)
    assert (tmp_path / "replaced").read_text() == "old"


@pytest.mark.usefixtures("writers")
def test_a_failed_block_keeps_the_old_file(tmp_path):
    with pytest.raises(InputError, match="last: "), write_atomically(tmp_path / "last") as file:
        raise_disk_full(write_new_content(file))
    assert read_files(tmp_path) == OLD_FILES


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (path := tmp_path / "private.csv").touch(mode=0o600)
    write_together({path: lambda file: file.write_text("new")})
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
