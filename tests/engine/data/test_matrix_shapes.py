"""Triangles, PHYLIP and lists of pairs give the matrix that the full square does."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from taskspace.data.matrices import read_matrix
from taskspace.errors import InputError

NAMES = ["oak", "elm", "ash", "yew", "fir", "box"]
for_each_size = pytest.mark.parametrize("size", [3, 4, 6])


def make_matrix(size, *, symmetric=True):
    values = np.random.default_rng(size).integers(1, 99, (size, size)) / 16
    np.fill_diagonal(values, 0)
    return values + values.T if symmetric else values


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "m.txt").write_text(text)
        return read_matrix(tmp_path / "m.txt")

    return read_text


def assert_matrix(matrix, labels, values):
    assert matrix.labels == (tuple(labels) if labels else None)
    np.testing.assert_array_equal(np.nan_to_num(matrix.values), values)


@for_each_size
@pytest.mark.parametrize("padding", ["0", "", "NA"])
@pytest.mark.parametrize("names", ["both", "top", "side", "none", "numbers"])
def test_a_padded_triangle_is_mirrored(read, size, padding, names):
    values = make_matrix(size)
    labels = list(map(str, range(size))) if names == "numbers" else NAMES[:size]
    options = {"header": names not in ("side", "none"), "index": names not in ("top", "none")}
    for offset, is_upper, separator in product([0, -1], [False, True], ",;\t"):
        mask = np.tri(size, k=offset, dtype=bool)
        cells = np.where(mask.T if is_upper else mask, values.astype(str), padding)
        matrix = read(pd.DataFrame(cells, labels, labels).to_csv(sep=separator, **options))
        assert_matrix(matrix, names != "none" and labels, values)


@for_each_size
@pytest.mark.parametrize("shape", ["lower", "lower+diagonal", "upper", "upper+diagonal", "square"])
@pytest.mark.parametrize("form", ["phylip", "wrapped", "numbered", "side", "both", "none"])
def test_ragged_rows_are_read(read, size, shape, form):
    values, extra = make_matrix(size), "diagonal" in shape
    labels = [str(k + 1) for k in range(size)] if form == "numbered" else NAMES[:size]
    lines = {"side": [], "none": [], "both": [" ".join(labels)]}.get(form, [f"   {size}"])
    for k, name in enumerate(labels):
        row = {"l": values[k, : k + extra], "u": values[k, k + 1 - extra :], "s": values[k]}[
            shape[0]
        ]
        cells = [f"{v}\n" if form == "wrapped" and j == 1 else str(v) for j, v in enumerate(row)]
        lines.append(f"{'' if form == 'none' else name:10}{' '.join(cells)}")
    assert_matrix(read("\n".join(lines)), form != "none" and labels, values)


def test_a_triangle_with_its_columns_in_another_order(read):
    values = make_matrix(4)
    frame = pd.DataFrame(np.where(np.tri(4), values, np.nan), NAMES[:4], NAMES[:4])
    assert_matrix(read(frame.iloc[:, ::-1].to_csv()), NAMES[:4], values)


def test_phylip_names_may_have_spaces(read):
    matrix = read("3\nRed oak   \nWych elm  0.5\nAsh       1.5 2.5")
    assert_matrix(
        matrix, ["Red oak", "Wych elm", "Ash"], [[0, 0.5, 1.5], [0.5, 0, 2.5], [1.5, 2.5, 0]]
    )


@for_each_size
def test_a_printed_r_dist_object_is_read(read, size):
    values = make_matrix(size)
    rows = (f"{NAMES[k]} {' '.join(map(str, values[k, :k]))}" for k in range(1, size))
    assert_matrix(read("\n".join([" ".join(NAMES[: size - 1]), *rows])), NAMES[:size], values)


@for_each_size
@pytest.mark.parametrize("part", ["all", "off-diagonal", "lower", "upper"])
@pytest.mark.parametrize("is_numbered", [False, True])
def test_a_list_of_pairs_is_read(read, size, part, is_numbered):
    values = make_matrix(size, symmetric=part in ("lower", "upper"))
    labels = [str(k + 1) for k in range(size)] if is_numbered else NAMES[:size]
    is_listed = {"off-diagonal": np.not_equal, "lower": np.greater, "upper": np.less}.get(part)
    pairs = [p for p in np.ndindex(size, size) if is_listed is None or is_listed(*p)]
    rows = [(labels[i], labels[j], values[i, j]) for i, j in pairs]
    frame = pd.DataFrame(rows, columns=["from", "to", "distance"])
    for header, index in (False, False), (True, False), (True, not is_numbered):
        assert_matrix(read(frame.to_csv(header=header, index=index)), labels, values)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,1\na,c,2\nb,c,3\na,d,4\nb,d,5", "row 'c', column 'd': the cell is empty"),
        ("a,b,1\na,c,2\nb,c,3\na,b,4", "line 4 gives its pair a second value"),
        ("a,b,1\na,c,2\nb,c,3\nb,a,4", "row 'c', column 'a': the cell is empty"),
        ("a,b,1,7\na,c,2,8\nb,c,3,9", "the header source, target, value"),
        ("1,a,b\n2,a,c\n3,b,c", "the header source, target, value"),
        ("a,b,1\na,c,2,5\nb,c,3\na,d,4\nb,d,5\nc,d,6", "'2 5' is not a plain number"),
        (",a,b,c,d\na,0,,,\nb,oops,0,,\nc,6,2,0,\nd,3,4,5,0", "row 'b', column 'a': 'oops'"),
        ("a\nb,oops\nc,6,2\nd,3,4,5", "2 rows of 3 entries"),
        ("0\noops,0\n6,2,0\n3,4,5,0", "row 2, column 1: 'oops'"),
        ("1.01\n0.1,0.98\n0.2,0.3,1.04\n0.1,0.4,0.2,0.97", "may or may not end on the diagonal"),
        ("0,1,1\n0.2,0,1\n0.3,0.4,0", "one triangle holds only 1.0.*--asymmetric"),
        ("a,b,1\na,c,2\nb,c,3\nb,a,oops", "'oops'"),
        (",a,b,c,d\na,0,,,\nb,1,0,,\nc,6,2,0,\nd,,4,5,0", "row 'a', column 'd'"),
    ],
)
def test_an_incomplete_matrix_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("padding", [0, np.nan])
def test_a_triangle_in_an_npy_is_mirrored(tmp_path, padding):
    values = make_matrix(5)
    np.save(tmp_path / "m.npy", np.where(np.tri(5, dtype=bool), values, padding))
    assert_matrix(read_matrix(tmp_path / "m.npy"), None, values)


def test_an_asymmetric_matrix_with_zeros_is_unchanged(read):
    values = np.tril(make_matrix(4))
    values[0, 3] = 0.25
    matrix = read(pd.DataFrame(values).to_csv(header=False, index=False))
    assert (matrix.values.tolist(), matrix.is_mirrored) == (values.tolist(), False)


def test_names_that_r_rewrote_and_a_repeated_header(read):
    header = '"","X1.a","b.c","X_d"\n'
    matrix = read(f'{header}"1-a",0,1,2\n"b c",3,0,4\n{header}"_d",5,6,0')
    assert_matrix(matrix, ["1-a", "b c", "_d"], [[0, 1, 2], [3, 0, 4], [5, 6, 0]])
    assert matrix.ordered_as(("X_d", "b.c", "X1.a"))[0].tolist() == [0, 6, 5]


@pytest.mark.parametrize(("padding", "offset"), [(0, 0), (np.nan, 0), (np.nan, 1)])
def test_a_pivot_table_of_one_direction_is_mirrored(read, padding, offset):
    values = make_matrix(6)
    pairs = zip(*np.triu_indices(6, offset), strict=True)
    frame = pd.DataFrame([(NAMES[i], NAMES[j], values[i, j]) for i, j in pairs])
    pivot = frame.pivot_table(index=0, columns=1, values=2, fill_value=padding)
    matrix = read(pivot.rename_axis("task").to_csv())
    np.testing.assert_array_equal(np.nan_to_num(matrix.ordered_as(tuple(NAMES))), values)


def test_numbered_pairs_as_numpy_and_pandas_write_them(read):
    values = make_matrix(4, symmetric=False)
    frame = pd.DataFrame([(i, j, values[i, j]) for i, j in np.ndindex(4, 4)], columns=[*"ijd"])
    as_floats = frame.astype(float).to_csv(header=False, index=False, float_format="%.18e")
    for text in frame.to_csv(), as_floats:
        assert_matrix(read(text), list("0123"), values)


@pytest.mark.parametrize(
    "columns",
    [
        ["target", "source", "d"],
        ["seed", "Source", "Target", "method", "Value", "spread"],
        ["distance", "to", "from", "method"],
    ],
)
def test_a_header_selects_the_columns_of_a_pair_list(read, columns):
    values = make_matrix(4, symmetric=False)
    i, j = np.indices((4, 4)).reshape(2, -1)
    sources, targets = np.take(NAMES, i), np.take(NAMES, j)
    data = {"source": sources, "from": sources, "target": targets, "to": targets}
    data |= {"seed": 7, "method": "coupled", "spread": 0.5}
    frame = pd.DataFrame({name: data.get(name.lower(), values[i, j]) for name in columns})
    assert_matrix(read(frame.to_csv(index=False)), NAMES[:4], values)


@pytest.mark.parametrize("corner", ["", "source"])
def test_tasks_named_like_the_columns_of_a_pair_list_form_a_square(read, corner):
    names, values = ["source", "target", "value"], make_matrix(3, symmetric=False)
    text = pd.DataFrame(values, names, names).to_csv(index_label=corner)
    assert_matrix(read(text), names, values)


@pytest.mark.parametrize("labels", [NAMES[:4], list("0123")])
def test_phylip_may_have_a_title_and_a_footnote(read, labels):
    values = make_matrix(4)
    rows = (" ".join([name, *map(str, values[k, : k + 1])]) for k, name in enumerate(labels))
    assert_matrix(read("\n".join(["Figure 2", "4", *rows, "Source: our lab"])), labels, values)


def test_a_title_does_not_make_the_diagonal_of_a_triangle_into_distances(read):
    matrix = read("Results of our run\n0\n1.5 0\n2.5 3.5 0")
    assert_matrix(matrix, None, [[0, 1.5, 2.5], [1.5, 0, 3.5], [2.5, 3.5, 0]])


@pytest.mark.parametrize(
    "text",
    [
        "Correlations\na,1\nb,0.5,1\nc,0.3,0.2,1",
        "a,1,0.5,0.3\nb,,1,0.2\nc,,,1\nSource: our lab",
        "b,0.5\nc,0.3,0.2\nd,0.1,0.7,0.9",
    ],
)
def test_a_named_triangle_with_an_ambiguous_diagonal_is_refused(read, text):
    with pytest.raises(InputError, match="may or may not end on the diagonal"):
        read(text)


def test_a_task_may_be_named_like_a_missing_value(read):
    names, values = ["US", "NA", "DE"], make_matrix(3, symmetric=False)
    assert_matrix(read(pd.DataFrame(values, names).to_csv(header=False)), names, values)
