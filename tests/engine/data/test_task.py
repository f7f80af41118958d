from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.data import Dataset, IterableDataset, TensorDataset

from taskspace.data.task import align_columns, as_task
from taskspace.errors import InputError

X = [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]]
Y = [10, 2, 10]


class BufferReusingDataset(IterableDataset):
    def __iter__(self):
        buffer = torch.empty(2)
        for x, y in zip(X, Y, strict=True):
            yield buffer.copy_(torch.tensor(x)), y


@pytest.mark.parametrize(
    "data",
    [
        (X, Y),
        (np.array(X, ">f4", order="F"), np.array(Y, float)[:, None]),
        (np.array(X, object), np.array([np.int64(10), 2, 10.0], object)),
        (torch.tensor(X, dtype=torch.bfloat16, requires_grad=True), torch.tensor(Y)),
        ([torch.tensor(x, requires_grad=True) for x in X], list(torch.tensor(Y))),
        (torch.tensor(X).to_sparse(), Y),
        TensorDataset(torch.tensor(X), torch.tensor(Y)),
        BufferReusingDataset(),
    ],
)
def test_every_form_of_the_same_data_gives_the_same_task(data):
    task = as_task(data)
    assert (task.x.tolist(), task.y.tolist(), task.classes) == (X, [1, 0, 1], ("2", "10"))
    assert not task.x.requires_grad


@pytest.mark.parametrize("labels", [["é", "a", "é"], np.array(["é".encode(), b"a", "é".encode()])])
def test_labels_may_be_names(labels):
    task = as_task((X, labels))
    assert (task.y.tolist(), task.classes) == ([1, 0, 1], ("a", "é"))


def test_huge_labels_stay_distinct():
    assert as_task((X, [1e30, 2e30, 1e30])).y.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("x", "dtype"),
    [
        (np.uint8([1, 255]), torch.float32),
        (np.int64([1, 2]), torch.float32),
        (np.int32([1, 2**24 + 1]), torch.float64),
        (np.float64([1, 0.1]), torch.float64),
    ],
)
def test_no_precision_is_lost(x, dtype):
    task = as_task((x, [0, 1]))
    assert (task.x.dtype, task.x.tolist()) == (dtype, x[:, None].tolist())


def test_the_callers_array_is_not_shared():
    x = np.float32(X)
    as_task((x, Y)).x.zero_()
    assert x.tolist() == X


def test_held_out():
    flags = [False, False, True]
    assert as_task((X, Y), held_out=torch.tensor(flags)).held_out.tolist() == flags
    assert as_task(as_task((X, Y)), held_out=flags).held_out.tolist() == flags
    assert as_task((X, Y), held_out=[False] * 3).held_out is None
    with pytest.raises(InputError, match="class '2' has no training sample"):
        as_task((X, Y), held_out=[False, True, False])
    with pytest.raises(InputError, match="true or false"):
        as_task((X, Y), held_out=[0, 0, 1])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (np.eye(2), "not ndarray"),
        (Dataset(), "no length"),
        (TensorDataset(torch.eye(2)), "not tuple of 1"),
        (([], []), "no inputs"),
        (([[1], [2, 3]], [0, 1]), "one shape"),
        ((np.eye(2) * 1j, [0, 1]), "real numbers"),
        (([1, np.inf], [0, 1]), "sample 2 holds NaN"),
        ((np.ma.masked_equal([1, 2], 2), [0, 1]), "masked"),
        ((X, [0, 1]), r"3 samples, and labels of shape \(2,\)"),
        ((X, np.eye(3)), r"shape \(3, 3\)"),
        ((X, [0, 1, 0.5]), "sample 3 has the label 0.5"),
        ((X, ["a", np.nan, "b"]), "sample 2 has the label nan"),
        ((X, ["a", "", "b"]), "sample 2 has the label ''"),
        ((X, [0, 1, 1j]), "sample 3 has the label 1j"),
        ((X, [1, 1.0, "1"]), "every sample is of class '1'"),
    ],
)
def test_bad_data_is_refused_with_its_cause(data, cause):
    with pytest.raises(InputError, match=f"^mine: .*{cause}"):
        as_task(data, "mine")


def make_table(name, columns):
    return replace(as_task((np.arange(6).reshape(2, 3), [0, 1]), name), columns=columns)


def test_columns_are_aligned_by_name():
    target = align_columns(make_table("t", ("C", "a", "b")), make_table("s", ("a", "b", "c")))
    assert (target.name, target.columns) == ("t", ("a", "b", "c"))
    assert target.x.tolist() == [[1, 2, 0], [4, 5, 3]]


def test_columns_are_matched_by_position_if_one_side_has_no_names():
    target = make_table("t", ("c", "a", "b"))
    assert align_columns(target, make_table("s", None)) is target


def test_tasks_that_cannot_be_compared_are_both_named():
    source = make_table("s", ("a", "b", "c"))
    with pytest.raises(InputError, match="t has the column 'd' and s has not"):
        align_columns(make_table("t", ("a", "b", "d")), source)
    with pytest.raises(InputError, match=r"s has the column 'c' and t has not.*3 in s and 2 in t"):
        align_columns(replace(as_task((X, Y), "t"), columns=("a", "b")), source)
    with pytest.raises(InputError, match="3 in s and 1 × 1 × 3 in t"):
        align_columns(as_task((np.ones((2, 1, 1, 3)), [0, 1]), "t"), source)
