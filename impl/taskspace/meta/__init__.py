"""Gradient-based meta-learning and its task families."""

from taskspace.meta.classification import GridTasks, ImageTasks
from taskspace.meta.curvature import MetaCurvature
from taskspace.meta.episodes import Episodes
from taskspace.meta.maml import MAML
from taskspace.meta.sines import PhaseTasks, SineTasks, TiedSines
from taskspace.meta.training import meta_train

__all__ = [
    "MAML",
    "Episodes",
    "GridTasks",
    "ImageTasks",
    "MetaCurvature",
    "PhaseTasks",
    "SineTasks",
    "TiedSines",
    "meta_train",
]
