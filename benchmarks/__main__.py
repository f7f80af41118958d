"""Run the named benchmarks, and print their results as lines of JSON."""

import argparse
import json

import torch

from benchmarks import (
    coupled_distance,
    dimension_command,
    dimension_grid,
    meta_gradient,
    peers,
    released_round,
    scaling,
    tracking,
)

BENCHMARKS = {
    "eq12": coupled_distance.run_benchmark,
    "tracking": tracking.run_benchmark,
    "scaling": scaling.run_benchmark,
    "round": released_round.run_benchmark,
    "maml": meta_gradient.run_benchmark,
    "peers": peers.run_benchmark,
    "dimension": dimension_command.run_benchmark,
    "dimension-tuning": dimension_grid.run_tuning,
    "dimension-accuracy": dimension_grid.run_evaluation,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--device", default="cpu", type=torch.device)
    parser.add_argument("--threads", default=1, type=int)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    device = arguments.device
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    for name in arguments.names:
        for row in BENCHMARKS[name](device):
            print(json.dumps({"benchmark": name, "device": hardware, **row}), flush=True)


if __name__ == "__main__":
    main()
