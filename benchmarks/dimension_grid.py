"""The rates of correct, wrong and withheld answers of `analyse` on data of known dimension.

The estimator's thresholds were chosen on `TUNING`. `EVALUATION` has other sizes, dimensions, noise
levels, distributions and seeds; after a change of the estimator it needs new ones.

`EVALUATION` has 26 to 400 rows and 2 to 800 columns. Its subspaces have 1 to 70 dimensions,
including some that so few rows cannot confirm. The noise has up to 1.5 times the signal's standard
deviation, and up to 6% of the rows are outliers. It takes about a minute, and gives these counts;
the docstring of `analyse` discusses the errors.

    family                  cases  correct  withheld  wrong
    subspace                  170      116        54      0
    subspace with outliers    680      464       215      1
    constraints               189      135        54      0
    two scales                 40       10        30      0
    box                       120       62        53      5
    units                      96       32        58      6
    noise, power law          105        0       105      0

Noise and power laws have no dimension, so withholding an answer is the expected result for them.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, product
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.common import BenchmarkRows
from taskspace.analysis.subspace import analyse
from taskspace.arrays import FloatArray


class Outliers(NamedTuple):
    fraction: float
    """The fraction of the rows that are outliers. Their number is rounded up."""
    size: float
    """The norm of the offset, divided by the rows' root mean square norm."""
    is_shared: bool
    """Whether all outliers have the same offset."""


class CaseGrid(NamedTuple):
    seed: int
    shapes: list[tuple[int, int]]
    dimensions: list[int]
    noise_levels: list[float]
    """The noise's standard deviation, divided by that of the signal in an average column."""
    outliers: list[Outliers]
    distributions: list[str]
    box_shapes: list[tuple[int, int]]
    box_elongations: list[float]
    unit_ratios: list[float]
    """The largest column's scale divided by the smallest's, in data of full rank."""


class Case(NamedTuple):
    family: str
    description: str
    rows: FloatArray
    expected: int | None


NO_OUTLIERS = Outliers(0, 0, is_shared=False)
TUNING = CaseGrid(
    seed=1,
    shapes=[(30, 100), (60, 8), (100, 50), (150, 20), (200, 300)],
    dimensions=[1, 3, 6, 15, 60],
    noise_levels=[0, 0.03, 0.3, 1],
    outliers=[
        NO_OUTLIERS,
        Outliers(0.001, 50, is_shared=False),
        Outliers(0.02, 2, is_shared=True),
        Outliers(0.05, 10, is_shared=False),
        Outliers(0.08, 10, is_shared=True),
    ],
    distributions=["normal", "uniform", "student-5"],
    box_shapes=[(40, 2), (300, 3), (200, 5), (300, 12)],
    box_elongations=[1, 2.4, 5],
    unit_ratios=[8, 40, 100],
)
EVALUATION = CaseGrid(
    seed=4,
    shapes=[(26, 70), (56, 400), (90, 14), (110, 109), (240, 7), (280, 36), (300, 170)],
    dimensions=[1, 2, 4, 9, 22, 70],
    noise_levels=[0, 0.01, 0.1, 0.5, 1.5],
    outliers=[
        NO_OUTLIERS,
        Outliers(0.001, 1000, is_shared=False),
        Outliers(0.01, 20, is_shared=True),
        Outliers(0.03, 3, is_shared=False),
        Outliers(0.06, 5, is_shared=True),
    ],
    distributions=["normal", "uniform", "laplace", "exponential"],
    box_shapes=[(110, 2), (70, 3), (400, 3), (160, 4), (330, 7), (260, 16)],
    box_elongations=[1.4, 3, 9, 50],
    unit_ratios=[6, 25, 300, 5000],
)


def sample_unit_variance(name: str, shape: tuple[int, int], rng: np.random.Generator) -> FloatArray:
    samplers: dict[str, Callable[[], FloatArray]] = {
        "normal": lambda: rng.normal(size=shape),
        "uniform": lambda: rng.uniform(-(3**0.5), 3**0.5, size=shape),
        "student-5": lambda: rng.standard_t(5, size=shape) * 0.6**0.5,
        "laplace": lambda: rng.laplace(scale=0.5**0.5, size=shape),
        "exponential": lambda: rng.exponential(size=shape) - 1,
    }
    return samplers[name]()


def embed_randomly(latents: FloatArray, column_count: int, rng: np.random.Generator) -> FloatArray:
    """Rotate `latents` into `column_count` columns, and scale them to a mean variance of 1."""
    rows = latents @ np.linalg.qr(rng.normal(size=(column_count, latents.shape[1])))[0].T
    return np.asarray(rows / np.sqrt(rows.var(0).mean()))


def add_outliers(rows: FloatArray, outliers: Outliers, rng: np.random.Generator) -> FloatArray:
    """Add a random offset to some of `rows`, in place, and return them."""
    count = int(np.ceil(outliers.fraction * len(rows)))
    offsets = rng.normal(size=(1 if outliers.is_shared else count, rows.shape[1]))
    offsets *= outliers.size * np.sqrt(rows.var(0).mean())
    rows[rng.choice(len(rows), count, replace=False)] += offsets
    return rows


def generate_cases(grid: CaseGrid) -> Iterator[Case]:
    """Yield noisy subspaces, subspaces with two scales, boxes, and data with no dimension."""
    rng = np.random.default_rng(grid.seed)
    for shape, dimension, noise, outliers in product(
        grid.shapes, grid.dimensions, grid.noise_levels, grid.outliers
    ):
        if dimension >= min(shape):
            continue
        distribution, scale_range = rng.choice(grid.distributions), rng.choice([1, 3])
        latents = sample_unit_variance(distribution, (shape[0], dimension), rng)
        rows = embed_randomly(latents * np.geomspace(scale_range, 1, dimension), shape[1], rng)
        rows = add_outliers(rows + noise * rng.normal(size=shape), outliers, rng)
        family = "subspace with outliers" if outliers.fraction else "subspace"
        description = f"{shape}, {distribution}, scales {scale_range}:1, noise {noise}, {outliers}"
        yield Case(family, description, rows, dimension)
    for shape, dimension, noise in product(grid.shapes, grid.dimensions, grid.noise_levels[:2]):
        if 3 < dimension < min(shape) - 1:
            scales = np.where(np.arange(dimension) < 3, rng.choice([5, 20]), 1)
            rows = embed_randomly(rng.normal(size=(shape[0], dimension)) * scales, shape[1], rng)
            rows += noise * rng.normal(size=shape)
            yield Case("two scales", f"{shape}, {scales[0]}:1, noise {noise}", rows, dimension)
    for shape, elongation, outliers in product(
        grid.box_shapes, grid.box_elongations, grid.outliers
    ):
        sides = np.where(np.arange(shape[1]) < rng.integers(1, shape[1]), elongation, 1)
        rows = add_outliers(embed_randomly(rng.random(shape) * sides, shape[1], rng), outliers, rng)
        yield Case("box", f"{shape}, sides {sides.tolist()}, {outliers}", rows, shape[1])
    for shape, decay, outliers in product(grid.shapes, [0, 0.5, 1], grid.outliers):
        rows = rng.normal(size=shape) * np.arange(1.0, shape[1] + 1) ** -decay
        family = "power law" if decay else "noise"
        description = f"{shape}, decay {decay}, {outliers}"
        yield Case(family, description, add_outliers(rows, outliers, rng), None)


def generate_scaled_cases(grid: CaseGrid) -> Iterator[Case]:
    """Yield data of full rank whose columns have two different scales, or random ones."""
    rng = np.random.default_rng([grid.seed, 1])
    for shape, ratio, distribution, is_random in product(
        grid.box_shapes, grid.unit_ratios, ["normal", "uniform"], [False, True]
    ):
        is_long = np.arange(shape[1]) < rng.integers(1, shape[1])
        scales = ratio ** (rng.random(shape[1]) if is_random else is_long)
        rows = sample_unit_variance(distribution, shape, rng) * scales
        yield Case("units", f"{shape}, {distribution}, scales {scales.round(1)}", rows, shape[1])


def generate_constrained_cases(grid: CaseGrid) -> Iterator[Case]:
    """Yield noisy subspaces whose columns satisfy exact linear constraints."""
    rng = np.random.default_rng([grid.seed, 2])
    constraints: dict[str, Callable[[FloatArray], FloatArray]] = {
        "negated copy": lambda rows: np.c_[rows, -rows],
        "duplicated column": lambda rows: np.c_[rows, rows[:, 0]],
        "centred rows": lambda rows: rows - rows.mean(1, keepdims=True),
    }
    for shape, dimension, noise, name in product(
        grid.shapes, grid.dimensions[:3], grid.noise_levels[1:4], constraints
    ):
        if dimension < min(shape) - 1:
            rows = embed_randomly(rng.normal(size=(shape[0], dimension)), shape[1], rng)
            rows = constraints[name](rows + noise * rng.normal(size=shape))
            yield Case("constraints", f"{shape}, noise {noise}, {name}", rows, dimension)


def evaluate_grid(grid: CaseGrid) -> BenchmarkRows:
    """Yield each wrong answer, then the counts for each family and for the whole grid."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    generators = generate_cases, generate_scaled_cases, generate_constrained_cases
    for case in chain.from_iterable(generate(grid) for generate in generators):
        actual = analyse(case.rows).dimension
        outcome = (
            "withheld" if actual is None else "correct" if actual == case.expected else "wrong"
        )
        counts[case.family][outcome] += 1
        if outcome == "wrong":
            yield {"case": case.description, "expected": case.expected, "actual": actual}
    counts["all"] = sum(counts.values(), Counter())
    for family, outcomes in counts.items():
        yield {"family": family, "cases": outcomes.total(), **outcomes}


def run_tuning(_: torch.device) -> BenchmarkRows:
    """Evaluate the grid on which the thresholds were chosen."""
    return evaluate_grid(TUNING)


def run_evaluation(_: torch.device) -> BenchmarkRows:
    """Evaluate the held-out grid."""
    return evaluate_grid(EVALUATION)
