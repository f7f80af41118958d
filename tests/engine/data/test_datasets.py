import gzip
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from taskspace.data import official_formats
from taskspace.data.loading import load_task
from taskspace.errors import InputError, MissingData
from tests.engine.synthetic_datasets import (
    CIFAR10,
    FILES,
    encode_cifar_record,
    encode_idx,
    install_dataset,
)

IMAGES, LABELS = "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TASKSPACE_DATA", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "data"


def test_digits_are_scikit_learns():
    task, (x, y) = load_task(" Digits: 1,3, 5-7"), load_digits(return_X_y=True)
    is_selected = np.isin(y, [1, 3, 5, 6, 7])
    assert (task.name, task.held_out, task.x.dtype) == (" Digits: 1,3, 5-7", None, torch.float32)
    assert np.array_equal(task.x, x[is_selected].reshape(-1, 1, 8, 8) / 16)
    assert [int(task.classes[k]) for k in task.y] == y[is_selected].tolist()


def test_cifar_pixels_labels_and_split(data_directory):
    install_dataset(data_directory, "cifar10")
    task = load_task("cifar10")
    labels = [0, 5, 1, 6, 2, 7, 3, 8, 4, 9, *range(10)]
    expected = torch.zeros(20, 3, 32, 32)
    expected[:, 1, 2, 5], expected[:, 2, 31, 31] = torch.tensor(labels) / 255, 1
    assert torch.equal(task.x, expected)
    assert [task.classes[k] for k in task.y] == [CIFAR10[k] for k in labels]
    assert task.held_out.tolist() == [False] * 10 + [True] * 10


@pytest.mark.parametrize("unpacked", [False, True])
def test_idx_pixels_labels_and_split(data_directory, unpacked):
    directory = install_dataset(data_directory, "fashion-mnist")
    for file in list(directory.iterdir()) if unpacked else ():
        file.with_suffix("").write_bytes(gzip.decompress(file.read_bytes()))
        file.unlink()
    task = load_task("Fashion_MNIST:t-shirt,Ankle-Boot")
    expected = torch.zeros(6, 1, 28, 28)
    expected[1::2, 0, 2, 5] = 9 / 255
    assert torch.equal(task.x, expected)
    assert [task.classes[k] for k in task.y] == ["t-shirt/top", "ankle boot"] * 3
    assert task.held_out.tolist() == [False] * 4 + [True] * 2


@pytest.mark.parametrize(
    ("reference", "numbers"),
    [
        ("cifar10:animals", [2, 3, 4, 5, 6, 7]),
        ("CIFAR-10:Vehicles", [0, 1, 8, 9]),
        ("cifar10:dog,0-1,1,CAT", [0, 1, 3, 5]),
        ("cifar100:carnivores", [0, 20, 40, 60, 80]),
        ("cifar100:Large Carnivores", [0, 20, 40, 60, 80]),
        ("cifar100:vehicles-1,fine 07,99", [1, 7, 21, 41, 61, 81, 99]),
    ],
)
def test_choices_of_classes(data_directory, reference, numbers):
    install_dataset(data_directory, "cifar10")
    install_dataset(data_directory, "cifar100")
    task = load_task(reference)
    assert (task.x[:, 1, 2, 5] * 255).round().unique().tolist() == numbers
    assert len(task.classes) == len(numbers)


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("digit:0-4", "did you mean digits"),
        ("tasks.csv", "no such file.*digits, mnist, fashion-mnist, cifar10, cifar100"),
        ("", "no such file"),
        ("digits:", "no class ''; choose from 0-9$"),
        ("digits:3", "two or more"),
        ("digits:5-10", "within 0-9"),
        ("digits:4-0", "ascending"),
        ("cifar10:plants", "choose from 0-9, animals, vehicles, airplane"),
        ("cifar10:dogs,cat", "did you mean dog"),
    ],
)
def test_a_wrong_name_gets_one_line(data_directory, reference, cause):
    install_dataset(data_directory, "cifar10")
    with pytest.raises(InputError, match=f"^{reference}: .*{cause}"):
        load_task(reference)


@pytest.mark.parametrize(
    ("name", "file", "content", "cause"),
    [
        ("cifar10", "data_batch_3.bin", b"", "is empty"),
        ("cifar10", "test_batch.bin", encode_cifar_record(1)[:-1], "truncated"),
        ("cifar10", "test_batch.bin", encode_cifar_record(10), "label 10"),
        ("cifar10", "batches.meta.txt", b"cat\ndog", "10 different names"),
        ("cifar100", "train.bin", encode_cifar_record(1), "records of 3,074 bytes"),
        ("cifar100", "train.bin", encode_cifar_record(20, 1), "label 20"),
        ("mnist", IMAGES, FILES["mnist"][IMAGES][:-9], "truncated"),
        ("mnist", IMAGES, b"<html>", "not a gzip file"),
        ("mnist", IMAGES, FILES["mnist"][LABELS], "not an IDX file"),
        ("mnist", IMAGES, gzip.compress(b"\0\0\x08\x03\0"), "not an IDX file"),
        ("mnist", LABELS, gzip.compress(encode_idx(np.zeros(20, np.uint8))[:-1]), "truncated"),
        (
            "mnist",
            LABELS,
            gzip.compress(encode_idx(np.zeros(19, np.uint8))),
            "19 labels for 20 images",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_named(data_directory, name, file, content, cause):
    (install_dataset(data_directory, name) / file).write_bytes(content)
    with pytest.raises(InputError, match=f"{file} .*{cause}.*taskspace download {name}"):
        load_task(name)


def test_a_file_that_expands_past_the_limit_is_refused(data_directory, monkeypatch):
    install_dataset(data_directory, "mnist")
    monkeypatch.setattr(official_formats, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(InputError, match="is larger than"):
        load_task("mnist")


def test_a_chosen_class_must_be_in_the_files(data_directory):
    (install_dataset(data_directory, "cifar100") / "train.bin").write_bytes(
        encode_cifar_record(0, 0) + encode_cifar_record(1, 1)
    )
    with pytest.raises(InputError, match="no sample of class 'fine_50'"):
        load_task("cifar100:0,1,50")


def test_a_directory_is_not_mistaken_for_the_data_set_of_its_name():
    Path("digits/seven").mkdir(parents=True)
    with pytest.raises(InputError, match="both a directory and a data set"):
        load_task("digits")
    for reference in "./digits", Path("digits"):
        with pytest.raises(InputError, match="no subdirectory holds images"):
            load_task(reference)
    assert len(load_task("digits:0-9").x) == 1797


def test_an_absent_data_set_names_its_download_command():
    with pytest.raises(MissingData, match=r"^mnist is not in .*`taskspace download mnist`"):
        load_task("mnist")
