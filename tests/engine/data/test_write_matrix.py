import csv
import re

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from taskspace.data.matrices import read_matrix, write_matrix
from taskspace.errors import InputError

EDGE_CASE_NAMES = [
    "0",
    "1",
    "2",
    "0.5",
    "1,5",
    "1e3",
    "nan",
    "none",
    "source",
    "# a",
    "digits:1,3",
    "é ü",
]
NAMES = st.sampled_from(EDGE_CASE_NAMES) | st.text("01a.,;:\"' -#", min_size=1, max_size=5).filter(
    lambda name: name == " ".join(name.split()) and not re.search(r'(^|;[ "]*)-', name)
)
NUMBERS = st.sampled_from([0.0, 1.0, 1.234]) | st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(NAMES, min_size=2, max_size=4, unique=True), st.lists(NUMBERS, min_size=1))
@example(["0", "1", "2"], [0.0, 1.0, 2.0])
@example(["a", "1", "nan"], [1.234])
@example(["0", "0 # 0"], [0.0])
def test_what_is_written_is_read_back(tmp_path, labels, numbers):
    values = np.resize(numbers, (len(labels), len(labels)))
    write_matrix(tmp_path / "m.csv", labels, values)
    matrix = read_matrix(tmp_path / "m.csv", asymmetric=True)
    assert (matrix.labels, matrix.values.tolist()) == (tuple(labels), values.tolist())


def test_formulas_stay_text_and_still_align(tmp_path):
    labels, values = ["=1+1", "+a", "-1", " @b"], np.arange(16).reshape(4, 4)
    write_matrix(tmp_path / "x.csv", labels, values)
    write_matrix(tmp_path / "y.csv", labels[::-1], values[::-1, ::-1])
    top, *rows = csv.reader((tmp_path / "x.csv").read_text("utf-8").splitlines())
    assert top[1:] == [row[0] for row in rows] == ["'=1+1", "'+a", "'-1", "'@b"]
    order = read_matrix(tmp_path / "x.csv").labels
    assert read_matrix(tmp_path / "y.csv").ordered_as(order).tolist() == values.tolist()


@pytest.mark.parametrize("separator", ",;\t")
def test_no_cell_is_a_formula_whatever_separator_a_spreadsheet_expects(tmp_path, separator):
    write_matrix(tmp_path / "m.csv", ["b;=1+1;", "c\t@d", "e,=f", "g\n+h"], np.eye(4))
    with (tmp_path / "m.csv").open(newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


@pytest.mark.parametrize(
    ("file", "labels", "values", "cause"),
    [
        ("m.csv", ["a", "A"], np.eye(2), "repeated"),
        ("m.csv", ["a", " "], np.eye(2), "a name for each"),
        ("m.csv", ["a", "b"], np.eye(3), r"shape \(3, 3\)"),
        ("m.csv", ["a", "b"], [[0, np.inf], [1, 0]], "from 'a' to 'b' is inf"),
    ],
)
def test_what_could_not_be_read_back_is_refused(tmp_path, file, labels, values, cause):
    with pytest.raises(InputError, match=cause):
        write_matrix(tmp_path / file, labels, values)
    assert not any(tmp_path.iterdir())
