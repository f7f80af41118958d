"""The locations of the spec, the records and the claim tests."""

import os
from pathlib import Path

from taskspace.experiments.records import RecordStore

_PACKAGE = Path(__file__).resolve().parents[1]

ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]
"""The root of the checkout, or of the copy of it that an installed wheel contains."""
SPEC = ROOT / "spec"


def get_record_store() -> RecordStore:
    """Return the project's records. New ones go to `TASKSPACE_RESULTS`, or else to `results/`.

    `results/` is in the checkout, or for an installed wheel in the working directory.
    """
    default_directory = Path("results") if ROOT.name == "bundled" else ROOT / "results"
    directory = Path(os.environ.get("TASKSPACE_RESULTS") or default_directory)
    return RecordStore(directory.expanduser().resolve(), [ROOT / "results"])
