"""Count the examples of a Hypothesis test, and steer its search towards the worst case.

That search can stall and end early, so the report gives the number of examples that really ran.
Hypothesis also draws constants from the loaded modules, so with one seed another selection of test
files can give other examples.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import pytest
from hypothesis import is_hypothesis_test, target

from paperaudit.evidence import EVIDENCE_KEY
from paperaudit.records import ExampleCounts

EXAMPLE_COUNTS_KEY = pytest.StashKey[ExampleCounts]()


@contextmanager
def target_worst_margin(item: pytest.Item) -> Iterator[None]:
    """Steer the Hypothesis test `item` towards the inputs that come nearest to a tolerance.

    After each example, pass the score of each `Evidence.at_most` assertion to `hypothesis.target`.
    Store the example counts in `item.stash[EXAMPLE_COUNTS_KEY]`. Do nothing if `item` is not a
    Hypothesis test.
    """
    test: Any = getattr(item, "obj", None)
    if not is_hypothesis_test(test):
        yield
        return
    inner_test = test.hypothesis.inner_test  # Hypothesis lets plugins replace this attribute.
    scores = item.stash[EVIDENCE_KEY].target_scores if EVIDENCE_KEY in item.stash else {}
    started_count = finished_count = 0

    @wraps(inner_test)
    def run_example(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        nonlocal started_count, finished_count
        started_count += 1
        scores.clear()
        result = inner_test(*args, **kwargs)
        finished_count += 1
        for name, score in scores.items():
            target(score, label=name)
        return result

    test.hypothesis.inner_test = run_example
    try:
        yield
    finally:
        test.hypothesis.inner_test = inner_test
    item.stash[EXAMPLE_COUNTS_KEY] = ExampleCounts(
        examples=finished_count, discarded=started_count - finished_count
    )
