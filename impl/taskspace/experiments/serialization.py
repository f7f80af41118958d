"""Hash tasks for cache keys, and serialize tensors for the results of work items."""

import hashlib
import io

import numpy as np
import torch
from torch import Tensor

from taskspace.data.task import Task


def hash_task(task: Task) -> str:
    """Return the SHA-256 of the samples, labels, split and columns of `task`, but not its name."""
    digest = hashlib.sha256(f"{task.x.shape} {task.x.dtype} {task.columns}".encode())
    for tensor in task.x, task.y, task.held_out:
        digest.update(b"" if tensor is None else tensor.contiguous().numpy().data)
    return digest.hexdigest()


def serialize_tensors(tensors: dict[str, Tensor]) -> bytes:
    """Return `tensors` in the `.npz` format, without pickle.

    >>> deserialize_tensors(serialize_tensors({"bias": torch.ones(2)}))
    {'bias': tensor([1., 1.])}
    """
    arrays = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()


def deserialize_tensors(content: bytes) -> dict[str, Tensor]:
    """Invert `serialize_tensors`. The tensors are on the CPU."""
    return {name: torch.from_numpy(array) for name, array in np.load(io.BytesIO(content)).items()}
