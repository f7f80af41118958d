import re

import numpy as np
import pytest

from taskspace.data import limits, tables, text
from taskspace.data.loading import load_task
from taskspace.data.task import align_columns
from taskspace.errors import InputError

CLEAN = "a,b,label\n0.5,1200,1\n-2.25,3,0\n1.125,4,1\n7,0.1,0\n"
VALUES = [[0.5, 1200], [-2.25, 3], [1.125, 4], [7, 0.1]]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
NAMED = CLEAN.replace(",1\n", ",cat\n").replace(",0\n", ",dog\n")


def prefix_lines(*cells, text=CLEAN):
    return "".join(cell + line for cell, line in zip(cells, text.splitlines(True), strict=True))


@pytest.fixture
def load_text(tmp_path):
    def load_text(text, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return load_task(tmp_path / "t.csv")

    return load_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        "# " + CLEAN.replace(",", "  "),  # numpy's savetxt
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", " , ").replace("label", "LABEL"),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        CLEAN.replace("1\n", "1,\n").replace("0\n", "0,\n"),
        re.sub(r"([^,\n]+)", r'"\1"', SEMICOLONS.replace(",", ".").replace(";", ",")),
        re.sub(r"([^;\n]+)", r'"\1"', SEMICOLONS).replace(";", ","),
        "Samples and their label\nExported, 2024\n\n" + CLEAN + "\nSource: our lab\n",
        "Features, label\n" + SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace("-", "−").replace("1200", "1.2E+3"),
        CLEAN.replace("4,1", "4,1.0").replace("3,0", "3,00"),
        CLEAN.replace("\n7", "\na,b,label\n7"),
        re.sub(r"(.*),(.*)", r"\2,\1", CLEAN),
        re.sub(r"(.*),(.*),(.*)", r"\1,\3,,\2", CLEAN),
        prefix_lines(*[",,"] * 5),
        prefix_lines(",", "7,", "2,", "0,", "5,"),  # pandas
        prefix_lines(",Unnamed: 0,", "0,7,", "1,2,", "2,0,", "3,5,"),  # pandas, twice over
        prefix_lines("", '"7",', '"2",', '"1",', '"5",'),  # R's write.table
        prefix_lines("", "1 ", "2 ", "3 ", "4 ", text=CLEAN.replace(",", " ")),
        prefix_lines("ID,Remarks,", "s1,,", "s2,checked,", "s3,,", "s4,,"),
        prefix_lines("Sample_ID,", "11,", "12,", "13,", "17,"),
        prefix_lines("No.,", "1,", "2,", "3,", "4,"),
        prefix_lines("id,", "1,", "2,", "3,", "4,") + "\nPage 1 of 1\nNote: 2 of 20 removed",
        prefix_lines("notes,", ",", '"see batch\n# 3 in the log",', '"ok",', ","),
        prefix_lines("notes,", '"seen 2 times,\nand 3 more",', ",", ",", ","),
        CLEAN.replace("\n7", "\n# 99,99,0\n7") + "# 5,5,1\n",
    ],
)
def test_files_as_people_save_them(load_text, text):
    task = load_text(text)
    assert (task.columns, task.x.tolist()) == (("a", "b"), VALUES)
    assert (task.classes, task.y.tolist()) == (("0", "1"), [1, 0, 1, 0])


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["big cat", " big  cat", '"a, b"', '"a, b"'], ("a, b", "big cat")),
        (["café", "cafe\u0301", "None", "None"], ("None", "café")),
        (["a", "A", "+", "-"], ("+", "-", "A", "a")),
        (["m²", "m²", "kg", "kg"], ("kg", "m²")),
        (["poor", "average", "poor", "average"], ("average", "poor")),
        (["type 1\n", "type 1\n", "type 2"], ("type 1", "type 2")),
        (["10", "-1", "other", "other"], ("-1", "10", "other")),
    ],
)
def test_class_names(load_text, cells, classes):
    assert load_text("a,label\n" + "".join(f"1,{cell}\n" for cell in cells)).classes == classes


def test_true_false_numbered_columns_and_a_remark_that_is_a_count(load_text):
    task = load_text("0,1,comments,label\nTrue,2,5,x\nFALSE,3,6,y")
    assert (task.columns, task.x.tolist()) == (("0", "1", "comments"), [[1, 2, 5], [0, 3, 6]])


def test_a_column_that_is_named_like_an_id_but_does_not_number_the_rows_is_a_feature(load_text):
    task = load_text("site_id,row_index,NO,a,label\n4,0,7,1,x\n4,1,2,2,y\n5,0,9,3,y")
    assert task.columns == ("site_id", "row_index", "NO", "a")


def test_a_commented_out_sample_gets_a_notice_and_a_quoted_remark_none(load_text, caplog):
    assert len(load_text('a,label,notes\n1,x,\n\n2,y,"runs 3, 4"').x) == 2
    assert not caplog.text
    assert len(load_text("a,label\n1,x\n# 5,x\n2,y").x) == 2
    assert "first line 3" in caplog.text


def test_two_tables_are_aligned_by_name(load_text):
    swapped = load_text(re.sub(r"(.*),(.*),(.*)", r"\3,\2,\1", CLEAN).upper())
    assert align_columns(swapped, load_text(CLEAN)).x.tolist() == VALUES


def test_chunks_are_concatenated_and_share_one_decimal_mark(load_text, monkeypatch):
    monkeypatch.setattr(text, "_CHUNK_CELLS", 1)
    monkeypatch.setattr(text, "_MIN_CHUNK_ROWS", 1)
    assert load_text(SEMICOLONS).x.tolist() == VALUES
    with pytest.raises(InputError, match=r"line 5, column 'b': '0\.1' has another decimal mark"):
        load_text(SEMICOLONS.replace("0,1", "0.1"))


def test_values_keep_every_digit(load_text):
    x = np.random.default_rng(0).normal(size=(20, 3)) * [1e-200, 1, 1e200]
    lines = [",".join(map(repr, [*row, k % 2])) for k, row in enumerate(x.tolist())]
    assert load_text("\n".join(["a,b,c,label", *lines])).x.tolist() == x.tolist()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no data rows"),
        (CLEAN.replace("label", "kind"), "give --label .* kind"),
        ("a,b,label\n", "no data rows"),
        ("id,label\n1,0\n2,1", "no feature"),
        (CLEAN.replace("a,b", "a,A"), "2 columns are named 'a'"),
        (CLEAN.replace("a,b", "a,Label"), "2 columns are named 'label'"),
        (CLEAN.replace("a,b", "a,"), "column 2 has no name"),
        (CLEAN.replace("a,b", ",b"), "column 1 seems to be an index, but holds 0.5"),
        (CLEAN.replace("a,b", "index,b"), "column 'index' seems to be an index"),
        (prefix_lines("notes,", ",", "3,", "4,", "5,"), "line 2, column 'notes'"),
        ("1,2,0\n" + CLEAN, "line 1 looks like data"),
        (CLEAN.replace("1200", ""), "line 2, column 'b': the cell is empty"),
        ("a,label\n1,0\n,1", "line 3, column 'a': the cell is empty"),
        *((CLEAN.replace("1200", cell), "line 2, column 'b'") for cell in ("NaN", "1e999", "1_0")),
        (CLEAN.replace("1200", "1;2"), "'1;2' is not a plain number"),
        (CLEAN.replace("1200", '"1,200"'), "line 2, column 'b'.*decimals or thousands"),
        (SEMICOLONS.replace("1200", "1.200"), "decimals or thousands"),
        ("a\tlabel\n1,200\t0\n5\t1", "decimals or thousands"),
        ("a,label\n5,5,x\n7,25,y", "line 2 has one cell more"),
        ("label,a\n0,5,6\n1,7,8\n0,9,3", "line 2 has one cell more"),
        (CLEAN.replace("3,0", "3,0,9"), "line 3, column 4 has no name"),
        (prefix_lines("", "1,", "", "", ""), "line 3: the label is missing"),
        (CLEAN[:-4], "line 5: the label is missing"),
        (NAMED[:-2], "line 5: the label 'do' looks truncated"),
        (CLEAN.replace("\n7", "\nSecond day\n7"), "line 5: the label is missing"),
        (CLEAN.replace("3,0", "3,"), "line 3: the label is missing"),
        (CLEAN.replace("3,0", "3,#DIV/0!"), "line 3: the label is missing"),
        (CLEAN.replace("3,0", "3,0.5"), "line 3: the label is 0.5"),
        (CLEAN.replace("3,0", "3,O"), "line 3: the label 'O' is not a number"),
        (NAMED + "6,1207,Total\n", "line 6.*'Total' looks like a summary"),
        *(
            (f"{NAMED}6,3,{name}\n", f"'{name}' looks like a summary")
            for name in ("Total:", "Median")
        ),
        (NAMED + NAMED[10:] + "1,2,Total\n3,4,Total\n", "line 10.*'Total' looks like a summary"),
        (CLEAN + "6.4,1207,2\n", "line 6 is the sum"),
        ("label,a\ncat,1\ndog,2\n#cat,3", "'#cat' is also spelled 'cat'"),
        ('a,b,label,notes\n1,2,x,"blurry\n3,4,y,\n5,6,x,', "unclosed quote"),
        ('a\tb\tlabel\tnotes\n1\t2\tx\t"\n3\t4\ty\t"\n5\t6\ty\t', "unclosed quote"),
        ('notes,a,b,label\n,1,2,x\n,3,4,y\n"too dark,5,6,x\n,7,8,y', "unclosed quote"),
        (SEMICOLONS + "5, 6, 1\n", "line 6: the label is missing"),
        (prefix_lines("id,", "1,", "2,", "3,", "Total,"), "line 5.*looks like a summary"),
        ("patient_id,label\n7,0\n2,1", "no feature"),
        (NAMED.replace("4,cat", "4,Cat"), "'Cat' is also spelled 'cat'"),
        (NAMED.replace("4,cat", "4,cat."), "'cat.' is also spelled 'cat'"),
        (NAMED.replace("4,cat", "4,ｃａｔ"), "also spelled"),
        (NAMED.replace("3,dog", '3,"dog'), "unclosed quote"),
        (NAMED.replace("dog", "cat"), "two or more"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(load_text, text, cause):
    with pytest.raises(InputError, match=f"t.csv: .*{cause}") as error_info:
        load_text(text)
    assert "\n" not in str(error_info.value)


def test_another_encoding_is_refused(load_text):
    with pytest.raises(InputError, match="UTF-8"):
        load_text(CLEAN, "utf-16")


@pytest.mark.parametrize(
    ("module", "limit", "value", "cause"),
    [
        (limits, "MAX_TASK_BYTES", 20, "is larger than"),
        (limits, "MAX_SAMPLES", 3, "exceed the limit"),
        (limits, "MAX_VALUES", 7, "exceed the limit"),
        (tables, "MAX_LINE_LENGTH", 10, "longer than"),
    ],
)
def test_limits_come_before_any_cell_is_read(load_text, monkeypatch, module, limit, value, cause):
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(InputError, match=cause):
        load_text(CLEAN.replace("0.5", "bad"))


def test_line_numbers_count_the_lines_of_quoted_cells_in_all_chunks(load_text, monkeypatch):
    monkeypatch.setattr(text, "_CHUNK_CELLS", 1)
    monkeypatch.setattr(text, "_MIN_CHUNK_ROWS", 7)
    content = "a,b,label,notes\n" + "".join(f'{k}.5,1,{k % 2},"x\ny"\n' for k in range(300))
    assert load_text(content).x[:, 0].tolist() == [k + 0.5 for k in range(300)]
    with pytest.raises(InputError, match="line 602, column 'b': 'oops'"):
        load_text(content + "1,oops,0,")


def test_a_commented_header_gets_no_warning(load_text, caplog):
    assert (load_text("# " + CLEAN).x.tolist(), caplog.text) == (VALUES, "")
