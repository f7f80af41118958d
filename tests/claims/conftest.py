"""The fixture through which a check reads its claim's experiment."""

import pytest


@pytest.fixture
def experiment(request, evidence, scale):
    """The `ExperimentRun` of the check's claim at `scale`."""
    # A slow import, deferred because many checks have no experiment.
    from tests.claims.experiments import load_experiment

    return load_experiment(request, evidence, scale)
