"""The matrices of Figures 2 and 3, and the matrices that round to them."""

import tomllib
from functools import cache
from typing import NamedTuple

import numpy as np
from hypothesis.extra.numpy import arrays

from taskspace.data.matrices import read_matrix
from taskspace.studies.matrix_entries import get_off_diagonal
from tests.claims.strategies import bounded_floats

# The tables that the paper correlates with the fine-tuning table of the same figure.
COMPARISONS = [
    "figure2_coupled",
    "figure2_task2vec",
    "figure3_coupled",
    "figure3_task2vec",
    "figure3_uncoupled",
]
SIGNIFICANT_DIGITS = 2


class PrintedMatrices(NamedTuple):
    """Stacked matrices over the same tasks, with the rounding interval of each entry.

    The interval is from `matrices - lower_radius` to `matrices + upper_radius`.
    """

    labels: tuple[str, ...]
    matrices: np.ndarray
    lower_radius: np.ndarray
    upper_radius: np.ndarray

    @property
    def perturbations(self):
        """A Hypothesis strategy for the argument of `perturb_entries`."""
        return arrays(float, self.matrices.shape, elements=bounded_floats(1))

    def perturb_entries(self, fractions):
        """Shift each entry by its fraction, from −1 to 1, of its rounding radius."""
        fractions = fractions.reshape(self.matrices.shape)
        radius = np.where(fractions < 0, self.lower_radius, self.upper_radius)
        return self.matrices + fractions * radius

    def compute_rounding_bounds(self):
        """Return the lower and the upper end of each entry's rounding interval."""
        return self.matrices - self.lower_radius, self.matrices + self.upper_radius

    def is_rounding_of(self, matrices):
        """Check whether `matrices` round to the printed ones."""
        rounded = [float(f"{entry:.{SIGNIFICANT_DIGITS}g}") for entry in matrices.flat]
        return rounded == list(self.matrices.flat)


def load_printed_matrices(evidence, *names):
    """Load the claim's tables `names`, each with its tasks in the order of the first table."""
    return _read_printed_matrices(*map(evidence.table_path, names))


def load_comparison(evidence, name):
    """Load the table `name`, and the fine-tuning table of the same figure."""
    return load_printed_matrices(evidence, name, get_finetuning_name(name))


def get_finetuning_name(name):
    """Return the name of the fine-tuning table in the same figure as the table `name`."""
    return f"{name.split('_')[0]}_finetune"


def get_reported_r(evidence, name):
    """Return the paper's r of the table `name` with fine-tuning, as the string in the spec."""
    path = evidence.table_path(name).parents[1] / "printed_figures/correlations.toml"
    return _read_printed_values(path)[f"{name}_r"]["value"]


def format_matrix_name(name):
    """Format a table's `name` for the report: `figure2_finetune` is "Figure 2, fine-tuning"."""
    figure, method = name.removeprefix("figure").split("_")
    method = method.replace("task2vec", "Task2Vec").replace("finetune", "fine-tuning")
    return f"Figure {figure}, {method}"


def compute_pearson(matrices):
    """Compute NumPy's correlation of the off-diagonal entries of a pair of `matrices`."""
    return np.corrcoef(*map(get_off_diagonal, matrices))[0, 1]


@cache
def _read_printed_matrices(*paths):
    tables = [read_matrix(path) for path in paths]
    matrices = np.array([table.ordered_as(tables[0].labels) for table in tables])
    matrices.flags.writeable = False

    def compute_half_unit(entries):
        exponent = np.floor(np.log10(np.where(entries > 0, entries, 1)))
        return np.where(entries > 0, 0.5 * 10 ** (exponent + 1 - SIGNIFICANT_DIGITS), 0)

    # Just below a power of ten, the unit of the last digit is ten times smaller.
    radii = compute_half_unit(matrices * (1 - 1e-9)), compute_half_unit(matrices * (1 + 1e-9))
    printed = PrintedMatrices(tables[0].labels, matrices, *radii)
    assert printed.is_rounding_of(matrices)
    assert not matrices.diagonal(axis1=1, axis2=2).any()
    return printed


@cache
def _read_printed_values(path):
    claims = tomllib.loads(path.read_text(encoding="utf-8"))["claim"]
    return {name: entry for claim in claims for name, entry in claim.get("printed", {}).items()}
