"""Profile `taskspace dimension`, in a subprocess, on 1,000 rows of 100,000 float64 parameters."""

import json
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from benchmarks.common import BenchmarkRows, time_call

TASK_COUNT, PARAMETER_COUNT, DIMENSION = 1000, 100_000, 7


def run_benchmark(_: torch.device) -> BenchmarkRows:
    """Yield the time and the peak memory. The command always runs on the CPU."""
    cpu = torch.device("cpu")
    rng = np.random.default_rng(0)
    basis = rng.normal(size=(DIMENSION, PARAMETER_COUNT))
    with TemporaryDirectory() as directory:
        with Path(directory, "rows.npy").open("wb") as file:
            header = {
                "descr": "<f8",
                "fortran_order": False,
                "shape": (TASK_COUNT, PARAMETER_COUNT),
            }
            np.lib.format.write_array_header_1_0(file, header)
            for _ in range(TASK_COUNT):
                (rng.normal(size=DIMENSION) @ basis + rng.normal(size=PARAMETER_COUNT)).tofile(file)
        command = [Path(sys.executable).with_name("taskspace"), "dimension", "rows.npy", "--json"]
        output, seconds = time_call(lambda: subprocess.check_output(command, cwd=directory), cpu)
    if (actual := json.loads(output)["dimension"]) != DIMENSION:
        raise SystemExit(f"The estimated dimension is {actual}; expected {DIMENSION}.")
    yield {
        "device": cpu.type,
        "planted": DIMENSION,
        "found": actual,
        "seconds": seconds,
        "peak_gib": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20,
    }
