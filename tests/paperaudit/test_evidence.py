import math
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from paperaudit.claims import Claim
from paperaudit.evidence import Evidence
from paperaudit.spec import SpecEntry

ERRATUM = {"value": "1.5", "correct": "1.414", "cause": "One Newton step."}
SAMPLED = {"value": "0.099", "sampled": {"error": "0.002", "basis": "Three standard errors."}}


def build_evidence(printed="1"):
    claim = Claim(
        id="a", by="paper", where="§1", statement="S.", expect="holds", printed={"x": printed}
    )
    return Evidence(SpecEntry(claim, Path("a.toml"), "topic", "source", Path()))


@pytest.mark.parametrize(
    ("printed", "computed", "reproduced", "status"),
    [
        ("0.67", 0.674, None, "agrees"),
        ("0.670", 0.674, None, "mismatch"),
        ("0.12", 0.125, None, "agrees"),
        ("−1.8", -1.84, None, "agrees"),
        ("-1.8", 1.8, None, "mismatch"),
        ("4e-18", 4.4e-18, None, "agrees"),
        ("4e-18", 0, None, "mismatch"),
        ({"value": "0.4", "bound": "upper"}, 0.1, None, "agrees"),
        ({"value": "0.4", "bound": "upper"}, 0.41, None, "mismatch"),
        ({"value": "0.4", "bound": "lower"}, 0.9, None, "agrees"),
        ({"value": "0.4", "bound": "lower"}, 0.39, None, "mismatch"),
        (SAMPLED, 0.1014, None, "agrees"),
        (SAMPLED, 0.0964, None, "mismatch"),
        (ERRATUM, 2**0.5, 1.5, "erratum"),
        (ERRATUM, 2**0.5, 1.6, "mismatch"),
        (ERRATUM, 2**0.5, math.nan, "mismatch"),
        (ERRATUM, 2**0.5, None, "mismatch"),
        (ERRATUM, 1.42, 1.5, "mismatch"),
        (ERRATUM | {"value": "1.4"}, 2**0.5, 1.4, "mismatch"),
        (ERRATUM | {"off_by": "0.086"}, 2**0.5, None, "erratum"),
        (ERRATUM | {"off_by": "0.086", "value": "1.6"}, 2**0.5, None, "mismatch"),
    ],
)
def test_digits_set_the_tolerance_and_errata_are_pinned(printed, computed, reproduced, status):
    evidence = build_evidence(printed)
    evidence.printed("x", computed, reproduced=reproduced)
    assert evidence.build_findings().values[0].status == status
    assert bool(evidence.mismatches) == (status == "mismatch")


@pytest.mark.parametrize(
    ("observed", "allowed"), [(2, 1), (math.nan, 1), (0, math.nan), (0, math.inf)]
)
def test_at_most_fails_on_excess_and_on_numbers_that_are_not_finite(observed, allowed):
    with pytest.raises(AssertionError, match="observed"):
        build_evidence().at_most("error", observed, allowed)


def test_a_figure_gives_identical_svg_each_time():
    evidence = build_evidence()
    for _ in range(2):
        figure = Figure()
        figure.subplots().plot([0, 1], "o")
        evidence.figure("A line.", figure)
    first, second = evidence.build_findings().figures
    assert first.svg == second.svg


def test_a_smoke_run_cannot_decide():
    with pytest.raises(ValueError, match="no verdict"):
        build_evidence().decide("holds", "It ran.", scale="smoke")
