"""The implementation of `taskspace distance`."""

import json
import statistics
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import typer

from taskspace.cli.distance_request import DistanceRequest, describe_columns, serialize_schemas
from taskspace.cli.workers import create_progress_bar
from taskspace.data.task import Task
from taskspace.transfer import Distance


def print_distance(source: str, target: str, request: DistanceRequest, as_json: bool) -> None:
    """Load the tasks `source` and `target`, and print their mean distance over the seeds."""
    tasks = request.load_tasks([source, target])
    results = _compute_distances(tasks[0], tasks[1], request)
    values = [result.value for result in results]
    mean, spread = statistics.fmean(values), statistics.stdev(values) if values[1:] else None
    if as_json:
        summary = {"value": mean, "spread": spread, **request.serialize_options()}
        summary["columns"] = serialize_schemas(tasks)
        summary["runs"] = [_serialize_distance(result) for result in results]
        typer.echo(json.dumps(summary))
        return
    headline = f"{request.ruler.method}: {mean:.4g}"
    if spread is not None:
        headline += f" ± {spread:.2g} (standard deviation over {len(values)} seeds)"
    lines = [
        headline,
        "samples: {:,} of the source, {:,} of the target".format(*results[0].samples),
        *describe_columns(tasks),
        *(_describe_path(results[0]) if spread is None else []),
    ]
    typer.echo("\n".join(lines))


def _compute_distances(source: Task, target: Task, request: DistanceRequest) -> list[Distance]:
    """Return the distance for each seed, and show a progress bar meanwhile."""
    with create_progress_bar() as bar:
        bar_id, results = bar.add_task("starting"), []

        def update_progress(seed: int, stage: str, fraction: float) -> None:
            # At 100, Rich would mark the bar as finished and stop its timer.
            bar.update(bar_id, description=f"seed {seed}: {stage}", completed=99 * fraction)

        for seed in request.seeds:
            progress = partial(update_progress, seed)
            problem = request.ruler.build_problem(source, target, seed, progress=progress)
            results.append(request.ruler.compute_distance(problem))
    return results


def _serialize_distance(result: Distance) -> dict[str, Any]:
    """Return all fields of `result` except the transport plan, for `--json`."""
    fields = {name: value for name, value in vars(result).items() if name != "plan"}
    if result.lengths and result.path and result.settings:
        fields |= {"lengths": asdict(result.lengths), "path": asdict(result.path)}
        fields["settings"] = result.settings.model_dump()
    return fields


def _describe_path(result: Distance) -> Iterator[str]:
    """Yield lines on the lengths, rounds and losses, if the method has a path."""
    if not (result.lengths and result.path and result.settings):
        return
    (a, b, tv), checkpoint_count = vars(result.lengths).values(), result.settings.checkpoints
    yield f"lengths: A = {a:.4g}, B = {b:.4g}, TV = {tv:.4g}, at {checkpoint_count} checkpoints"
    if result.stop:
        yield f"rounds: {', '.join(f'{value:.4g}' for value in result.rounds)} ({result.stop})"
    losses = {"training": result.path.training_loss, "held-out": result.path.held_out_loss}
    for name, loss in losses.items():
        if loss:
            yield f"{name} loss: first {loss[0]:.3f}, worst {max(loss):.3f}, last {loss[-1]:.3f}"
