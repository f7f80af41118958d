import re

import numpy as np
import pytest

from taskspace.data.limits import MAX_MATRIX_BYTES, MAX_TASKS
from taskspace.data.matrices import read_matrix
from taskspace.errors import InputError
from tests.engine.synthetic_datasets import UnpicklingSentinel

CLEAN = "source,a,b,c\na,0,0.17,1100\nb,0.084,0,7.6\nc,3,4,0\n"
VALUES = [[0, 0.17, 1100], [0.084, 0, 7.6], [3, 4, 0]]
UNLABELLED = "0,0.17,1100\n0.084,0,7.6\n3,4,0\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "m.csv").write_bytes(text.encode(encoding))
        return read_matrix(tmp_path / "m.csv")

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        CLEAN.replace(",", "\t"),
        CLEAN.replace("source", ""),
        CLEAN.replace("\n", ",,\n,,,,,\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Figure 2, coupled\n\n" + CLEAN,
        "Figure 2, coupled, rounded\n" + SEMICOLONS,
        "Coupled distances, all tasks, rounded\n" + CLEAN + "Source: Figure 2\n",
        CLEAN.replace(",", ", "),
        re.sub(r"\n[abc]", "\n", CLEAN),
        CLEAN.replace(",", " \t  "),
        SEMICOLONS.replace(";", " "),
        '"a" "b" "c"\n"a" 0 0.17 1100\n"b" 0.084 0 7.6\n"c" 3 4 0',  # R's write.table
        "# a,b,c\n" + UNLABELLED,  # numpy's savetxt
        "a,b,c\n" + UNLABELLED,  # pandas, with no index
        ",a,b,c\n0,0,0.17,1100\n1,0.084,0,7.6\n2,3,4,0",  # pandas, with its default index
        CLEAN.replace("source,a,b,c", ",0,1,2"),
        CLEAN.replace("source,a,b,c", "Distances"),
        "source,C,A,B\na,1100,0,0.17\nb,7.6,0.084,0\nc,0,3,4",
        "target,c,a,b\nsource,,,\na,1100,0,0.17\nb,7.6,0.084,0\nc,0,3,4",
        "target c a b\nsource\na 1100 0 0.17\nb 7.6 0.084 0\nc 0 3 4",  # pandas, with named axes
        "a,b,c\nin nats\n" + UNLABELLED,
        "a b c\n-----\n" + UNLABELLED.replace(",", " "),
        "c,b,a,source\n1100,0.17,0,a\n7.6,0,0.084,b\n0,4,3,c",
        "source,a,b,c,Remarks\na,0,0.17,1100,checked\nb,0.084,0,7.6,\nc,3,4,0,run again",
        ",task,a,b,c,Note\n0,a,0,0.17,1100,2\n1,b,0.084,0,7.6,ok\n2,c,3,4,0,",
    ],
)
def test_files_as_people_save_them(read_text, text):
    matrix = read_text(text)
    assert matrix.labels == ("a", "b", "c")
    assert matrix.values.tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (UNLABELLED, None),
        ("# rows: source, columns: target, unit: nats\n# made by run.py\n" + UNLABELLED, None),
        ("Figure 2\n\n" + UNLABELLED.replace(",", "   "), None),
        (UNLABELLED.replace(",", ";").replace(".", ","), None),
        ("0,1,2\n" + UNLABELLED, ("0", "1", "2")),
        (",0,1,2\n0,0,0.17,1100\n1,0.084,0,7.6\n2,3,4,0", ("0", "1", "2")),
        ("   8 3 5\n3 0.17 0 1100\n8 0 0.084 7.6\n5 4 3 0", ("3", "8", "5")),
        ("id,8,3,5\n3,0.17,0,1100\n8,0,0.084,7.6\n5,4,3,0", ("3", "8", "5")),
        ("t 1\t0\t0.17\t1100\nt 2\t0.084\t0\t7.6\nt 3\t3\t4\t0", ("t 1", "t 2", "t 3")),
    ],
)
def test_no_names_and_names_that_are_numbers(read_text, text, labels):
    matrix = read_text(text)
    assert (matrix.labels, matrix.values.tolist()) == (labels, VALUES)


@pytest.mark.parametrize("gap", ["", "-", "NaN", "NA"])
@pytest.mark.parametrize("text", [CLEAN, UNLABELLED])
def test_the_diagonal_may_be_left_out(read_text, text, gap):
    values = read_text(re.sub(r"\b0(?=[,\n])", gap, text)).values
    assert np.isnan(values.diagonal()).all()
    assert np.nan_to_num(values).tolist() == VALUES


def test_matrices_are_aligned_by_label(read_text):
    assert read_text(CLEAN).ordered_as(("C", "a", "b"))[0].tolist() == [0, 3, 4]
    with pytest.raises(InputError, match="'d' has no counterpart"):
        read_text(CLEAN).ordered_as(("a", "b", "d"))
    with pytest.raises(InputError, match="words of a title"):
        read_text("Coupled transfer distances\n" + UNLABELLED.replace(",", " ")).ordered_as(
            ("a", "b", "c")
        )


def test_an_outlier_as_far_as_all_the_others_together_is_no_total(read_text):
    assert read_text("0,1,1,2\n1,0,1,2\n1,1,0,2\n2,2,2,0").values.shape == (4, 4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no data rows"),
        ("a,b,c\nd,e,f", "no table"),
        (CLEAN.replace("source,a,b,c", "Compared: a, b, c\nDistances"), "'a' has no counterpart"),
        (CLEAN.replace("7.6", "nan"), "row 'b', column 'c': 'nan'"),
        (CLEAN.replace(",7.6", ""), "row 'b', column 'c': the cell is empty"),
        (UNLABELLED.replace("7.6", ""), "row 2, column 3: the cell is empty"),
        (UNLABELLED.replace(",", "\t").replace("\t4", "\t"), "row 3, column 2: the cell is empty"),
        (UNLABELLED.replace("0,0.17", "?,0.17"), "names or distances"),
        (UNLABELLED + "5,6,7", "4 rows of 3 entries"),
        (UNLABELLED.replace("3,4,0", ""), "2 rows of 3 entries"),
        (",2,5\n2,,7\n5,7,", "names or distances"),
        (CLEAN.replace("\nb,", "\nd,"), "'d' has no counterpart"),
        (CLEAN.replace("1100", '"1,100"'), "decimals or thousands"),
        (SEMICOLONS.replace("1100", "1.100"), "decimals or thousands"),
        (CLEAN.replace("\nb,", "\na,"), "'a' is repeated"),
        (CLEAN.replace("c,3,4,0\n", ""), "'c' has no counterpart"),
        (CLEAN + "total,3,4,1107", "'total' looks like a summary"),
        (",a,b,Mean\na,0,1,0.5\nb,3,0,1.5\nMean,1.5,0.5,", "'Mean' looks like a summary"),
        ("0,1,2,3\n3,0,4,7\n5,7,0,12\n8,8,6,22", "are the sums"),
        ("0,1,2,3\n3,0,4,7\n5,7,0,12\n8,8,6,", "are the sums"),
        (",a,b,c,All\na,0,1,2,1\nb,3,0,4,2.33\nc,5,7,0,4\nAll,2.67,2.67,2,2.44", "or means"),
        (CLEAN.replace("source,a,b,c", "Ranked,c,b,a\nDistances"), "zeros off the diagonal"),
        (",0.10,0.20,0.50\n0.1,0,1,2\n0.2,3,0,4\n0.5,5,7,0", "names or distances"),
        ("nearest,task,a,b,c\nb,a,0,1,5\nc,b,1,0,7\na,c,5,7,0", "give a square"),
        ("task,a,b,c,d\na,0,1,5,6\nb,1,0,7,8\nc,5,7,0,2", "'d' has no counterpart"),
        pytest.param(
            ("0," * MAX_TASKS + "bad\n") * (MAX_TASKS + 2), "the limit is", id="just over"
        ),
        pytest.param("1,2\n" * 3 * MAX_TASKS, "the limit is", id="long"),
        (CLEAN.replace("7.6", '"7\n6"'), "not a plain number"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(read_text, text, cause):
    with pytest.raises(InputError, match=f"m.csv: .*{cause}"):
        read_text(text)


def test_another_encoding_is_refused(read_text):
    with pytest.raises(InputError, match="UTF-8"):
        read_text(CLEAN, "utf-16")


@pytest.mark.parametrize("dtype", ["float32", ">f8", "uint8"])
def test_npy(tmp_path, dtype):
    np.save(tmp_path / "m.npy", np.asfortranarray([[0, 1], [2, 0]], dtype))
    matrix = read_matrix((tmp_path / "m.npy").rename(tmp_path / "M.NPY"))
    assert (matrix.labels, matrix.values.tolist()) == (None, [[0, 1], [2, 0]])


@pytest.mark.parametrize(
    ("array", "byte_count", "cause"),
    [
        (np.array([[UnpicklingSentinel()]]), None, "plain numbers"),
        (np.eye(3), -1, "not a valid"),
        (np.eye(3), 0, "not a valid"),
        (np.eye(3) * 1j, None, "real numbers"),
        (np.ones(6), None, "squareform"),
        (np.eye(MAX_TASKS + 1, dtype=bool), None, "the limit is"),
        (np.broadcast_to(False, MAX_MATRIX_BYTES), None, "larger than"),
    ],
)
def test_an_unusable_npy_is_refused(tmp_path, array, byte_count, cause):
    path = tmp_path / "m.npy"
    np.save(path, array)
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(InputError, match=f"m.npy: .*{cause}"):
        read_matrix(path)
