"""The names that `import taskspace` exports, and the cost of importing them."""

import ast
import doctest
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import taskspace

FUNCTIONS = {"analyse", "distance", "distance_matrix", "load_task", "mantel", "task_dimension"}
RESULT_TYPES = {"Distance", "MantelResult", "Matrix", "Subspace", "TaskDimension"}
ARGUMENT_TYPES = {"Episodes", "Ruler", "Settings", "Task"}
ERROR_TYPES = {"ConvergenceError", "InputError", "MissingData", "RestrictedData"}
SLOW_IMPORTS = {"distributed", "matplotlib", "numpy", "pandas", "pytest", "scipy", "torch"}


def run_with_import_log(script, *arguments):
    """Run `script` in a new interpreter, and return its output and the modules that it imported."""
    command = [sys.executable, "-X", "importtime", "-c", script, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    return process.stdout, {line.split()[-1] for line in process.stderr.splitlines()}


def test_all_and_dir_list_the_public_names():
    expected = FUNCTIONS | RESULT_TYPES | ARGUMENT_TYPES | ERROR_TYPES
    assert set(taskspace.__all__) == expected
    assert {name for name in dir(taskspace) if not name.startswith("__")} == expected


def test_each_export_is_the_object_that_a_type_checker_sees():
    tree = ast.parse(Path(taskspace.__file__).read_text("utf-8"))
    expected = {
        alias.name: getattr(importlib.import_module(node.module), alias.name)
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("taskspace.")
        for alias in node.names
    }
    assert {name: getattr(taskspace, name) for name in taskspace.__all__} == expected


def test_the_example_in_the_package_docstring_runs():
    result = doctest.testmod(taskspace)
    assert result.attempted > 0
    assert result.failed == 0


def test_an_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="module 'taskspace' has no attribute 'distances'"):
        _ = taskspace.distances


@pytest.mark.parametrize(
    "script",
    [
        "import taskspace; dir(taskspace)",
        "from taskspace import InputError",
        "import taskspace.atomic_write, paperaudit.store",
    ],
)
def test_importing_the_package_loads_no_numerical_library(script):
    _, modules = run_with_import_log(script)
    assert "taskspace" in modules
    assert not modules & SLOW_IMPORTS


def test_help_loads_no_numerical_library():
    output, modules = run_with_import_log("from taskspace.cli.main import app; app()", "--help")
    assert "matrix" in output
    assert "typer" in modules
    assert not modules & SLOW_IMPORTS


# The modules and names that the manual of release 0.1.0 shows.
RELEASED_NAMES = {
    "paperaudit.faults": "Fault planting",
    "paperaudit.explorers": "Explorer",
    "taskspace.analysis.dimension": "eigengap_dimension pca_spectrum",
    "taskspace.analysis.mantel": "mantel",
    "taskspace.analysis.subspace": "analyse",
    "taskspace.analysis.subspace_plot": "subspace_plot",
    "taskspace.bounds": "ChernoffBound FiniteClass",
    "taskspace.data.loading": "load_task",
    "taskspace.data.matrices": "read_matrix",
    "taskspace.data.mini_imagenet": "load_mini_imagenet",
    "taskspace.data.omniglot": "load_omniglot",
    "taskspace.data.task": "as_task",
    "taskspace.errors": "ConvergenceError InputError",
    "taskspace.experiments.cluster": "Cluster",
    "taskspace.experiments.matrix": "distance_matrix",
    "taskspace.experiments.own_tasks": "task_dimension",
    "taskspace.experiments.processes": "LocalProcesses",
    "taskspace.fisher": "fisher_form fisher_matrix fisher_rao_distance great_circle path_lengths "
    "softmax_form",
    "taskspace.meta": "MAML Episodes GridTasks ImageTasks MetaCurvature PhaseTasks SineTasks "
    "TiedSines meta_train",
    "taskspace.models.four_layer": "four_layer_cnn",
    "taskspace.models.mlp": "mlp",
    "taskspace.toy": "GaussianTask minimiser_lengths",
    "taskspace.toy.flow": "gradient_flow",
    "taskspace.transfer": "PRESETS Ruler Settings distance",
    "taskspace.transport": "Cloud beta_mixup block_plan displacement entropic_plan exact_plan "
    "mixture optimal_plan proximal_plan random_blocks stratified_blocks wasserstein",
    "tests.claims.quoting": "quoted",
}


@pytest.mark.parametrize("module_name", RELEASED_NAMES)
def test_released_names_keep_their_import_paths(module_name):
    module = importlib.import_module(module_name)
    assert set(RELEASED_NAMES[module_name].split()) - set(vars(module)) == set()
