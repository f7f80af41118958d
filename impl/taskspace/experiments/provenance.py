"""The hardware and the libraries that a result was computed with."""

import platform
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import torch

_LIBRARIES = ("numpy", "pot", "scikit-learn", "scipy", "torch", "transformers")


@cache
def get_library_versions() -> dict[str, str]:
    """Return the version of Python and of each installed numerical library."""
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        if distribution := next(iter(distributions(name=name)), None):
            versions[name] = distribution.version
    return versions


def describe_hardware(device: torch.device) -> str:
    """Return the model of the GPU or the CPU. It never includes the host's name."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    cpu_names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(cpu_names, platform.processor())} ({platform.machine()})".strip()
