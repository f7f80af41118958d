"""Distances between tasks, the dimension of a task family, and the mathematics behind them.

The public names are imported on first use, so `import taskspace` loads neither torch nor NumPy.

>>> import taskspace
>>> source, target = ([[0.0], [1.0]], ["a", "b"]), ([[2.0], [3.0]], ["a", "b"])
>>> round(taskspace.distance(source, target, method="w2-pixels").value, 6)
4.0
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from taskspace.analysis.mantel import MantelResult, mantel
    from taskspace.analysis.subspace import Subspace, analyse
    from taskspace.data.loading import load_task
    from taskspace.data.task import Task
    from taskspace.errors import ConvergenceError, InputError, MissingData, RestrictedData
    from taskspace.experiments.matrix import Matrix, distance_matrix
    from taskspace.experiments.own_tasks import TaskDimension, task_dimension
    from taskspace.meta import Episodes
    from taskspace.transfer import Distance, Ruler, Settings, distance

__all__ = [
    "ConvergenceError",
    "Distance",
    "Episodes",
    "InputError",
    "MantelResult",
    "Matrix",
    "MissingData",
    "RestrictedData",
    "Ruler",
    "Settings",
    "Subspace",
    "Task",
    "TaskDimension",
    "analyse",
    "distance",
    "distance_matrix",
    "load_task",
    "mantel",
    "task_dimension",
]

_EXPORTS_BY_MODULE = {
    "analysis.mantel": ("MantelResult", "mantel"),
    "analysis.subspace": ("Subspace", "analyse"),
    "data.loading": ("load_task",),
    "data.task": ("Task",),
    "errors": ("ConvergenceError", "InputError", "MissingData", "RestrictedData"),
    "experiments.matrix": ("Matrix", "distance_matrix"),
    "experiments.own_tasks": ("TaskDimension", "task_dimension"),
    "meta": ("Episodes",),
    "transfer": ("Distance", "Ruler", "Settings", "distance"),
}

if not TYPE_CHECKING:  # A type checker that sees `__getattr__` accepts any misspelt name.

    def __getattr__(name: str) -> object:
        for module_name, exports in _EXPORTS_BY_MODULE.items():
            if name in exports:
                return getattr(import_module(f"{__name__}.{module_name}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
