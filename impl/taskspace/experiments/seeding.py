"""Independent random streams from one seed."""

from typing import Literal

import numpy as np
import torch

type StreamName = Literal["network", "training", "test", "readers"]


def create_generator(seed: int, stream_name: StreamName) -> torch.Generator:
    """Return a generator that is independent of those with another `seed` or `stream_name`.

    >>> first, second = create_generator(0, "training"), create_generator(0, "test")
    >>> first.initial_seed() == second.initial_seed()
    False
    """
    state = np.random.SeedSequence([seed % 2**64, *stream_name.encode()]).generate_state(1)
    return torch.Generator().manual_seed(int(state[0]))
