"""Size limits for a task, a table of parameter rows and a distance matrix."""

from taskspace.errors import InputError

MAX_TASK_BYTES = 2 * 2**30
MAX_SAMPLES = 2_000_000
MAX_VALUES = 250_000_000
MAX_ROWS = 10_000
MAX_TASKS = 2000
MAX_MATRIX_BYTES = 32 * 2**20


def check_byte_count(byte_count: int, limit: int | None = None, name: str = "it") -> None:
    """Raise if `byte_count` exceeds `limit`, which defaults to `MAX_TASK_BYTES`."""
    if byte_count > (limit := limit or MAX_TASK_BYTES):
        raise InputError(f"{name} is larger than {limit // 2**20:,} MiB; save less data")


def check_task_count(task_count: int) -> None:
    """Raise if a distance matrix has more than `MAX_TASKS` rows."""
    if task_count > MAX_TASKS:
        raise InputError(f"it has too many rows; the limit is {MAX_TASKS:,} tasks")


def check_rows_shape(row_count: int, parameter_count: int) -> None:
    """Raise if parameter rows exceed `MAX_ROWS` or `MAX_VALUES`."""
    if row_count > MAX_ROWS or row_count * parameter_count > MAX_VALUES:
        limit = f"{MAX_ROWS:,} rows" if row_count > MAX_ROWS else f"{MAX_VALUES:,} values"
        raise InputError(f"it has more than {limit}; use fewer tasks or parameters")


def check_task_shape(
    sample_count: int, feature_count: int, remedy: str = "use fewer or smaller samples"
) -> None:
    """Raise if a task exceeds `MAX_SAMPLES` or `MAX_VALUES`."""
    if sample_count > MAX_SAMPLES or sample_count * feature_count > MAX_VALUES:
        raise InputError(
            f"{sample_count:,} samples of {feature_count:,} values exceed the limit of "
            f"{MAX_SAMPLES:,} samples and {MAX_VALUES:,} values in all; {remedy}"
        )
