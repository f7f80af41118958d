"""Files of parameters, with a row for each task."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file

from taskspace.data import limits, text
from taskspace.data.parameter_rows import read_parameter_rows
from taskspace.errors import InputError

VALUES = [[0.5, -1.25, 3.0], [1.5, 0.0625, -2.0], [-0.75, 4.5, 0.25]]
A, B, C = (",".join(map(str, row)) for row in VALUES)
HEADERLESS = f"{A}\n{B}\n{C}\n"
NAMED = f"task,a,b,c\nsine 1,{A}\nsine 2,{B}\nsine 3,{C}\n"


def format_with_savetxt(values=VALUES, **options):
    stream = io.StringIO()
    np.savetxt(stream, values, **options)
    return stream.getvalue()


def write_text_file(directory, text):
    (directory / "rows.csv").write_bytes(text.encode())
    return directory / "rows.csv"


def write_npy_file(directory, array):
    np.save(directory / "rows.npy", array)
    return directory / "rows.npy"


def get_error_message(path):
    with pytest.raises(InputError) as error:
        read_parameter_rows(path)
    assert str(error.value).startswith(f"{path}: ")
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        (HEADERLESS, 0),
        (format_with_savetxt(), 0),
        (format_with_savetxt(fmt="%10.4f"), 0),
        (format_with_savetxt(delimiter=", "), 0),
        (format_with_savetxt(header="a b c"), 1),
        (format_with_savetxt(header="0 1 2"), 1),
        (format_with_savetxt(header="3 tasks at lr 0.01\na b c", footer="1.5 2.5 3.5"), 3),
        (format_with_savetxt(np.c_[range(3), VALUES]), 1),
        (f"0,1,2\n{HEADERLESS}", 1),
        (f",0,1,2\n0,{A}\n1,{B}\n2,{C}\n", 2),
        (f",0,1,2\n7,{A}\n2,{B}\n40,{C}\n", 2),
        (f",Unnamed: 0,0,1,2\n0,0,{A}\n1,1,{B}\n2,2,{C}\n", 3),
        (f"0,1,2,task\n{A},x\n{B},y\n{C},z\n", 2),
        (f"0,{A}\n1,{B}\n2,{C}\n", 1),
        (f"trial,a,b,c\n1,{A}\n2,{B}\n3,{C}\n", 2),
        (f"task_id,a,b,c\n17,{A}\n4,{B}\n230,{C}\n", 2),
        (f"x,{A}\ny,{B}\nz,{C}\n", 1),
        (f'"","V1","V2","V3"\n"1",{A}\n"2",{B}\n"3",{C}\n', 2),
        (f'"V1","V2","V3"\n"1",{A}\n"2",{B}\n"3",{C}\n'.replace(",", " "), 2),
        (NAMED.replace(",", "\t"), 2),
        (NAMED.replace(",", ";").replace(".", ","), 2),
        (HEADERLESS.replace(",", " ").replace(".", ","), 0),
        ("\ufeff" + NAMED.replace("\n", ",,\r\n,,,,,\r\n\r\n"), 2),
        (f"Adapted weights, run 3\n\n{NAMED}Source: our own runs\n", 4),
        (f"Adapted weights\n{HEADERLESS}", 1),
        (f"pool,a,b,c,notes\navg,{A},\nmax,{B},5 runs in total\navg,{C},\n", 3),
        (f"0,1,2\n{A}\n0,1,2\n{B}\n{C}\n", 2),
        (f",,,\n,{A}\n,{B}\n,{C}\n", 0),
    ],
)
def test_each_way_to_write_a_table_gives_its_values(tmp_path, text, notes):
    rows = read_parameter_rows(write_text_file(tmp_path, text))
    assert rows.values.tolist() == VALUES
    assert len(rows.notes) == notes


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("5,1,2\n3,9,4\n", [[5, 1, 2], [3, 9, 4]]),
        ("a,b\n1,2\n2,7\n", [[1, 2], [2, 7]]),
        (",0,1\n0,5,2\n1,3,7\n", [[5, 2], [3, 7]]),
        ("0.5,100\n0.5,200\n0.5,400\n0.5,700", [[0.5, 100], [0.5, 200], [0.5, 400], [0.5, 700]]),
        ("0,0\n0,0.5\n", [[0, 0], [0, 0.5]]),
        ("1.0,2.0,3.0\n0.5,0.25,1.5\n", [[1, 2, 3], [0.5, 0.25, 1.5]]),
    ],
)
def test_integer_values_are_kept(tmp_path, text, values):
    assert read_parameter_rows(write_text_file(tmp_path, text)).values.tolist() == values


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no data rows"),
        ("0.5\n1.5\n", "fewer than two values"),
        (f"{A}\n1.5,2.5\n", "line 2, column 3: the cell is empty"),
        (f"1.5,2.5\n{A}\n", "line 1, column 3: the cell is empty"),
        ("a,b\n0,5,1,25\n", "line 2, column 3 has no name"),
        (f"{A}\n1.5,,2.5\n", "line 2, column 2: the cell is empty"),
        (f"1.5,,2.5\n{A}\n", "line 1, column 2: the cell is empty"),
        (f"1.5,2.5,\n{A}\n", "line 1, column 3: the cell is empty"),
        (f"{A}\n1.5,nan,2.5\n", "line 2, column 2: 'nan'"),
        (f"{A}\n1.5,1e999,2.5\n", "is not a plain number"),
        (f"oops,1.5,2.5\n{HEADERLESS}", "line 1, column 1: 'oops'"),
        (f"0.5,oops,oops\n{HEADERLESS}", "line 1, column 2: 'oops'"),
        ("[0.5,1.5,2.5,3.5]\n[1.5,2.5,3.5,0.5]\n", "line 1, column 1: '[0.5'"),
        (f"task,a,b,c\nx,,,\ny,{A}\n", "line 2, column 'a': the cell is empty"),
        (f"{NAMED}sine 4,,,\n", "line 5, column 'a': the cell is empty"),
        (f"{NAMED}Mean,{A}\n", "looks like a summary"),
        (f"{NAMED}Total:,{A}\n", "looks like a summary"),
        (f"{HEADERLESS}1.25,3.31,1.25\n", "line 4 is the sum"),
        (f'x,{A}\n"y,{B}\nz",{C}\n', "unclosed quote"),
        (f'{A},ok\n{B},"\n{C},"\n'.replace(",", ";"), "unclosed quote"),
        (f'{A},ok\n{B},"odd\n{C},ok\n'.replace(",", ";"), "unclosed quote"),
        (f"{A}\nNote: a second run\n{B}\n", "line 2, column 1: 'Note: a second run'"),
        (f"17,{A}\n4,{B}\n230,{C}\n", "may hold ids or a parameter"),
        ("0,5,2\n1,3,7\n2,8,1\n", "may hold ids or a parameter"),
        ("0,1,2\n5,3,7\n", "may number the columns or be data"),
        (f"4,8,12\n{HEADERLESS}", "may number the columns or be data"),
        ("1,234;2,500\n3,125;4,750\n", "decimals or thousands"),
        ("0,5;1,5\n0.5;1.5\n", "decimal points or decimal commas"),
        ("0.5,1.5\n" * 10_001, "more than 10,000 rows"),
    ],
    ids=lambda value: value[:30],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, text, cause):
    assert cause in get_error_message(write_text_file(tmp_path, text))


@pytest.mark.parametrize("names", [None, ["run", "episode"], ["site", "visit"]])
@pytest.mark.parametrize("prefix", [None, "w"])
@pytest.mark.parametrize("header", [True, False])
def test_a_multi_index_is_not_a_parameter(tmp_path, names, prefix, header):
    values = np.random.default_rng(0).normal(size=(12, 4))
    frame = pd.DataFrame(values, pd.MultiIndex.from_product([range(3), range(4)], names=names))
    text = (frame.add_prefix(prefix) if prefix else frame).to_csv(header=header)
    assert np.array_equal(read_parameter_rows(write_text_file(tmp_path, text)).values, values)


@pytest.mark.parametrize("quote", ['"', ""])
@pytest.mark.parametrize("names", [["17", "3", "9"], ["4", "4.1", "2"]])
def test_shuffled_or_repeated_r_row_names_are_not_a_parameter(tmp_path, quote, names):
    rows = (f"{quote}{name}{quote},{row}" for name, row in zip(names, (A, B, C), strict=True))
    text = "\n".join(["V1,V2,V3", *rows]).replace(",", " ")
    assert read_parameter_rows(write_text_file(tmp_path, text)).values.tolist() == VALUES


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_safetensors_are_read(tmp_path, dtype):
    save_file({"weights": torch.tensor(VALUES, dtype=dtype)}, tmp_path / "w.safetensors")
    assert read_parameter_rows(tmp_path / "w.safetensors").values.tolist() == VALUES


def test_unusable_safetensors_are_refused(tmp_path):
    save_file({"a": torch.eye(2), "b": torch.eye(2)}, path := tmp_path / "w.safetensors")
    assert "2 tensors" in get_error_message(path)
    path.write_bytes(path.read_bytes()[:-3])
    assert "not a valid" in get_error_message(path)


def test_text_is_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_CHUNK_CELLS", 1)
    values = np.random.default_rng(0).normal(size=(3000, 100))
    path = write_text_file(tmp_path, format_with_savetxt(values, delimiter=","))
    tracemalloc.start()
    rows = read_parameter_rows(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(rows.values, values)
    assert peak < 2 * values.nbytes < path.stat().st_size


@pytest.mark.parametrize(
    ("given", "read"), [("f2", "f4"), ("f4", "f4"), (">f4", "f4"), ("f8", "f8"), ("i8", "f8")]
)
def test_npy_keeps_its_precision(tmp_path, given, read):
    array = np.arange(6).reshape(2, 3).astype(given)
    values, notes = read_parameter_rows(write_npy_file(tmp_path, array))
    assert (values.tolist(), values.dtype, notes) == (array.tolist(), read, [])
    assert values.flags.writeable == (given != read)


@pytest.mark.parametrize("order", "CF")
def test_npy_is_flattened_behind_its_first_axis(tmp_path, order):
    array = np.arange(24.0).reshape(2, 3, 4).copy(order)
    values, notes = read_parameter_rows(write_npy_file(tmp_path, array))
    assert values.tolist() == array.reshape(2, 12).tolist()
    assert "(2, 3, 4)" in notes[0]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.ones(3), "shape is (3,)"),
        (np.ones((0, 3)), "shape is (0, 3)"),
        (np.ones((2, 2), complex), "not real numbers"),
        (np.full((2, 2), "a"), "not real numbers"),
        (np.zeros((2, 2), [("a", "f4")]), "not real numbers"),
        (np.full((2, 2), None), "plain numbers"),
        (np.array([[1, 2, 3], [4, 5, np.nan]]), "row 2, column 3 (counting from 1) is nan"),
        (np.array([[1, -np.inf], [4, 5]]), "row 1, column 2 (counting from 1) is -inf"),
        (np.ones((10_001, 1)), "more than 10,000 rows"),
    ],
)
def test_other_arrays_are_refused(tmp_path, array, cause):
    assert cause in get_error_message(write_npy_file(tmp_path, array))


def test_a_truncated_npy_is_refused(tmp_path):
    path = write_npy_file(tmp_path, np.ones((9, 9)))
    path.write_bytes(path.read_bytes()[:-8])
    assert "not a valid .npy" in get_error_message(path)


def test_the_limit_on_values_holds_for_both_formats(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 8)
    assert "more than 8 values" in get_error_message(write_npy_file(tmp_path, VALUES))
    assert "more than 8 values" in get_error_message(write_text_file(tmp_path, HEADERLESS))


def test_a_file_too_large_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr("taskspace.data.parameter_rows.MAX_FILE_BYTES", 8)
    assert "larger than" in get_error_message(write_text_file(tmp_path, HEADERLESS))


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("a.npz", "numpy.save"), ("a.PT", "numpy.save"), ("a.xlsx", "CSV"), ("a.csv", "UTF-8")],
)
def test_other_formats_get_a_remedy(tmp_path, name, remedy):
    (tmp_path / name).write_bytes(b"\x80\xff")
    assert remedy in get_error_message(tmp_path / name)


def test_a_missing_file_and_a_directory_are_refused(tmp_path):
    assert "No such file" in get_error_message(tmp_path / "absent.npy")
    assert "directory" in get_error_message(tmp_path)


@pytest.mark.parametrize(
    "index",
    [
        {"X": [*range(1, 7)] * 2},
        {"fold": np.repeat(range(3), 4), "rep": [7, 5, 9, 2] * 3},
        {"family": np.repeat([40, 17, 23], 4), "person": [f"p{k}" for k in range(12)]},
        {"": range(12), "site": np.repeat(range(3), 4), "visit": [*range(4)] * 3},
    ],
)
def test_an_index_that_repeats_is_not_a_parameter(tmp_path, index):
    values = np.random.default_rng(0).normal(size=(12, 4))
    frame = pd.concat([pd.DataFrame(index), pd.DataFrame(values).add_prefix("w")], axis=1)
    assert np.array_equal(
        read_parameter_rows(write_text_file(tmp_path, frame.to_csv(index=False))).values, values
    )


def test_a_header_of_two_levels_is_not_a_row(tmp_path):
    values = np.random.default_rng(0).normal(size=(12, 6))
    frame = pd.DataFrame(values, columns=pd.MultiIndex.from_product([["l1", "l2"], range(3)]))
    assert np.array_equal(
        read_parameter_rows(write_text_file(tmp_path, frame.to_csv())).values, values
    )


@pytest.mark.parametrize("cell", ["[0.5 1.5]", "[-0.5, 1.5]", "tensor(0.5, grad_fn=<Sum>)"])
def test_a_column_of_printed_arrays_is_refused(tmp_path, cell):
    path = write_text_file(tmp_path, pd.DataFrame(VALUES).assign(weights=cell).to_csv())
    assert "column 'weights'" in get_error_message(path)


def test_an_empty_corner_cell_identifies_a_header_above_integers(tmp_path):
    path = write_text_file(tmp_path, ",0,1,2\nx,5,3,7\ny,4,9,2\n")
    assert read_parameter_rows(path).values.tolist() == [[5, 3, 7], [4, 9, 2]]


@pytest.mark.parametrize("separator", ",\t ")
@pytest.mark.parametrize("has_labels", [False, True])
def test_wide_numeric_rows_bypass_pandas(tmp_path, monkeypatch, separator, has_labels):
    values = np.random.default_rng(0).normal(size=(4, text._MAX_PANDAS_WIDTH + 1))
    table = pd.DataFrame(values).to_csv(sep=separator, header=has_labels, index=False)
    monkeypatch.delattr(pd, "read_csv")
    assert np.array_equal(read_parameter_rows(write_text_file(tmp_path, table)).values, values)


def test_wide_rows_with_text_fall_back_to_pandas(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_MAX_PANDAS_WIDTH", 1)
    assert read_parameter_rows(write_text_file(tmp_path, NAMED)).values.tolist() == VALUES
    path = write_text_file(tmp_path, f"{A}\n1.5,inf,2.5\n")
    assert "line 2, column 2: 'inf'" in get_error_message(path)
