"""What the tests of matrices and of the cluster share."""

import time

from taskspace.transfer import distance

TASK_NAMES = ["digits:0-1", "digits:2-3", "digits:4-5"]
TIMEOUT_SECONDS = 120


def compute_pairwise_distances(tasks, **options):
    """Return the expected matrix as nested lists, from a separate `distance` call for each pair."""
    return [[distance(source, target, **options).value for target in tasks] for source in tasks]


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate():
        assert time.monotonic() < deadline, f"still false after {TIMEOUT_SECONDS} seconds"
        time.sleep(0.02)
