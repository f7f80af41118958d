"""Block-diagonal plans between two samples, which need costs only inside the blocks.

Each block is solved separately. Excluding the other pairs by a huge cost would need the whole
cost matrix.
"""

from collections.abc import Sequence, Sized
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array

from taskspace.arrays import FloatArray, IndexArray, convert_array
from taskspace.errors import InputError
from taskspace.transport.entropic import entropic_plan
from taskspace.transport.validation import normalise_mass, validate_plan


@dataclass(frozen=True, eq=False)
class Block:
    """One diagonal block of a plan.

    Both masses have the same sum, which is the block's fraction of the whole plan.

    Attributes:
        rows: The indices of its source points.
        columns: The indices of its target points.
        source_mass: The mass that each of `rows` has in this block.
        target_mass: The mass that each of `columns` has in this block.

    Raises:
        InputError: If `rows` or `columns` is not a vector of integers with one real mass for each.

    Example:
        >>> (block,) = stratified_blocks(np.array([0, 1]), np.array([0]), 2)
        >>> block.rows.tolist(), block.source_mass.tolist()
        ([0, 1], [0.5, 0.5])
    """

    rows: IndexArray
    columns: IndexArray
    source_mass: FloatArray
    target_mass: FloatArray

    def __post_init__(self) -> None:
        for index_name, mass_name in ("rows", "source_mass"), ("columns", "target_mass"):
            indices = convert_array(getattr(self, index_name), index_name, dtype=None)
            mass = convert_array(getattr(self, mass_name), mass_name)
            if indices.ndim != 1 or indices.dtype.kind not in "iu" or mass.shape != indices.shape:
                raise InputError(
                    f"{index_name} must be a vector of integers, with the shape of {mass_name}"
                )
            object.__setattr__(self, index_name, indices)
            object.__setattr__(self, mass_name, mass)


def random_blocks(
    source_count: int, target_count: int, size: int, rng: np.random.Generator
) -> list[Block]:
    """Shuffle two uniformly weighted samples, and split both at the same fractions of their mass.

    Where a boundary falls inside a point of the smaller sample, that point's mass is divided
    between the blocks.

    Args:
        source_count: The number of source points.
        target_count: The number of target points.
        size: The number of points of the larger sample in a block. The last has the remainder.
        rng: The random number generator that shuffles the samples.

    Returns:
        Blocks that together hold all the mass of both samples.

    Raises:
        InputError: If a count or `size` is not an integer of at least 1.

    Example:
        >>> blocks = random_blocks(4, 3, 2, np.random.default_rng(0))
        >>> [(12 * block.target_mass).tolist() for block in blocks]
        [[4.0, 2.0], [2.0, 4.0]]
    """
    _check_counts(source_count, target_count, size)
    # Mass is counted in integer units, so that the boundaries are exact.
    total_units, block_units = source_count * target_count, size * min(source_count, target_count)

    def slice_sample(permutation: IndexArray, start: int) -> tuple[IndexArray, FloatArray]:
        stop = min(start + block_units, total_units)
        indices, units = _slice_by_mass(permutation, total_units // len(permutation), start, stop)
        return indices, units / total_units

    permutations = rng.permutation(source_count), rng.permutation(target_count)
    starts = range(0, total_units, block_units)
    parts = ([slice_sample(permutation, start) for permutation in permutations] for start in starts)
    return [Block(rows, columns, a, b) for (rows, a), (columns, b) in parts]


def stratified_blocks(source_labels: ArrayLike, target_labels: ArrayLike, size: int) -> list[Block]:
    """Split each class of two samples, in its given order, into one equal part for each block.

    Each block then has the class proportions of the whole sample, so the blocks force no mass from
    one class to another.

    Args:
        source_labels: The class of each source point.
        target_labels: The class of each target point.
        size: The approximate number of points of the larger sample in a block, which can hold up
            to one more for each class.

    Returns:
        Blocks of equal mass that together hold all the mass of both samples.

    Raises:
        InputError: If the labels of a sample are not a non-empty vector, or `size` is not an
            integer of at least 1.

    Example:
        >>> blocks = stratified_blocks(np.array([0, 1, 0, 1]), np.array([0, 1, 1]), 2)
        >>> [(block.columns.tolist(), (6 * block.target_mass).tolist()) for block in blocks]
        [([0, 1], [1.0, 2.0]), ([0, 2], [1.0, 2.0])]
    """
    source_labels = convert_array(source_labels, "source_labels", dtype=None)
    target_labels = convert_array(target_labels, "target_labels", dtype=None)
    if source_labels.ndim != 1 or target_labels.ndim != 1:
        raise InputError("source_labels and target_labels must be vectors")
    _check_counts(len(source_labels), len(target_labels), size)
    block_count = -(-max(len(source_labels), len(target_labels)) // size)

    def split_sample(labels: IndexArray) -> list[tuple[IndexArray, FloatArray]]:
        class_indices = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        total_units, parts = block_count * len(labels), []
        for k in range(block_count):
            class_parts = [
                _slice_by_mass(members, block_count, k * len(members), (k + 1) * len(members))
                for members in class_indices
            ]
            indices, units = map(np.concatenate, zip(*class_parts, strict=True))
            parts.append((indices, units / total_units))
        return parts

    paired_parts = zip(split_sample(source_labels), split_sample(target_labels), strict=True)
    return [Block(rows, columns, a, b) for (rows, a), (columns, b) in paired_parts]


def block_plan(
    blocks: Sequence[Block], costs: Sequence[ArrayLike], *, epsilon: float = 0.0
) -> coo_array:
    """Compute the block-diagonal plan that minimises ⟨Γ, cost⟩ − ε H(Γ) in each block.

    Args:
        blocks: The result of `random_blocks` or `stratified_blocks`.
        costs: For each block, the cost matrix between its `rows` and its `columns`.
        epsilon: The weight ε of the entropy, as in `entropic_plan`.

    Returns:
        The sparse plan between the whole samples, with a total mass of 1.

    Raises:
        InputError: If `blocks` is empty, there is not one finite cost matrix of the matching shape
            for each block, or `epsilon` is negative or not finite.
        ConvergenceError: If the solver does not converge on a block.

    Example:
        >>> blocks = random_blocks(2, 2, 2, np.random.default_rng(0))
        >>> cost = np.array([[1, 0], [0, 1]])
        >>> costs = [cost[np.ix_(block.rows, block.columns)] for block in blocks]
        >>> block_plan(blocks, costs).toarray().tolist()
        [[0.0, 0.5], [0.5, 0.0]]
    """
    _check_matrix_count(blocks, costs)
    plans = [
        entropic_plan(block.source_mass, block.target_mass, cost, epsilon)
        for block, cost in zip(blocks, costs, strict=True)
    ]
    return join_blocks(blocks, plans)


def join_blocks(blocks: Sequence[Block], plans: Sequence[ArrayLike]) -> coo_array:
    """Combine a plan for each block, from any solver, into one sparse plan.

    Args:
        blocks: The result of `random_blocks` or `stratified_blocks`.
        plans: For each block, a plan with a total mass of 1 between its `rows` and its `columns`.

    Returns:
        The sparse plan between the whole samples, with a total mass of 1.

    Raises:
        InputError: If `blocks` is empty, or there is not one plan with the matching marginals for
            each block.

    Example:
        >>> blocks = stratified_blocks(np.array([0, 0]), np.array([0, 0]), 1)
        >>> join_blocks(blocks, [[[1]], [[1]]]).toarray().tolist()
        [[0.5, 0.0], [0.0, 0.5]]
    """
    _check_matrix_count(blocks, plans)
    entries = []
    for block, plan in zip(blocks, plans, strict=True):
        marginals = normalise_mass(block.source_mass), normalise_mass(block.target_mass)
        pairs = validate_plan(plan, *marginals, InputError)
        block_mass = block.source_mass.sum()
        entries.append((block_mass * pairs.data, block.rows[pairs.row], block.columns[pairs.col]))
    mass, i, j = map(np.concatenate, zip(*entries, strict=True))
    row_mass = _sum_mass_by_index([b.rows for b in blocks], [b.source_mass for b in blocks])
    column_mass = _sum_mass_by_index([b.columns for b in blocks], [b.target_mass for b in blocks])
    joined_plan = coo_array((mass, (i, j)), shape=(len(row_mass), len(column_mass)))
    joined_plan.sum_duplicates()
    return validate_plan(joined_plan, row_mass, column_mass, InputError)


def _slice_by_mass(
    indices: IndexArray, point_units: int, start: int, stop: int
) -> tuple[IndexArray, IndexArray]:
    """Return the `indices` that overlap the mass interval [start, stop), and each one's overlap.

    The point at position k of `indices` occupies the interval [k, k + 1) × `point_units`.
    """
    k = np.arange(start // point_units, -(-stop // point_units))
    return indices[k], np.minimum((k + 1) * point_units, stop) - np.maximum(k * point_units, start)


def _sum_mass_by_index(indices: list[IndexArray], masses: list[FloatArray]) -> FloatArray:
    """Sum each point's mass over the blocks, and normalise the result."""
    return normalise_mass(np.bincount(np.concatenate(indices), np.concatenate(masses)))


def _check_counts(*counts: int) -> None:
    """Raise `InputError` unless each of `counts` is a positive integer."""
    if not all(isinstance(count, int | np.integer) and count >= 1 for count in counts):
        raise InputError(
            f"the sample sizes and the block size must be integers of at least 1, not {counts}"
        )


def _check_matrix_count(blocks: Sequence[Block], matrices: Sequence[ArrayLike]) -> None:
    """Raise `InputError` unless there is at least one block, and one matrix for each."""
    if not isinstance(matrices, Sized):
        raise InputError(f"there must be a list with one matrix for each block, not {matrices!r}")
    if not blocks or len(matrices) != len(blocks):
        raise InputError(f"there are {len(matrices)} matrices for {len(blocks)} blocks")
