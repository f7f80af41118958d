"""`taskspace distance` and `taskspace matrix`."""

import json

import numpy as np
import pytest
from PIL import Image

from taskspace.analysis.heat_map import plot_heat_map
from taskspace.data.loading import load_task
from taskspace.data.matrices import read_matrix
from taskspace.transfer import distance
from tests.engine.disk_errors import raise_disk_full
from tests.engine.small_settings import SMALL_SETTINGS


@pytest.fixture
def tables(tmp_path):
    """Three tables of two classes, with one feature that is shifted by 0, 1 and 3."""
    z, y = np.random.default_rng(0).normal(size=20), np.arange(20) % 2
    for name, shift in ("a.csv", 0), ("b.csv", 1), ("=c.csv", 3):
        rows = (f"{value},{label}" for value, label in zip(z + 6 * y + shift, y, strict=True))
        (tmp_path / name).write_text("\n".join(["x,label", *rows]))
    np.savez(tmp_path / "flat.npz", x=np.ones((20, 1)), y=y)


@pytest.mark.usefixtures("tables")
def test_distance_prints_the_python_result(taskspace):
    expected = distance(load_task("a.csv"), load_task("b.csv"), "logistic", seed=3).value
    output = taskspace("distance a.csv b.csv --model logistic --seed 3").stdout
    assert output.startswith(f"coupled: {expected:.4g}\n")


@pytest.mark.usefixtures("tables", "small_default_preset")
def test_distance_reports_the_mean_and_spread_over_the_seeds(taskspace):
    tasks = load_task("a.csv"), load_task("b.csv")
    values = [
        distance(*tasks, "logistic", settings=SMALL_SETTINGS, seed=seed).value for seed in (3, 4)
    ]
    assert values[0] != pytest.approx(values[1])
    result = taskspace("distance a.csv b.csv --model logistic --seed 3 --seeds 2 --json")
    summary = json.loads(result.stdout)
    assert summary["value"] == pytest.approx(np.mean(values))
    assert summary["spread"] == pytest.approx(np.std(values, ddof=1))
    assert [run["lengths"]["b"] for run in summary["runs"]] == values


@pytest.mark.usefixtures("tables")
def test_matrix_writes_a_table_that_mantel_reads(taskspace, tmp_path):
    result = taskspace(
        "matrix a.csv b.csv =c.csv --out new/m.csv --method w2-pixels --workers 1 --seeds 2 --json"
    )
    assert result.exit_code == 0
    matrix = read_matrix("new/m.csv")
    assert matrix.labels == ("a.csv", "b.csv", "'=c.csv")
    assert matrix.values == pytest.approx(np.subtract.outer([0, 1, 3], [0, 1, 3]) ** 2)
    assert json.loads(result.stdout)["values"] == matrix.values.tolist()
    assert read_matrix("new/m.spread.csv").labels == matrix.labels
    Image.open("new/m.heatmap.png").verify()
    mantel_result = json.loads(taskspace("mantel new/m.csv new/m.csv --json").stdout)
    assert mantel_result["r"] == pytest.approx(1)
    taskspace("matrix a.csv b.csv --out new/m.csv --method w2-pixels --workers 1")
    assert sorted(file.name for file in (tmp_path / "new").iterdir()) == ["m.csv", "m.heatmap.png"]


@pytest.mark.usefixtures("tables")
def test_a_failed_pair_is_named_and_does_not_affect_the_others(taskspace):
    result = taskspace(
        "matrix a.csv flat.npz --out m.csv --method uncoupled --model logistic --workers 1"
    )
    assert result.exit_code == 1
    assert "a.csv → flat.npz, seed 0: the model cannot learn" in result.stderr
    values = np.genfromtxt("m.csv", delimiter=",", skip_header=1)[:, 1:]
    assert np.isnan(values).tolist() == [[False, True], [False, True]]


@pytest.mark.usefixtures("tables")
@pytest.mark.parametrize("seed_count", [1, 2])
def test_a_failed_heat_map_leaves_all_old_outputs(taskspace, tmp_path, monkeypatch, seed_count):
    options = "--out out/m.csv --method w2-pixels --workers 1 --seeds"
    taskspace(f"matrix a.csv b.csv {options} 2")
    before = {file: file.read_bytes() for file in (tmp_path / "out").iterdir()}
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", raise_disk_full)
    result = taskspace(f"matrix a.csv =c.csv {options} {seed_count}")
    assert result.exit_code == 2
    assert result.stderr == (
        "error: out/m.heatmap.png: the file cannot be written: No space left on device\n"
    )
    assert len(before) == 3
    assert {file: file.read_bytes() for file in (tmp_path / "out").iterdir()} == before


def test_label_and_ignore_select_columns_and_the_output_lists_them(taskspace, tmp_path):
    for name, label, colours in ("a", "label", "rg"), ("b", "Kind", "gb"), ("c", "kind", "rg"):
        rows = (f"{k},0.5,{colours[k // 6]},{k % 3},{k // 6}" for k in range(12))
        (tmp_path / f"{name}.csv").write_text("\n".join([f"id,x,colour,day,{label}", *rows]))
    options = "--method w2-pixels --label kind --ignore day"
    lines = taskspace(f"distance a.csv b.csv {options}").stdout.splitlines()
    assert (
        "columns of b.csv: label Kind; features x, colour (categorical); ignored id, day" in lines
    )
    result = taskspace(f"matrix a.csv b.csv c.csv {options} --out m.csv --workers 1 --json")
    summary = json.loads(result.stdout)
    assert summary["columns"]["a.csv"]["features"] == ["x", "colour"]
    # Half of the samples change colour from r to b, at a cost of 2.
    assert summary["values"][0] == pytest.approx([0, 1, 0])


def test_image_size_makes_directories_of_different_sizes_comparable(taskspace, tmp_path):
    for task, image_size, shades in ("dark", 9, (0, 51)), ("light", 14, (102, 153)):
        for shade in shades:
            (class_directory := tmp_path / task / str(shade)).mkdir(parents=True)
            Image.new("L", (image_size, image_size), shade).save(class_directory / "0.png")
    command = "distance dark light --method w2-pixels --json"
    assert "--image-size" in taskspace(command).stderr
    summary = json.loads(taskspace(f"{command} --image-size 5").stdout)
    assert summary["value"] == pytest.approx(5 * 5 * 0.4**2)


def test_a_heat_map_does_not_parse_task_names_as_mathtext(tmp_path):
    figure = plot_heat_map(["$\\frac$", "b"], [[0, 1], [np.nan, 2]])
    figure.savefig(tmp_path / "map.png")
    assert [(text.get_text(), *text.get_position()) for text in figure.axes[0].texts] == [
        ("0", 0, 0),
        ("1", 1, 0),
        ("2", 1, 1),
    ]


@pytest.mark.usefixtures("tables")
@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("distance digit digits", 2, "did you mean digits"),
        ("distance digits:3 digits", 2, "two or more"),
        ("distance digits a.csv", 2, "shape"),
        ("distance cifar10 digits", 2, "taskspace download cifar10"),
        ("distance a.csv b.csv --model small-cnn", 2, "use mlp"),
        ("distance a.csv b.csv --checkpoints 0", 2, "checkpoints: input should be greater"),
        ("distance a.csv b.csv --kappa nan", 2, "kappa"),
        ("distance a.csv b.csv --seeds 0", 2, "--seeds"),
        ("distance a.csv b.csv --preset paper --kappa 3", 2, "omit --kappa"),
        ("distance a.csv =c.csv --kappa 0.01", 1, "raise kappa"),
        ("matrix a.csv --out m.csv", 2, "two tasks"),
        ("matrix a.csv a.csv --out m.csv", 2, "twice"),
        ("matrix a.csv b.csv --out a.csv", 2, "one of the tasks"),
        ("matrix a.csv b.csv --out m.csv --method near", 2, "no method"),
        ("distance a.csv b.csv --image-size 0", 2, "image size"),
        ("matrix a.csv b.csv --out m.csv --scheduler x --workers 2", 2, "omit --workers"),
        ("distance a.csv b.csv --label kind", 2, "no column 'kind'"),
        ("matrix a.csv b.csv --out a.csv/m.csv", 2, "a.csv/m.csv: the file cannot be written"),
        ("download digit", 2, "digit"),
    ],
)
def test_bad_input_or_divergence_gives_a_one_line_error(
    taskspace, tmp_path, command, status, cause
):
    before = sorted(tmp_path.iterdir())
    result = taskspace(command)
    (message,) = result.stderr.splitlines()
    assert (result.exit_code, result.stdout) == (status, "")
    assert cause in message
    assert sorted(tmp_path.iterdir()) == before
