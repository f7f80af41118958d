import math

import numpy as np
import pytest

from paperaudit import digits
from paperaudit.faults import Fault, planting
from taskspace.studies.formatting import format_decimal
from taskspace.studies.matrix_entries import get_off_diagonal
from taskspace.studies.plotting import create_figure
from tests.claims.printed_figures.matrices import format_matrix_name, load_printed_matrices

uncoupled_larger = pytest.mark.claim("printed-uncoupled-larger")
asymmetry = pytest.mark.claim("printed-asymmetry")
ranges = pytest.mark.claim("printed-ranges")


@uncoupled_larger
def test_uncoupled_is_never_smaller_than_coupled(evidence):
    """Every ordered pair of Figure 3. Rounding keeps unequal entries in order, so only the tie is
    undecided."""
    figure3 = load_printed_matrices(evidence, "figure3_coupled", "figure3_uncoupled")
    coupled, uncoupled = map(get_off_diagonal, figure3.matrices)
    for coupled_entry, uncoupled_entry in zip(coupled, uncoupled, strict=True):
        evidence.at_most("Coupled as a share of uncoupled", coupled_entry, uncoupled_entry)
    ties = np.argwhere(np.equal(*figure3.matrices) & (figure3.matrices[0] > 0))
    assert [[figure3.labels[k] for k in tie] for tie in ties] == [["herbivores", "vehicles-1"]]
    evidence.printed("pairs", len(coupled))
    evidence.printed("pairs_where_larger", np.sum(uncoupled > coupled))
    evidence.printed("median_ratio", np.median(uncoupled / coupled))
    evidence.printed("largest_ratio", np.max(uncoupled / coupled))

    figure, axes = create_figure(size=(4.5, 3))
    axes.plot(coupled, uncoupled, "o", alpha=0.6)
    axes.axline((0.2, 0.2), slope=1, color="grey", linewidth=0.8)
    axes.set(xlabel="coupled", ylabel="uncoupled")
    evidence.figure("Figure 3's pairs of tasks. On the line the two distances are equal.", figure)


@asymmetry
def test_from_a_set_to_its_subset_is_shorter(evidence):
    """CIFAR-10 and its two subsets in Figure 2a, at the least favourable ends of the rounding."""
    figure2 = load_printed_matrices(evidence, "figure2_coupled")
    (printed,), ((lower,), (upper,)) = figure2.matrices, figure2.compute_rounding_bounds()
    superset = figure2.labels.index("cifar10")
    for name in "animals", "vehicles":
        subset = figure2.labels.index(name)
        evidence.at_most(
            "To the subset as a share of back", upper[superset, subset], lower[subset, superset]
        )
        evidence.printed(f"cifar10_to_{name}", printed[superset, subset])
        evidence.printed(f"{name}_to_cifar10", printed[subset, superset])


@asymmetry
@pytest.mark.auxiliary
def test_fine_tuning_is_more_asymmetric_in_the_same_direction(evidence):
    """The ratio of the longer direction to the shorter, for all 16 pairs of tasks in the two
    figures. Fine-tuning's ratio is the larger in 15. Both have the same shorter direction in 14,
    and the coupled distance ties in the other two."""
    agreement, more_asymmetric_count = [], 0
    for figure in "figure2", "figure3":
        names = f"{figure}_coupled", f"{figure}_finetune"
        matrices = load_printed_matrices(evidence, *names).matrices
        rows, columns = np.triu_indices(matrices.shape[-1], 1)
        ratios = matrices[:, rows, columns] / matrices[:, columns, rows]
        coupled, finetune = np.maximum(ratios, 1 / ratios)
        more_asymmetric_count += np.sum(coupled < finetune)
        assert (finetune > 1).all()
        agreement += list(np.sign(ratios - 1).prod(axis=0))
        evidence.printed(f"{names[0]}_largest_ratio", coupled.max())
        evidence.printed(f"{names[1]}_largest_ratio", finetune.max())
        if figure == "figure2":
            evidence.printed(f"{names[0]}_least_ratio", coupled.min())
    assert sorted(agreement) == [0] * 2 + [1] * 14
    assert more_asymmetric_count == 15


@ranges
@pytest.mark.auxiliary
def test_the_minimum_and_maximum_entries_are_as_printed(evidence):
    """The off-diagonal entries of the coupled and fine-tuning matrices of both figures."""
    rows = []
    for name in evidence.claim.tables:
        entries = get_off_diagonal(load_printed_matrices(evidence, name).matrices[0])
        ratio = entries.max() / entries.min()
        ratio_columns = f"{ratio:.3g}", format_decimal(math.log10(ratio), 2)
        rows.append(
            [format_matrix_name(name), f"{entries.min():g}", f"{entries.max():g}", *ratio_columns]
        )
        for extreme, value in ("least", entries.min()), ("greatest", entries.max()):
            if name != "figure2_finetune":
                evidence.printed(f"{name}_{extreme}", value)
    columns = ["Matrix", "Least", "Greatest", "Ratio", "Orders of magnitude"]
    evidence.table("The range of each matrix off its diagonal.", columns, rows)


@ranges
@pytest.mark.counterexample
def test_fine_tuning_spans_two_orders_of_magnitude(evidence):
    """The fine-tuning entries of both figures range from 7.6 to 1,100, a factor of 145, and
    rounding cannot raise that above 153. They do fall into four different powers of ten."""
    tables = [
        load_printed_matrices(evidence, name) for name in ("figure2_finetune", "figure3_finetune")
    ]
    bounds = [table.compute_rounding_bounds() for table in tables]
    entries = np.concatenate([get_off_diagonal(table.matrices[0]) for table in tables])
    lower = np.concatenate([get_off_diagonal(low[0]) for low, _ in bounds])
    upper = np.concatenate([get_off_diagonal(high[0]) for _, high in bounds])
    assert (entries.min(), entries.max()) == (7.6, 1100)
    assert digits.rounds_to(entries.max() / entries.min(), "145")
    evidence.at_most("Widest ratio within rounding", upper.max() / lower.min(), 153)
    orders, powers = math.log10(entries.max() / entries.min()), set(np.floor(np.log10(entries)))
    evidence.printed("orders_of_magnitude", orders, reproduced=len(powers))


FAULTS = [
    Fault(
        "an uncoupled 0.22 is copied as 0.20",
        claims=["printed-uncoupled-larger"],
        file="spec/printed/figure3-uncoupled.csv",
        right="0.22,0.22",
        wrong="0.22,0.2",
    ),
    Fault(
        "two cells of a row are swapped",
        claims=["printed-asymmetry"],
        file="spec/printed/figure2-coupled.csv",
        right="0.3,0.099",
        wrong="0.099,0.3",
    ),
    Fault(
        "a decimal point slips",
        claims=["printed-ranges"],
        file="spec/printed/figure2-finetune.csv",
        right="7.6",
        wrong="0.76",
    ),
]
test_fault_is_caught = planting(FAULTS)
