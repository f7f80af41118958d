"""Which columns of a table are the label, features, categories and identifiers."""

import numpy as np
import pandas as pd
import pytest

from taskspace.data.loading import load_task
from taskspace.data.task import align_columns, unify_categories
from taskspace.errors import InputError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2)).round(3)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "label": ["ant", "bee", "cow"] * 20})


@pytest.fixture
def load(tmp_path):
    def load_frame(frame, *, header=True, **options):
        frame.to_csv(tmp_path / "t.csv", index=False, header=header)
        return load_task(tmp_path / "t.csv", **options)

    return load_frame


def assert_clean(task):
    assert task.x.tolist() == X.tolist()
    assert [task.classes[k] for k in task.y] == FRAME["label"].tolist()


@pytest.mark.parametrize("position", [0, 2])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("X", np.arange(1, 61)),
        ("anything", RNG.permutation(60)),
        ("float_counter", np.arange(60.0)),
        ("subset", RNG.permutation(150)[:60]),
        ("accession", np.arange(5000, 5060)),
        ("PassengerId", RNG.permutation(10**6)[:60]),
        ("patient_id", np.repeat(RNG.permutation(900)[:20], 3)),
        ("Patient No", RNG.permutation(10**5)[:60]),
        ("Sample_code_number", RNG.permutation(10**5)[:60]),
        ("IID", RNG.permutation(10**5)[:60]),
        ("level_1", np.arange(60) % 3),
        ("subject", [f"S{k // 3}" for k in range(60)]),
        ("specimen", [f"s-{k}" for k in range(60)]),
    ],
)
def test_identifiers_are_not_features(load, name, values, position):
    frame = FRAME.copy()
    frame.insert(position, name, values)
    assert_clean(task := load(frame))
    assert task.schema.ignored == (name,)
    assert name in load(frame, keep=[name]).schema.features


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("age", RNG.integers(18, 80, 60)),
        ("lipid", RNG.permutation(10**5)[:60]),
        ("X", X[:, 0]),
        ("year", np.arange(1950, 2010)),
        ("rank", RNG.permutation(60) + 1),
        ("store_id", np.arange(60) % 20),
    ],
)
def test_measurements_are_features_unless_ignored(load, name, values):
    frame = pd.concat([pd.Series(values, name=name), FRAME], axis=1)
    assert load(frame).columns == (name, "a", "b")
    assert_clean(load(frame, ignore=[name.upper()]))


@pytest.mark.parametrize("quote", ['"', ""])
@pytest.mark.parametrize("corner", ["", '""\t'])
def test_resampled_r_row_names_are_not_features(tmp_path, quote, corner):
    names = [f"{k + 1}{suffix}" for suffix in ("", ".1") for k in RNG.permutation(30)]
    rows = FRAME.set_axis([quote + name + quote for name in names]).itertuples()
    lines = [f"{corner}a\tb\tlabel", *("\t".join(map(str, row)) for row in rows)]
    (tmp_path / "t.tsv").write_text("\n".join(lines))
    assert_clean(load_task(tmp_path / "t.tsv"))


@pytest.mark.parametrize("name", ["Class", "target", "species"])
@pytest.mark.parametrize("header", [True, False])
def test_an_obvious_label_needs_no_option(load, name, header):
    assert_clean(load(FRAME.rename(columns={"label": name}), header=header))


@pytest.mark.parametrize("header", [True, False])
def test_a_class_may_be_named_like_a_header(load, header):
    task = load(FRAME.assign(label=["target", "other"] * 30), header=header)
    assert (task.classes, task.x.tolist()) == (("other", "target"), X.tolist())


def test_an_ambiguous_label_needs_the_option(load):
    frame = FRAME.rename(columns={"label": "species"}).assign(survived=[0, 1] * 30)
    with pytest.raises(InputError, match=r"--label .* species, survived"):
        load(frame)
    with pytest.raises(InputError, match="--label"):
        load(frame[["a", "species", "b"]])
    assert load(frame, label="Survived").classes == ("0", "1")
    assert_clean(load(frame, header=False, label="3", ignore=["4"]))
    with pytest.raises(InputError, match="no column 'kind'"):
        load(FRAME, label="kind")


def test_a_table_without_a_header_is_matched_by_position(load):
    assert_clean(align_columns(load(FRAME, header=False), load(FRAME)))


def test_categories_become_indicators_and_are_shared(load):
    first = load(FRAME.assign(colour=["red", "red", "green"] * 20))
    second = load(FRAME.assign(colour=["Blue", "Red"] * 30).iloc[:, ::-1])
    assert first.columns == ("a", "b", "colour=green", "colour=red")
    first, second = unify_categories([first, second])
    assert first.x[:3, 2:].tolist() == [[0, 0, 1], [0, 0, 1], [0, 1, 0]]
    assert align_columns(second, first).x[:2, 2:].tolist() == [[1, 0, 0], [0, 0, 1]]


def test_a_table_of_categories_alone(load):
    frame = pd.DataFrame({"doors": ["2", "4", "5more"] * 20, "kind": FRAME["label"]})
    assert load(frame[:3].assign(doors=list("abc")).loc[[0, 1, 2] * 3], label="2").schema.has_header
    assert load(frame, label="kind").columns == ("doors=2", "doors=4", "doors=5more")


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["oops", *range(59)], "line 2, column 'c': 'oops'"),
        (["1", "2", "3"] * 19 + ["1", "2", "x"], "line 61, column 'c': 'x'"),
        ([f"{k}%" for k in range(60)], "'0%' is not a plain number"),
        ([f"{k / 4} cm" for k in range(60)], "not a plain number"),
        (["red", "green", "NA"] * 20, "line 4, column 'c': the category is missing"),
        (["AA", "Aa", "aa"] * 20, "line 3, column 'c': the category 'Aa' is also spelled 'AA'"),
    ],
)
def test_invalid_cells_do_not_make_categories(load, values, cause):
    with pytest.raises(InputError, match=cause):
        load(FRAME.assign(c=values))


def test_arff_is_refused_by_name(tmp_path):
    (tmp_path / "t.ARFF").write_text("@relation r\n@attribute a numeric\n@data\n1.5,x\n2.5,y\n")
    with pytest.raises(InputError, match="ARFF format"):
        load_task(tmp_path / "t.ARFF")


def test_row_numbers_of_concatenated_r_tables_are_not_features(load):
    assert_clean(load(pd.concat([pd.Series(np.arange(60) % 30 + 1, name="X"), FRAME], axis=1)))


def test_a_header_of_wavelengths_is_not_a_sample(load):
    frame = FRAME.set_axis(["400.5", "410.5", "species"], axis=1)
    with pytest.raises(InputError, match=r"line 1 .* give --label species"):
        load(frame)
    assert_clean(load(frame, label="species"))


@pytest.mark.parametrize("name", ["case", "key"])
@pytest.mark.parametrize("categories", [["major", "minor"], ["[0.5, 1.5)", "[1.5, 2.5)"]])
def test_repeated_text_is_categorical(load, name, categories):
    assert load(FRAME.assign(**{name: categories * 30})).schema.categorical == (name,)
