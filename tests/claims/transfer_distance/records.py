"""Read an experiment's records in a check, and assert that they are those of its jobs."""

import torch

from taskspace.experiments.cache import use_temporary_cache
from taskspace.studies.transfer_distance.grouping import parse_records
from taskspace.studies.transfer_distance.matrices import build_matrices
from taskspace.studies.transfer_distance.problems import build_problem
from tests.claims.experiments import run_smoke_scale


def read_records(results):
    """Parse the records of `results`. Each must match its job's settings, seed and sizes."""
    records = parse_records(results)
    assert [(r.settings, r.seed) for r in records] == [(j.settings, j.seed) for j in results.jobs]
    assert all(r.training_sizes == (r.settings.training_size,) * 2 for r in records)
    return records


def read_matrices(results):
    """Return the matrices of the deciding preset, and then those of any secondary preset."""
    read_records(results)
    return build_matrices(results)


def compute_smoke_records(evidence):
    """Run the claim's smoke scale, and return its parsed records."""
    return read_records(run_smoke_scale(evidence))


def build_smoke_problem(settings):
    """Return the problem of the smoke scale's seed, bypassing the cache."""
    with use_temporary_cache():
        return build_problem(settings, 0, torch.device("cpu"))
