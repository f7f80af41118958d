"""The Mantel test in rational arithmetic, so that ties are exact, and variants of its statistic."""

import math
from fractions import Fraction
from itertools import permutations


def compute_null_distribution(x, y, method="pearson", *, diagonal_in_means=False):
    """Compute the correlation under every permutation of the tasks, starting with the identity.

    Returns:
        The correlations' integer numerators, and their common denominator.
    """
    tasks = range(len(x))
    pairs = list(permutations(tasks, 2))
    count = len(x) ** 2 if diagonal_in_means else len(pairs)  # The diagonal is taken to be zero.

    def centre_entries(matrix):
        """Return the deviations from the mean by index pair, scaled to integers."""
        entries = [Fraction(str(matrix[i][j])) for i, j in pairs]
        if method == "spearman":  # Twice the average rank, minus one.
            entries = [sum((e < entry) + (e <= entry) for e in entries) for entry in entries]
        scale, total = math.lcm(*(entry.denominator for entry in entries)), sum(entries)
        deviations = (int((entry * count - total) * scale) for entry in entries)
        return dict(zip(pairs, deviations, strict=True))

    a, b = centre_entries(x), centre_entries(y)
    numerators = [
        sum(a[i, j] * b[permutation[i], permutation[j]] for i, j in pairs)
        for permutation in permutations(tasks)
    ]
    return numerators, math.sqrt(sum(v**2 for v in a.values()) * sum(v**2 for v in b.values()))


def compute_exact_mantel(x, y, method="pearson"):
    """Compute r of the off-diagonal entries, and the fraction of permutations with at least r."""
    numerators, denominator = compute_null_distribution(x, y, method)
    tail_count = sum(value >= numerators[0] for value in numerators)
    return numerators[0] / denominator, tail_count / len(numerators)


def compute_statistic(x, y, *, mean, sigma, terms, divisor, ddof):
    """Compute Σ (x − x̄)(y − ȳ) / (divisor σx σy) under the fields of a `Convention`."""
    n = len(x)
    lower = [(i, j) for i in range(n) for j in range(i)]
    upper = [(j, i) for i, j in lower]
    indices = {"lower": lower, "upper": upper, "off-diagonal": lower + upper}
    indices["all"] = lower + upper + [(i, i) for i in range(n)]

    def compute_mean(matrix, subset):
        return math.fsum(matrix[i][j] for i, j in indices[subset]) / len(indices[subset])

    def compute_sigma(matrix):
        centre = compute_mean(matrix, sigma)
        squares = math.fsum((matrix[i][j] - centre) ** 2 for i, j in indices[sigma])
        return math.sqrt(squares / (len(indices[sigma]) - ddof))

    x_mean, y_mean = compute_mean(x, mean), compute_mean(y, mean)
    total = math.fsum((x[i][j] - x_mean) * (y[i][j] - y_mean) for i, j in indices[terms])
    divisors = {"n²−n−1": n**2 - n - 1, "n²−1": n**2 - 1, "n²−n": n**2 - n, "n²": n**2}
    divisors["terms−1"] = len(indices[terms]) - 1
    return total / (divisors[divisor] * compute_sigma(x) * compute_sigma(y))


def compute_quicksort_ranks(values):
    """Return each value's index after NumPy's portable quicksort, which is not a stable sort.

    The algorithm is reimplemented here because NumPy's own result depends on the processor.
    """

    def sort_indices(order):
        if len(order) <= 16:
            return sorted(order, key=values.__getitem__)

        def swap_items(i, j):
            order[i], order[j] = order[j], order[i]

        last = len(order) - 1
        middle = last // 2
        for i, j in (0, middle), (middle, last), (0, middle):
            if values[order[j]] < values[order[i]]:
                swap_items(i, j)
        pivot, i, j = values[order[middle]], 0, last - 1
        swap_items(middle, j)
        while True:
            i = next(k for k in range(i + 1, last) if values[order[k]] >= pivot)
            j = next(k for k in range(j - 1, -1, -1) if values[order[k]] <= pivot)
            if i >= j:
                swap_items(i, last - 1)
                return [*sort_indices(order[:i]), order[i], *sort_indices(order[i + 1 :])]
            swap_items(i, j)

    order = sort_indices(list(range(len(values))))
    return [order.index(k) for k in range(len(values))]
