"""The object through which a check reads its claim and records its results."""

import hashlib
import io
import math
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, SupportsFloat

import matplotlib
import pytest

from paperaudit.claims import Experiment
from paperaudit.explorers import Explorer
from paperaudit.mathml import validate_formulas
from paperaudit.printed_numbers import describe_mismatch
from paperaudit.protocols import Overrides
from paperaudit.records import (
    Change,
    Decision,
    Figure,
    Findings,
    JobRecords,
    Margin,
    PlantedFault,
    Scale,
    Table,
    Value,
)
from paperaudit.spec import SpecEntry


class Evidence:
    """The value of the `evidence` fixture: one check's claim, and what the check records.

    Captions, reasons and the names of margins may contain `$…$` formulas.

    Args:
        entry: The spec entry of the claim in the check's `claim` marker.
        overrides: The changes that `--set` and `--seeds` make to the claim's experiment.

    Attributes:
        claim: The claim, as the spec states it.
        given: The claim's `given` table, which is the set-up of its source.
        changes: The differences from the registered protocol. Any marks the result as modified.
        job_records: A summary of the job records that the check read.
        planted_fault: The fault that the check planted, in the `faults` tier.
        mismatches: A message for each failed `printed` comparison.
        target_scores: For each name passed to `at_most` since this dictionary was last cleared,
            the maximum of a score that increases towards failure.

    Example:
        A check requests the fixture by name::

            @pytest.mark.claim("squares")
            def test_square(evidence):
                evidence.printed("square", evidence.given["side"] ** 2)
    """

    def __init__(self, entry: SpecEntry, overrides: Overrides | None = None) -> None:
        self.claim = entry.claim
        self.given: dict[str, Any] = entry.claim.given
        self.overrides = overrides or Overrides()
        self.changes: list[Change] = []
        self.job_records: JobRecords | None = None
        self.planted_fault: PlantedFault | None = None
        self.mismatches: list[str] = []
        self.target_scores: dict[str, float] = {}
        self._entry = entry
        self._values: dict[str, Value] = {}
        self._margins: dict[str, Margin] = {}
        self._tables: list[Table] = []
        self._figures: list[Figure] = []
        self._explorers: list[Explorer] = []
        self._data_hashes: dict[str, str] = {}
        self._decision: Decision | None = None

    @property
    def experiment(self) -> Experiment:
        """The claim's experiment. Reading it raises `LookupError` if the claim has none."""
        if self.claim.experiment is None:
            raise LookupError(f"{self.claim.id} has no [claim.experiment] in the spec")
        return self.claim.experiment

    def table_path(self, name: str) -> Path:
        """Return the path of one of the claim's printed tables, and record the file's hash.

        Args:
            name: A key of the claim's `tables`.

        Returns:
            The path of the table's file in the spec directory.

        Raises:
            KeyError: If the claim has no table `name`.

        Example:
            ``distances = pandas.read_csv(evidence.table_path("figure2_coupled"))``
        """
        path = self._entry.get_table_path(name)
        if (relative_path := self.claim.tables[name]) not in self._data_hashes:
            self.data(relative_path, hashlib.sha256(path.read_bytes()).hexdigest())
        return path

    def data(self, name: str, sha256: str) -> None:
        """Record the hash of an input that the check reads.

        Args:
            name: The input's name in the report.
            sha256: Its SHA-256 digest, in hexadecimal.

        Example:
            ``evidence.data("digits", hashlib.sha256(images.tobytes()).hexdigest())``
        """
        self._data_hashes[name] = sha256

    def value(self, name: str, computed: SupportsFloat) -> None:
        """Record a number that the source does not print.

        Args:
            name: The name by which the report and the spec's headlines refer to the number.
            computed: The number. It replaces an earlier one of the same name.

        Raises:
            ValueError: If `computed` is not finite.

        Example:
            ``evidence.value("path_length", lengths.sum())``
        """
        self._values[name] = Value(name=name, computed=float(computed))

    def printed(
        self, name: str, computed: SupportsFloat, *, reproduced: SupportsFloat | None = None
    ) -> None:
        """Compare a value with a printed number of the spec. A mismatch fails the check at its end.

        Args:
            name: A key of the claim's `printed` table.
            computed: The correct value, as the check computes it.
            reproduced: For an erratum, the value that results from repeating the source's mistake.

        Raises:
            LookupError: If the claim has no printed number `name`.
            AssertionError: If `computed` is not finite.

        Example:
            ``evidence.printed("square_root", math.sqrt(2), reproduced=newton_step(1.0))``
        """
        if name not in self.claim.printed:
            raise LookupError(f"{self.claim.id} has no printed number {name!r} in the spec")
        printed, computed = self.claim.printed[name], float(computed)
        if not math.isfinite(computed):
            raise AssertionError(f"{name}: computed {computed}")
        reproduced = None if reproduced is None else float(reproduced)
        if mismatch := describe_mismatch(printed, computed, reproduced):
            self.mismatches.append(f"{name}: {mismatch}")
        self._values[name] = Value(
            name=name,
            computed=computed,
            printed=printed.value,
            printed_by=printed.by or self.claim.printed_by or self.claim.by,
            status="mismatch" if mismatch else "erratum" if printed.correct else "agrees",
            cause=None if mismatch else printed.cause,
            bound=printed.bound,
            sampling_error=printed.sampled.error if printed.sampled else None,
            sampling_basis=printed.sampled.basis if printed.sampled else None,
        )

    def at_most(self, name: str, observed: SupportsFloat, allowed: SupportsFloat) -> None:
        """Assert `observed` ≤ `allowed`, and record the case count and the maximum of their ratio.

        In a Hypothesis test, the search is steered towards the examples that come nearest to
        `allowed`.

        Args:
            name: The inequality's name in the report. Calls with one name are counted together.
            observed: The quantity to bound, such as an error.
            allowed: Its upper bound, such as a tolerance.

        Raises:
            AssertionError: If `observed` exceeds `allowed`, or either is not finite.
            ValueError: If `name` contains an invalid formula.

        Example:
            ``evidence.at_most("Relative error", abs(length / exact_length - 1), 1e-9)``
        """
        __tracebackhide__ = True
        observed, allowed = float(observed), float(allowed)
        if not -math.inf < observed <= allowed < math.inf:
            raise AssertionError(f"{name}: observed {observed!r}, allowed at most {allowed!r}")
        margin = self._margins.get(name) or Margin(name=validate_formulas(name), cases=0, worst=0)
        ratio = observed / allowed if observed > 0 else 0.0
        self._margins[name] = Margin(
            name=name, cases=margin.cases + 1, worst=max(margin.worst, ratio)
        )
        score = max(observed / allowed if allowed > 0 else observed - allowed, -sys.float_info.max)
        self.target_scores[name] = max(score, self.target_scores.get(name, score))

    def table(self, caption: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Record a table for the report.

        Args:
            caption: The text above the table.
            columns: The column headings.
            rows: The rows, whose cells are converted with `str`.

        Raises:
            ValueError: If `caption` contains an invalid formula.

        Example:
            ``evidence.table("Errors by step count.", ["steps", "error"], [[10, "0.02"]])``
        """
        text_rows = [[str(cell) for cell in row] for row in rows]
        validate_formulas(caption)
        self._tables.append(Table(caption=caption, columns=list(columns), rows=text_rows))

    def figure(self, caption: str, figure: "matplotlib.figure.Figure") -> None:
        """Record a figure for the report, as SVG text that is identical on every run.

        Args:
            caption: The text below the figure.
            figure: The matplotlib figure.

        Raises:
            ValueError: If `caption` contains an invalid formula.

        Example:
            ``evidence.figure("The loss along the path.", axes.figure)``
        """
        buffer = io.StringIO()
        with matplotlib.rc_context({"svg.hashsalt": "paperaudit", "svg.fonttype": "none"}):
            empty_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            figure.savefig(buffer, format="svg", metadata=empty_metadata)
        self._figures.append(Figure(caption=validate_formulas(caption), svg=buffer.getvalue()))

    def explorer(self, explorer: Explorer) -> None:
        """Record an interactive figure for the report.

        Args:
            explorer: The figure, with a computed frame for each setting of its controls.

        Raises:
            ValueError: If its title or caption contains an invalid formula.

        Example:
            ``evidence.explorer(Explorer.over(draw_frame, controls, id="powers", ...))``
        """
        validate_formulas(explorer.title)
        validate_formulas(explorer.caption)
        self._explorers.append(explorer)

    def decide(
        self, verdict: Any, reason: str, *, scale: Scale, seeds: Sequence[int] | None = None
    ) -> None:
        """Record the result of the decision rule of the claim's experiment.

        Args:
            verdict: "holds", "conditional", "refuted", "not-reproduced" or "inconclusive".
            reason: The measurements that give the verdict, in sentences.
            scale: The scale at which the experiment ran.
            seeds: The seeds that it ran with; by default, those of `scale` in the spec.

        Raises:
            ValueError: If `scale` is "smoke", `verdict` is not listed above, or `reason` contains
                an invalid formula.
            LookupError: If `seeds` is omitted and the spec has none for `scale`.

        Example:
            ``evidence.decide("holds", "The correlation is 0.9.", scale="cpu")``
        """
        if scale == "smoke":
            raise ValueError("a smoke run gives no verdict")
        seeds = list(seeds or self.experiment.scales[scale].seeds)
        validate_formulas(reason)
        self._decision = Decision(verdict=verdict, reason=reason, scale=scale, seeds=seeds)

    def build_findings(self) -> Findings:
        """Return everything that the check has recorded, in the form of `audit.json`.

        Returns:
            The check's `Findings`, which the reporter stores when the check ends.
        """
        return Findings(
            values=list(self._values.values()),
            margins=list(self._margins.values()),
            tables=self._tables,
            figures=self._figures,
            explorers=self._explorers,
            data=self._data_hashes,
            job_records=self.job_records,
            changes=self.changes,
            decision=self._decision,
            planted=self.planted_fault,
        )


EVIDENCE_KEY = pytest.StashKey[Evidence]()
"""The key of a check's `Evidence` in the stash of its pytest item."""
