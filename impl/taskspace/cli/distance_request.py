"""What `taskspace distance` and `taskspace matrix` share: their options, and part of the output."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from taskspace.data.loading import load_tasks
from taskspace.data.task import Task
from taskspace.errors import InputError
from taskspace.transfer import PRESETS, GradientFlowSettings, Ruler, Settings
from taskspace.transfer.preprocessing import replace_outliers

_MAX_SEEDS = 1000
_MAX_LISTED_COLUMNS = 20


def build_settings(
    preset: str, checkpoints: int | None, kappa: float | None, first_plan: str | None, mixup: bool
) -> Settings:
    """Return the settings of `preset`, overridden by each option that is not None or False."""
    settings = PRESETS[preset].settings
    if kappa is not None:
        if not isinstance(settings.tracking, GradientFlowSettings):
            raise InputError(
                f"the {preset} preset uses minibatch SGD, which has no κ; omit --kappa"
            )
        settings = settings.replace(tracking=settings.tracking.replace(kappa=kappa))
    options = {
        "checkpoints": checkpoints,
        "first_plan": first_plan,
        "mixing": "beta" if mixup else None,
    }
    return settings.replace(**{name: value for name, value in options.items() if value is not None})


@dataclass(frozen=True)
class DistanceRequest:
    """The command-line options that say how tasks are loaded and compared."""

    ruler: Ruler
    preset: str
    first_seed: int
    seed_count: int
    image_size: int | None
    label_column: str | None
    ignored_columns: list[str] | None
    forced_feature_columns: list[str] | None

    @property
    def seeds(self) -> list[int]:
        if not 1 <= self.seed_count <= _MAX_SEEDS:
            raise InputError(f"--seeds must be between 1 and {_MAX_SEEDS:,}, not {self.seed_count}")
        return list(range(self.first_seed, self.first_seed + self.seed_count))

    def load_tasks(self, references: list[str]) -> list[Task]:
        """Load the tasks, and replace their outliers now, so that each warning is printed once."""
        tasks = load_tasks(
            references,
            image_size=self.image_size,
            label=self.label_column,
            ignore=self.ignored_columns or [],
            keep=self.forced_feature_columns or [],
        )
        return list(map(replace_outliers, tasks))

    def serialize_options(self) -> dict[str, Any]:
        """Return the method, the preset and the seeds, for `--json`."""
        fields: dict[str, Any] = {"method": self.ruler.method, "preset": self.preset}
        if self.preset != "default":
            fields["our_choices"] = PRESETS[self.preset].our_choices
        return fields | {"seeds": self.seeds}


def serialize_schemas(tasks: list[Task]) -> dict[str, dict[str, Any]]:
    """Return the schema of each task that is a table, by task name, for `--json`."""
    return {task.name: asdict(task.schema) for task in tasks if task.schema}


def describe_columns(tasks: list[Task]) -> Iterator[str]:
    """Yield a line for each table, with its label, its features and its ignored columns."""
    for name, schema in {task.name: task.schema for task in tasks if task.schema}.items():
        features = _format_column_names(
            [f"{c} (categorical)" if c in schema.categorical else c for c in schema.features]
        )
        ignored = f"; ignored {_format_column_names(schema.ignored)}" if schema.ignored else ""
        yield f"columns of {name}: label {schema.label}; features {features}{ignored}"


def _format_column_names(names: Sequence[str]) -> str:
    suffix = f", … ({len(names):,} in all)" if len(names) > _MAX_LISTED_COLUMNS else ""
    return ", ".join(names[:_MAX_LISTED_COLUMNS]) + suffix
