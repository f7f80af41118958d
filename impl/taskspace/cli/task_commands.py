"""The commands `distance`, `matrix` and `download`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from taskspace.cli.exit_status import exit_on_error, exit_with_failures
from taskspace.cli.options import JsonOption, SchedulerOption, WorkersOption

_TASK_HELP = "A name such as digits:0-4, an .npz, a labelled table, or a directory of classes."
_METHOD_HELP = (
    "coupled, uncoupled, fine-tuning, task2vec, w2-pixels, w2-features, leep, logme, h-score"
)
_MODEL_HELP = (
    "logistic, mlp (64 hidden units), small-cnn, released-cnn, wrn-16-4, or the last two at a "
    "quarter of their width: narrow-cnn and wrn-16-1. The default is small-cnn for images of at "
    "least 16 × 16 pixels, and otherwise mlp."
)

MethodOption = Annotated[str, typer.Option(metavar="M", help=_METHOD_HELP)]
ModelOption = Annotated[str | None, typer.Option(metavar="NAME", help=_MODEL_HELP)]
PresetOption = Annotated[
    Literal["default", "paper", "released"],
    typer.Option(help="Only the default preset checks that the length has converged."),
]
CheckpointsOption = Annotated[
    int | None,
    typer.Option(metavar="K", help="Checkpoints on the path; the default preset may add more."),
]
KappaOption = Annotated[
    float | None, typer.Option(metavar="X", help="The speed of the default preset's gradient flow.")
]
FirstPlanOption = Annotated[
    Literal["pixels", "features", "random"] | None,
    typer.Option(help="How the initial transport plan is computed."),
]
MixupOption = Annotated[bool, typer.Option("--mixup", help="Train with Beta mixup.")]
SamplesOption = Annotated[
    int | None, typer.Option(metavar="N", help="Subsample each task to about N samples.")
]
ImageSizeOption = Annotated[
    int | None, typer.Option(metavar="N", help="Resize a directory's images to N × N pixels.")
]
LabelOption = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="A table's label column: a name, or a number from 1."),
]
IgnoreOption = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="Exclude this column; may be repeated.")
]
KeepOption = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="A feature that looks like an id; may be repeated."),
]
SeedOption = Annotated[int, typer.Option(metavar="N", help="The first seed.")]
SeedCountOption = Annotated[
    int, typer.Option("--seeds", metavar="N", help="Report the mean and spread over N seeds.")
]
DeviceOption = Annotated[
    str, typer.Option(metavar="NAME", help="The torch device, such as cpu, cuda or cuda:1.")
]


def measure_distance(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=_TASK_HELP)],
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A second task.")],
    method: MethodOption = "coupled",
    model: ModelOption = None,
    preset: PresetOption = "default",
    checkpoints: CheckpointsOption = None,
    kappa: KappaOption = None,
    first_plan: FirstPlanOption = None,
    mixup: MixupOption = False,
    samples: SamplesOption = None,
    image_size: ImageSizeOption = None,
    label: LabelOption = None,
    ignore: IgnoreOption = None,
    keep: KeepOption = None,
    seed: SeedOption = 0,
    seed_count: SeedCountOption = 1,
    device: DeviceOption = "cpu",
    as_json: JsonOption = False,
) -> None:
    """Compute the distance from one task to another.

    The result is not cached, and uses every core, so its rounding can differ from that of a matrix.

    --json prints "value", "spread", and under "runs" each seed's lengths, rounds, losses and
    settings. For the paper and released presets, "our_choices" lists the settings that their source
    does not specify.
    """
    from taskspace.cli.distance import print_distance
    from taskspace.cli.distance_request import DistanceRequest, build_settings
    from taskspace.transfer import Ruler

    with exit_on_error():
        settings = build_settings(preset, checkpoints, kappa, first_plan, mixup)
        ruler = Ruler(method, model, settings, samples, device)
        request = DistanceRequest(ruler, preset, seed, seed_count, image_size, label, ignore, keep)
        print_distance(source, target, request, as_json)


def measure_matrix(
    tasks: Annotated[list[str], typer.Argument(metavar="TASK...", help=_TASK_HELP)],
    output_file: Annotated[
        Path,
        typer.Option("--out", metavar="FILE.csv", help="The table; a heat map is saved beside it."),
    ],
    method: MethodOption = "coupled",
    model: ModelOption = None,
    preset: PresetOption = "default",
    checkpoints: CheckpointsOption = None,
    kappa: KappaOption = None,
    first_plan: FirstPlanOption = None,
    mixup: MixupOption = False,
    samples: SamplesOption = None,
    image_size: ImageSizeOption = None,
    label: LabelOption = None,
    ignore: IgnoreOption = None,
    keep: KeepOption = None,
    seed: SeedOption = 0,
    seed_count: SeedCountOption = 1,
    device: DeviceOption = "cpu",
    worker_count: WorkersOption = None,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compute the distance of every ordered pair; a row is a source, and a column a target.

    FILE.heatmap.png and FILE.spread.csv are written beside the table; with one seed, an earlier
    FILE.spread.csv is deleted. A pair that fails is nan, and gives exit status 1.

    Each finished job is cached in TASKSPACE_CACHE, by default the user's cache directory, so the
    same command resumes and retries the failed jobs. Each job uses one thread, so the result does
    not depend on --workers. The model has the outputs of the task with the most classes, so an
    entry can differ from the result of the distance command.
    """
    from taskspace.cli.distance_request import DistanceRequest, build_settings
    from taskspace.cli.matrix import save_matrix
    from taskspace.cli.workers import WorkerConfig
    from taskspace.transfer import Ruler

    with exit_on_error():
        settings = build_settings(preset, checkpoints, kappa, first_plan, mixup)
        ruler = Ruler(method, model, settings, samples, device)
        request = DistanceRequest(ruler, preset, seed, seed_count, image_size, label, ignore, keep)
        workers = WorkerConfig(worker_count, scheduler)
        failures = save_matrix(tasks, output_file, request, workers, as_json)
    exit_with_failures(failures)


def run_download(
    name: Annotated[
        str, typer.Argument(help="cifar10, cifar100, mnist, fashion-mnist or omniglot.")
    ],
    mirror: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The base URL of a copy of the official files."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Download a data set into TASKSPACE_DATA."""
    from taskspace.data.download import download_dataset

    with exit_on_error():
        directory = download_dataset(name, mirror=mirror, progress=True)
    typer.echo(json.dumps({"folder": str(directory)}) if as_json else directory)
