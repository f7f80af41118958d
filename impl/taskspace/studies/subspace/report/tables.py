"""The tables of the experiments. Most show a statistic beside its controls."""

from collections.abc import Callable, Mapping, Sequence

from taskspace.studies.formatting import TableRows, format_list, format_range
from taskspace.studies.subspace.formatting import (
    LABELS,
    format_dimension,
    format_setting,
    format_test_performance,
)
from taskspace.studies.subspace.metrics import SubspaceMetrics
from taskspace.studies.subspace.networks import CONDITIONS, Networks, group_networks
from taskspace.studies.subspace.rules.network_votes import NetworkThresholds
from taskspace.studies.subspace.rules.sines import decide_pca
from taskspace.studies.subspace.settings import SubspaceSettings
from taskspace.studies.subspace.statistics import (
    compute_isomap_area,
    compute_worst_compression,
    correlate_dimension_with_accuracy,
    count_clear_sine_matches,
    count_sine_matches,
)
from taskspace.studies.subspace.variants import Variant

type Statistic[Value] = Callable[[SubspaceMetrics, SubspaceSettings], Value]


def tabulate_values(
    networks: Networks, group_by: Sequence[str], statistic: Statistic[object]
) -> TableRows:
    """Return a row for each group, listing each network's `statistic` under each condition."""
    return _tabulate_conditions(networks, group_by, statistic, format_list)


def tabulate_ranges(
    networks: Networks, group_by: Sequence[str], statistic: Statistic[float], format_spec: str
) -> TableRows:
    """Return a row for each group, with the range of `statistic` under each condition."""
    return _tabulate_conditions(
        networks, group_by, statistic, lambda values: format_range(values, format_spec)
    )


def _tabulate_conditions[Value](
    networks: Networks,
    group_by: Sequence[str],
    statistic: Statistic[Value],
    summarize: Callable[[list[Value]], str],
) -> TableRows:
    """Return a row for each group, and a column for each condition with its summarized values."""
    performance = "Test accuracy" if networks[0].settings.ways else "Relative error"
    rows = [[*(LABELS[name] for name in group_by), *CONDITIONS, performance]]
    for key, group in group_networks(networks, *group_by).items():
        summaries = (
            summarize([statistic(condition(n), n.settings) for n in group])
            for condition in CONDITIONS.values()
        )
        rows.append([*map(format_setting, key), *summaries, format_test_performance(group)])
    return rows


def tabulate_dimensions(networks: Networks, group_by: Sequence[str]) -> TableRows:
    """Tabulate the index of each network's largest gap."""
    return tabulate_values(networks, group_by, lambda metrics, _: format_dimension(metrics))


def tabulate_isomap_knees(networks: Networks, group_by: Sequence[str]) -> TableRows:
    """Tabulate the knee of each network's Isomap curve."""
    return tabulate_values(networks, group_by, lambda metrics, _: metrics.isomap.knee)


def tabulate_isomap_areas(networks: Networks, group_by: Sequence[str]) -> TableRows:
    """Tabulate the range of the areas under the Isomap curves."""
    return tabulate_ranges(
        networks, group_by, lambda metrics, _: compute_isomap_area(metrics), ".1f"
    )


def tabulate_variants(
    variants: Mapping[str, Variant], thresholds: Mapping[str, float]
) -> TableRows:
    """Return a row for each variant that has a converged network, with sine-pca's verdict on it."""
    pca_thresholds = NetworkThresholds(
        max_relative_error=thresholds["sine_pca_floor"],
        holds_from=thresholds["holds_from"],
        not_reproduced_up_to=thresholds["not_reproduced_up_to"],
    )
    rows = [["Variant", *CONDITIONS, "Clear, trained", "Relative error", "By sine-pca's rule"]]
    for name, variant in variants.items():
        if not (networks := variant.networks):
            continue
        counts = [count_sine_matches(networks, condition) for condition in CONDITIONS.values()]
        counts.append(count_clear_sine_matches(networks))
        errors = format_test_performance(networks)
        verdict = decide_pca(networks, **pca_thresholds).verdict
        if variant.diverged_count:
            errors, verdict = f"{errors}; {variant.diverged_count} more diverged", "inconclusive"
        rows.append([name, *(f"{count} of {len(networks)}" for count in counts), errors, verdict])
    return rows


def tabulate_worst_compression(networks: Networks, size_share: float) -> TableRows:
    """Tabulate `compute_worst_compression` for each network."""
    rows: TableRows = [["method", "seed", "minimum variance", "maximum error"]]
    for network in networks:
        variance, error = compute_worst_compression(network, size_share)
        method = format_setting(network.settings.method)
        rows.append([method, network.seed, f"{variance:.3f}", f"{error:.3f}"])
    return rows


def tabulate_accuracy_correlations(networks: Networks) -> TableRows:
    """Return each method's Isomap areas, and their rank correlations with the test accuracy."""
    correlations = [
        format_list(f"{correlate_dimension_with_accuracy(n):+.2f}" for n in group)
        for group in group_networks(networks, "method").values()
    ]
    areas = tabulate_isomap_areas(networks, ["method"])
    return [
        [*row, entry]
        for row, entry in zip(areas, ["Rank correlations", *correlations], strict=True)
    ]
