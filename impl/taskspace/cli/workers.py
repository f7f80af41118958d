"""The executor and the progress bar of the commands that run jobs."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from taskspace.errors import InputError
from taskspace.experiments.cluster import Cluster
from taskspace.experiments.processes import LocalProcesses, count_available_cores
from taskspace.experiments.scheduling import ProgressCallback

_MAX_DEFAULT_WORKERS = 8


def create_progress_bar() -> Progress:
    """Return a progress bar on standard error, which is disabled unless that is a terminal."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


@dataclass(frozen=True)
class WorkerConfig:
    """The options `--workers` and `--scheduler`."""

    count: int | None
    """By default one process for each core, or one process if the jobs use a GPU."""
    scheduler: str | None

    @contextmanager
    def start_workers(
        self, *, gpu: bool, interruptible: bool = False
    ) -> Iterator[tuple[Executor | None, ProgressCallback]]:
        """Yield the executor, and a callback that updates a progress bar.

        Args:
            gpu: Whether the jobs use a GPU.
            interruptible: Use a subprocess even for a single worker, so that a running job can be
                stopped. Otherwise a single worker is this process, and the executor is None.
        """
        with self._create_executor(gpu, interruptible) as executor, create_progress_bar() as bar:
            bar_id = bar.add_task("starting", total=None)

            def update_progress(finished_count: int, total: int) -> None:
                description = f"{finished_count} of {total} jobs"
                bar.update(bar_id, description=description, completed=finished_count, total=total)

            yield executor, update_progress

    def _create_executor(
        self, gpu: bool, interruptible: bool
    ) -> AbstractContextManager[Executor | None]:
        if self.scheduler is None:
            default_count = 1 if gpu else min(count_available_cores(), _MAX_DEFAULT_WORKERS)
            count = default_count if self.count is None else self.count
            return nullcontext() if count == 1 and not interruptible else LocalProcesses(count)
        if self.count is not None:
            raise InputError("--scheduler uses the cluster's workers; omit --workers")
        cluster = Cluster(self.scheduler, gpu=gpu)
        if not cluster.has_workers():
            requirement = ' started with --resources "GPU=1"' if gpu else ""
            typer.echo(f"Waiting for a worker{requirement} to join {self.scheduler}.", err=True)
        return cluster
