"""The version of each study. This module imports no numerical library.

A version is part of the key of every record. Increment it whenever a change makes the study's job
return different measurements, and then run `taskspace verify --record`.
"""

from collections.abc import Mapping
from typing import Any

STUDY_VERSIONS = {
    "subspace": 1,
    "distance": 1,
    "checkpoint-density": 1,
    "released-script": 1,
    "augmented-mixture": 1,
    "proximal-growth": 1,
    "direct-minimisation": 1,
    "vae": 1,
}


def get_study_name(settings: Mapping[str, Any]) -> str:
    """Return the study that an experiment's `settings` name; by default it is `subspace`."""
    return str(settings.get("study", "subspace"))
