"""Threads, Hypothesis profiles and the CUDA device, for every test."""

import os

import pytest
from hypothesis import HealthCheck, Phase, settings
from threadpoolctl import threadpool_limits

from paperaudit.runner import ACCELERATOR_KEY, MissingPrerequisite
from taskspace.errors import get_first_line

# With one thread each, xdist workers do not compete for cores, and serial and parallel runs round
# equally. `threadpool_limits` covers NumPy's BLAS, which the plugin has already loaded, and the
# variables cover the libraries that are loaded later.
threadpool_limits(1)
for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"

settings.register_profile(
    "quick",
    max_examples=100,
    derandomize=True,
    database=None,
    deadline=None,
    # The fixture `evidence` is deliberately shared by all examples of a property.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), max_examples=5_000, derandomize=False
)
settings.register_profile(
    "unshrunk", settings.get_profile("quick"), phases=[Phase.explicit, Phase.generate, Phase.target]
)
settings.load_profile("quick")


@pytest.fixture
def device(request):
    """A working CUDA device for a test marked `gpu`, and the CPU for any other."""
    import torch

    if not request.node.get_closest_marker("gpu"):
        return torch.device("cpu")
    try:
        worker_index = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
        cuda_device = torch.device("cuda", worker_index % max(torch.cuda.device_count(), 1))
        torch.ones(1, device=cuda_device).add(1).item()
    except (AssertionError, RuntimeError) as error:  # A CPU build of torch raises AssertionError.
        raise MissingPrerequisite(
            f"-m gpu needs a working CUDA device, and there is none: {get_first_line(error)}"
        ) from None
    request.config.stash[ACCELERATOR_KEY] = torch.cuda.get_device_name(cuda_device)
    return cuda_device
