"""The input validation that all scores share."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from torch import Tensor

from taskspace.arrays import FloatArray
from taskspace.data.task import as_task


def validate_score_inputs(
    values: ArrayLike | Tensor, labels: ArrayLike | Tensor, score_name: str
) -> tuple[FloatArray, csr_array]:
    """Return `values` as a float64 matrix, and `labels` as 0/1 indicators (classes, samples).

    Raises:
        InputError: If they do not form a valid task. The message names `score_name`.
    """
    task = as_task((values, labels), score_name)
    sample_count = len(task.y)
    indicators = csr_array((np.ones(sample_count), (task.y.numpy(), np.arange(sample_count))))
    return task.x.flatten(1).double().numpy(), indicators
