"""Job records: one JSON file for each job, keyed by study version, settings, seed and data.

A key never includes source code, so editing the engine recomputes nothing; `replay` detects a
change of behaviour instead. The key of a GPU's job has `.cuda` after its seed.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    AwareDatetime,
    BaseModel,
    ConfigDict,
    NonNegativeFloat,
    ValidationError,
    model_validator,
)

from taskspace.atomic_write import write_atomically
from taskspace.errors import InputError

MAX_RECORD_BYTES = 64 * 2**20


class JobRecord(BaseModel):
    """One job's settings, provenance, and either `measurements` or `convergence_error`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    study: str
    study_version: int
    settings: dict[str, Any]
    seed: int
    data_hashes: dict[str, str]
    """The SHA-256 of each subset of decoded images and labels, and ResNet-50's revision."""
    commit: str | None
    date: AwareDatetime
    device: Literal["cpu", "cuda"]
    hardware: str
    library_versions: dict[str, str]
    run_seconds: NonNegativeFloat
    """The wall-clock time, including shared work that was not cached yet."""
    convergence_error: str | None = None
    """Why the job diverged. The verdict is then inconclusive, unless the rule allows for it."""
    measurements: dict[str, Any] | None = None
    """The fields that the study's `measurements.py` defines."""

    @model_validator(mode="after")
    def _require_one_outcome(self) -> Self:
        if (self.measurements is None) == (self.convergence_error is None):
            raise ValueError("give exactly one of `measurements` and `convergence_error`")
        return self

    def parse_as[Parsed: BaseModel](self, model: type[Parsed]) -> Parsed:
        """Return `model` with the fields `settings`, `seed` and each of the measurements.

        Raises:
            InputError: If the record does not match `model`.
        """
        try:
            return model.model_validate(
                {"settings": self.settings, "seed": self.seed, **(self.measurements or {})}
            )
        except ValidationError as error:
            raise InputError(
                f"the record of the study {self.study} with seed {self.seed} and date "
                f"{self.date.isoformat()} is damaged ({_describe_validation_error(error)}); "
                "restore it"
            ) from error

    def serialize(self) -> bytes:
        """Return JSON with a line for each field and each measurement. Floats round-trip."""
        fields = self.model_dump(mode="json", exclude={"measurements"})
        lines = [f" {_serialize_item(name, value)}" for name, value in fields.items()]
        if self.measurements is not None:
            items = (
                f"  {_serialize_item(name, value)}" for name, value in self.measurements.items()
            )
            lines.append(' "measurements":{\n' + ",\n".join(items) + "\n }")
        return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def _describe_validation_error(error: ValidationError) -> str:
    first_error = error.errors()[0]
    return f"{'.'.join(map(str, first_error['loc'])) or 'file'}: {first_error['msg']}"


def _serialize_item(name: str, value: object) -> str:
    """Return `"name":value` as compact JSON."""
    item = json.dumps({name: value}, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return item[1:-1]


def compute_job_id(study: str, version: int, settings: BaseModel, seed: int) -> str:
    """Return the part of a record's key that needs no data, as a relative path.

    A setting with its default value is omitted, so adding an optional setting changes no key.
    """
    explicit_settings = settings.model_dump(mode="json", exclude_defaults=True)
    return f"{study}/v{version}/{_hash_json(explicit_settings)[:16]}/seed{seed}"


def compute_record_key(job_id: str, data_hashes: Mapping[str, str]) -> str:
    """Return the record's path below the results directory, without the suffix."""
    return f"{job_id}-{_hash_json(dict(data_hashes))[:8]}"


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class RecordStore:
    """Records are written to `directory`, and read from it and from `read_only_directories`."""

    directory: Path
    read_only_directories: Sequence[Path] = ()

    def read(self, key: str) -> bytes | None:
        """Return the record of `key` as stored, or None."""
        return next((path.read_bytes() for path in self._find_files(f"{key}.json")), None)

    def write(self, key: str, result: bytes) -> None:
        """Store the serialized record `result` under `key` atomically."""
        path = self.directory / f"{key}.json"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"{path.parent} cannot be created: {error.strerror}; set TASKSPACE_RESULTS"
            ) from error
        with write_atomically(path) as temporary_file:
            temporary_file.write_bytes(result)

    def load_records(self, pattern: str) -> list[JobRecord]:
        """Return the records whose key matches the glob `pattern`, oldest first."""
        # A key has four path components. If two files share one, use the first, as `read` does.
        matches = list(self._find_files(f"{pattern}.json"))
        paths = {path.parts[-4:]: path for path in reversed(matches)}
        return sorted(map(read_record, paths.values()), key=lambda record: record.date)

    def _find_files(self, pattern: str) -> Iterator[Path]:
        for directory in *self.read_only_directories, self.directory:
            yield from directory.glob(pattern)


def read_record(path: Path) -> JobRecord:
    """Parse the record file at `path`.

    Raises:
        InputError: If the file is damaged, too large, or in a later format.
    """
    if path.stat().st_size > MAX_RECORD_BYTES:
        raise InputError(f"{path}: larger than {MAX_RECORD_BYTES // 2**20} MiB")
    try:
        return JobRecord.model_validate_json(path.read_bytes())
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("format",):
            raise InputError(f"{path}: written in a newer format; upgrade to open it") from error
        raise InputError(
            f"{path}: not a job record ({_describe_validation_error(error)}); restore it, or "
            "delete it to run the job again"
        ) from error
