import json
import tracemalloc

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import make_swiss_roll
from sklearn.manifold import Isomap

from taskspace.analysis.components import PrincipalComponents
from taskspace.analysis.dimension import eigengap_dimension, pca_spectrum
from taskspace.analysis.layer_change import compute_layer_change
from taskspace.analysis.subspace import analyse
from taskspace.errors import InputError
from tests.oracles import subspace as oracle


def sample_subspace(dimension, *, task_count=120, parameter_count=300, noise=0.3, seed=0):
    """Sample rows of a random affine subspace, plus noise of standard deviation `noise`."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(task_count, dimension)) @ rng.normal(size=(dimension, parameter_count))
    return rows + noise * rng.normal(size=rows.shape) + 50


@pytest.mark.parametrize("dimension", [1, 3, 8, 25])
@pytest.mark.parametrize("noise", [0, 0.3, 1])
@pytest.mark.parametrize("parameter_count", [100, 300])
def test_the_dimension_of_a_synthetic_subspace_is_recovered(dimension, noise, parameter_count):
    result = analyse(
        sample_subspace(dimension, noise=noise, parameter_count=parameter_count, task_count=200)
    )
    assert (result.dimension, result.doubt) == (dimension, None)
    assert result.interval[0] <= dimension <= result.interval[1]


@pytest.mark.parametrize("noise", [3, 5, 8, 12, 30])
def test_strong_noise_gives_the_correct_dimension_or_none(noise):
    dimensions = {
        analyse(sample_subspace(4, noise=noise, seed=seed)).dimension for seed in range(4)
    }
    assert dimensions <= {4, None}
    assert noise < 30 or dimensions == {None}


@pytest.mark.parametrize(
    "shape", [(12, 3), (12, 12), (21, 20), (40, 20), (60, 60), (200, 12), (200, 900)]
)
def test_noise_has_no_clear_dimension(shape):
    for seed in range(3):
        result = analyse(np.random.default_rng(seed).normal(size=shape))
        assert result.dimension is None
        assert result.doubt


@pytest.mark.parametrize("decay", [lambda k: 1 / k, lambda k: k**-2.0, lambda k: 0.5**k])
def test_a_smooth_decay_has_no_clear_dimension(decay):
    rows = np.random.default_rng(0).normal(size=(600, 60)) * decay(np.arange(1, 61))
    assert analyse(rows).dimension is None


@pytest.mark.parametrize(("task_count", "dimension"), [(12, 3), (12, 5), (14, 9), (30, 20)])
def test_few_tasks_give_the_correct_dimension_or_none(task_count, dimension):
    samples = (
        sample_subspace(dimension, task_count=task_count, noise=0.01, seed=seed)
        for seed in range(10)
    )
    assert {analyse(rows).dimension for rows in samples} <= {dimension, None}


def test_a_weak_subspace_is_detected_but_one_scaled_noise_column_is_not():
    rng = np.random.default_rng(0)
    assert analyse(rng.normal(size=(300, 60)) * np.r_[2.2, np.ones(59)]).dimension is None
    weak = analyse(sample_subspace(2, task_count=200, parameter_count=3000, noise=2))
    assert (weak.dimension, sum(weak.spectrum[:2]) < 0.5) == (2, True)


@pytest.mark.parametrize("dimension", [1, 3, 8])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_the_largest_gap_finds_a_subspace_among_few_tasks(dimension, noise):
    rows = sample_subspace(dimension, task_count=15, parameter_count=200, noise=noise)
    assert eigengap_dimension(pca_spectrum(rows))[0] == dimension


def test_a_constant_parameter_makes_no_gap():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(99, 2)) @ rng.normal(size=(2, 9)) + 0.01 * rng.normal(size=(99, 9))
    assert eigengap_dimension(pca_spectrum(np.c_[rows, np.ones(99)]))[0] == 2


def test_constant_parameters_make_a_gap_only_if_there_is_no_other():
    rng, constant = np.random.default_rng(0), np.ones((120, 40))
    assert (
        analyse(np.c_[sample_subspace(2, parameter_count=9, noise=0.01), constant]).dimension == 2
    )
    assert analyse(np.c_[rng.normal(size=(120, 3)), constant]).dimension == 3
    assert analyse(rng.normal(size=(120, 1))).dimension == 1


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_the_spectrum_is_scale_invariant(scale):
    assert analyse(sample_subspace(3) * scale).spectrum == pytest.approx(
        analyse(sample_subspace(3)).spectrum
    )


@pytest.mark.parametrize("shape", [(30, 7), (30, 30), (30, 90)])
def test_components_are_those_of_an_svd(shape, monkeypatch):
    monkeypatch.setattr("taskspace.analysis.components._MAX_VALUES_PER_BLOCK", 200)
    rows, other_rows = np.random.default_rng(0).normal(size=(2, *shape))
    assert pca_spectrum(torch.tensor(rows)) == pytest.approx(
        oracle.compute_variance_fractions(rows)[:29]
    )
    basis, axes = PrincipalComponents(rows), oracle.compute_principal_axes(rows, 4)
    projected = rows.mean(0) + (other_rows - rows.mean(0)) @ axes.T @ axes
    assert basis.reconstruct_rows(basis.project_rows(other_rows, 4)) == pytest.approx(projected)


def test_isomap_matches_its_definition_and_scikit_learn():
    rows = sample_subspace(3, task_count=80, noise=1)
    errors = analyse(rows).isomap.errors
    assert errors == pytest.approx(oracle.compute_isomap_errors(rows, 20, 50))
    fits = [Isomap(n_neighbors=20, n_components=k).fit(rows) for k in (1, 2, 5)]
    first, *rest = (fit.reconstruction_error() for fit in fits)
    assert [errors[1], errors[4]] == pytest.approx(np.divide(rest, first))


def test_isomap_finds_the_intrinsic_dimension_of_a_swiss_roll():
    roll = make_swiss_roll(900, random_state=0)[0] * [1, 2, 1]
    result = analyse(
        roll @ np.linalg.qr(np.random.default_rng(0).normal(size=(9, 9)))[0][:3], neighbours=8
    )
    assert (result.dimension, result.isomap.knee) == (3, 2)


@pytest.mark.filterwarnings("error")
def test_isomap_handles_collinear_disconnected_few_and_repeated_points():
    line = analyse(np.outer(np.arange(60), [1, 2, 3]))
    assert (line.dimension, line.isomap.knee, set(line.isomap.errors)) == (1, 1, {0})
    clustered = analyse(
        sample_subspace(2, task_count=90) + 1000 * np.eye(3, 300).repeat(30, axis=0)
    )
    assert clustered.isomap.pieces == 3
    assert np.isfinite(clustered.isomap.errors).all()
    small = analyse(sample_subspace(2, task_count=12, noise=0.01))
    assert (small.dimension, small.isomap.neighbours) == (2, 11)
    repeated = analyse(sample_subspace(2).repeat(25, axis=0))
    assert repeated == analyse(sample_subspace(2)).model_copy(update={"repeats": 24 * 120})


def test_a_wide_matrix_is_copied_only_in_blocks(monkeypatch):
    monkeypatch.setattr("taskspace.analysis.components._MAX_VALUES_PER_BLOCK", 2**16)
    rows = sample_subspace(3, task_count=100, parameter_count=40_000)
    tracemalloc.start()
    result, peak = analyse(rows), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.dimension == 3
    assert peak < rows.nbytes / 4


def test_change_by_layer_is_a_mean_over_all_pairs():
    rows = np.random.default_rng(0).normal(size=(9, 7)) * [1, 1, 1, 0, 0, 100, 100]
    differences = oracle.compute_mean_differences(rows)
    result = compute_layer_change(rows, {"a.weight": 2, "a.bias": 1, "gain": 2, "b.0.weight": 2})
    assert result.layers == pytest.approx(
        {"a": differences[:3].mean(), "gain": 0, "b.0": differences[5:].mean()}
    )
    assert (result.sizes, result.carriers) == ([3, 2, 2], 2 / 7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: analyse(np.ones((50, 2))), "all rows are the same"),
        (lambda: analyse(np.eye(5)), "5 distinct rows are too few"),
        (lambda: analyse(np.eye(2).repeat(9, axis=0)), "too few"),
        (lambda: analyse(np.full((9, 9), np.nan)), "finite"),
        (lambda: analyse([[1, 2], [3]]), "equally long"),
        (lambda: analyse(np.zeros((10_001, 1))), "limit of 10,000"),
        (lambda: analyse(np.eye(9), neighbours=0), "1 or more"),
        (lambda: eigengap_dimension([1, 2]), "must be descending"),
    ],
)
def test_bad_input_is_rejected(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_command_reads_npy_and_csv_and_overwrites_no_plot(taskspace, tmp_path):
    np.save("rows.npy", sample_subspace(3))
    np.savetxt("rows.csv", sample_subspace(3), delimiter=";")
    first, second = (
        taskspace(f"dimension rows.{suffix} --json").stdout for suffix in ("npy", "csv")
    )
    assert json.loads(first)["dimension"] == 3
    assert json.loads(second) == json.loads(first) | {"plot": "rows-dimension-2.png"}
    with Image.open(tmp_path / "rows-dimension.png") as image:
        assert image.format == "PNG"


def test_the_command_reports_an_unclear_dimension_and_invalid_input(taskspace, tmp_path):
    np.save("noise.npy", np.random.default_rng(0).normal(size=(50, 99)).repeat(2, axis=0))
    result = taskspace("dimension noise.npy --plot plot.svg")
    assert result.exit_code == 0
    assert result.stdout.startswith("no clear dimension")
    assert "repeated rows left out: 50" in result.stdout
    assert "No clear dimension" in (tmp_path / "plot.svg").read_text("utf-8")
    np.save("few.npy", np.eye(4))
    for arguments, message in ("few.npy", "too few"), ("noise.npy --plot noise.npy", "ends in"):
        result = taskspace(f"dimension {arguments}")
        assert (result.exit_code, message in result.stderr) == (2, True)


@pytest.mark.parametrize(("task_count", "neighbours"), [(13, 20), (36, 50)])
def test_equidistant_rows_have_no_dimension(task_count, neighbours):
    result = analyse(np.eye(task_count), neighbours=neighbours)
    residual_counts = np.arange(task_count - 2, 0, -1)[: len(result.isomap.errors)]
    assert result.dimension is None
    assert result.isomap.errors[: len(residual_counts)] == pytest.approx(
        np.sqrt(residual_counts / residual_counts[0])
    )
