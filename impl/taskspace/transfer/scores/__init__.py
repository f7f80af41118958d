"""Transferability scores: how well a source model's outputs explain a target's labels.

Higher is better for all three. Each takes one row and one label for each target sample, and is
defined in the private module of its name. `evaluation` applies them to a `TransferProblem`.
"""

from taskspace.transfer.scores._h_score import h_score
from taskspace.transfer.scores._leep import leep
from taskspace.transfer.scores._logme import logme

__all__ = ["h_score", "leep", "logme"]
