"""A comparison's records, as a distance matrix for each task set, arm and seed."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Literal, Self

import numpy as np

from taskspace.analysis.mantel import MantelResult, mantel
from taskspace.arrays import FloatArray
from taskspace.experiments.study import ExperimentResults
from taskspace.studies.matrix_entries import get_off_diagonal
from taskspace.studies.transfer_distance.comparison import Comparison
from taskspace.studies.transfer_distance.grouping import parse_records
from taskspace.studies.transfer_distance.measurements import TransferRecord

FINE_TUNING = "fine-tuning"
SCORE_METHODS = ("leep", "logme", "h-score")
"""These are larger for an easier transfer, so a matrix holds their negation."""
PRINTED_MATRICES = "printed_matrices"
"""The optional key in `ExperimentResults.given` of `DistanceMatrices.printed`."""

type _RecordIndex = dict[tuple[str, tuple[str, str], int], TransferRecord]
type _EntryGetter = Callable[[TransferRecord], float]


def _get_distance(record: TransferRecord) -> float:
    """Return the record's length, negated for a score, so that larger means a harder transfer."""
    return -record.length if record.settings.method in SCORE_METHODS else record.length


@dataclass(frozen=True)
class DistanceMatrices:
    """The results of a comparison under one preset."""

    preset: str
    task_sets: Mapping[str, list[str]]
    seeds: Sequence[int]
    records: _RecordIndex
    """By (arm, pair, seed)."""
    printed: Mapping[tuple[str, str], FloatArray]
    """The paper's matrices, by (task set, arm)."""
    _mantel_cache: dict[tuple[str, str, str], MantelResult] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def arms(self) -> list[str]:
        """The names of the arms, in job order."""
        return list(dict.fromkeys(arm for arm, _, _ in self.records))

    @property
    def largest_set(self) -> str:
        """The name of the task set with the most tasks."""
        return max(self.task_sets, key=lambda name: len(self.task_sets[name]))

    def select_set(self, set_name: str) -> Self:
        """Return a copy that is restricted to the task set `set_name`."""
        return replace(self, task_sets={set_name: self.task_sets[set_name]})

    def list_records(self, set_name: str, arm: str) -> list[TransferRecord]:
        """Return the records of `arm` for every ordered pair of the task set and every seed."""
        pairs = permutations(self.task_sets[set_name], 2)
        return [self.records[arm, pair, seed] for pair in pairs for seed in self.seeds]

    def stack_seeds(
        self, set_name: str, arm: str, get_entry: _EntryGetter = _get_distance
    ) -> FloatArray:
        """Return [seed, source, target], with NaN on the diagonal and for unconverged lengths."""
        tasks = self.task_sets[set_name]
        values = np.full((len(self.seeds), len(tasks), len(tasks)), np.nan)
        for record in self.list_records(set_name, arm):
            if record.value is not None:
                source, target = map(tasks.index, record.settings.pair)
                values[self.seeds.index(record.seed), source, target] = get_entry(record)
        return values

    def average_seeds(
        self, set_name: str, arm: str, get_entry: _EntryGetter = _get_distance
    ) -> FloatArray:
        """Return [source, target]: the mean over the seeds whose length converged."""
        values = np.ma.masked_invalid(self.stack_seeds(set_name, arm, get_entry))
        return np.asarray(values.mean(0).filled(np.nan))

    def run_mantel_test(
        self, set_name: str, arm: str, method: Literal["pearson", "spearman"] = "pearson"
    ) -> MantelResult:
        """Test the mean of `arm` against fine-tuning's. r and p are NaN if r is undefined."""
        if (key := (set_name, arm, method)) not in self._mantel_cache:
            x, y = self.average_seeds(set_name, arm), self.average_seeds(set_name, FINE_TUNING)
            if np.isnan(correlate_matrices(x, y)):
                return MantelResult(r=np.nan, p=np.nan, exact=False)
            self._mantel_cache[key] = mantel(x, y, method=method, asymmetric=True)
        return self._mantel_cache[key]

    def correlate_with_error(self, set_name: str, arm: str) -> float:
        """Return r with the held-out error at the end of fine-tuning."""
        errors = self.average_seeds(set_name, FINE_TUNING, _get_final_error)
        return correlate_matrices(self.average_seeds(set_name, arm), errors)

    def correlate_within_targets(self, set_name: str, arm: str) -> float:
        """Return r with fine-tuning after subtracting each target's mean from both matrices."""
        pair = self.average_seeds(set_name, arm), self.average_seeds(set_name, FINE_TUNING)
        if not all(np.isfinite(get_off_diagonal(matrix)).all() for matrix in pair):
            return np.nan
        return correlate_matrices(*(matrix - np.nanmean(matrix, axis=0) for matrix in pair))

    def correlate_by_seed(self, set_name: str, arm: str) -> list[float]:
        """Return r with fine-tuning for each seed."""
        stacks = self.stack_seeds(set_name, arm), self.stack_seeds(set_name, FINE_TUNING)
        return [correlate_matrices(x, y) for x, y in zip(*stacks, strict=True)]

    def correlate_with_printed(self) -> dict[tuple[str, str], float]:
        """Return r with each printed matrix. A reduced task set takes its leading rows."""
        correlations = {}
        for (set_name, arm), printed in self.printed.items():
            if size := len(self.task_sets.get(set_name, ())):
                mean = self.average_seeds(set_name, arm)
                correlations[set_name, arm] = correlate_matrices(printed[:size, :size], mean)
        return correlations

    def average_accuracies(self, set_name: str) -> dict[tuple[str, int, str], FloatArray]:
        """Return (mean held-out accuracy, chance level) by (task, endpoint, arm).

        The endpoint is 0 for the path's start and 1 for its end.
        """
        samples = defaultdict(list)
        for arm in self.arms:
            for record in self.list_records(set_name, arm):
                for endpoint, accuracy in enumerate(record.endpoint_accuracies or ()):
                    # Fine-tuning is evaluated on the target from its start.
                    if endpoint == 1 or record.settings.method != FINE_TUNING:
                        key = record.settings.pair[endpoint], endpoint, arm
                        samples[key].append((accuracy, 1 / record.class_counts[endpoint]))
        return {key: np.mean(values, axis=0) for key, values in samples.items()}


def build_matrices(results: ExperimentResults) -> list[DistanceMatrices]:
    """Return the matrices of the deciding preset, and then those of any secondary preset."""
    comparison = Comparison.model_validate(results.settings)
    indexes: dict[str, _RecordIndex] = defaultdict(dict)
    for job, record in zip(results.jobs, parse_records(results), strict=True):
        indexes[job.label["preset"]][job.label["arm"], record.settings.pair, record.seed] = record
    preset, printed = results.settings["preset"], results.given.get(PRINTED_MATRICES, {})
    deciding = DistanceMatrices(
        preset, comparison.select_sets(), results.seeds, indexes[preset], printed
    )
    if not (task_sets := comparison.select_sets(secondary=True)):
        return [deciding]
    preset = comparison.secondary_settings["preset"]
    records = deciding.records | indexes[preset]  # An arm with its own preset runs only once.
    return [deciding, replace(deciding, preset=preset, task_sets=task_sets, records=records)]


def list_task_sets(presets: Sequence[DistanceMatrices]) -> list[tuple[DistanceMatrices, str]]:
    """Return the name of each task set of each preset, with that preset's matrices."""
    return [(matrices, set_name) for matrices in presets for set_name in matrices.task_sets]


def correlate_matrices(x: FloatArray, y: FloatArray) -> float:
    """Return Pearson's r off the diagonal, or NaN if either matrix is constant or has a NaN."""
    x, y = get_off_diagonal(x), get_off_diagonal(y)
    return float(np.corrcoef(x, y)[0, 1]) if np.ptp(x) > 0 and np.ptp(y) > 0 else np.nan


def _get_final_error(record: TransferRecord) -> float:
    """Return the held-out error at the end of the path, or NaN if there is no path."""
    return 1 - record.endpoint_accuracies[1] if record.endpoint_accuracies else np.nan
