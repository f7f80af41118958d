"""The registry of studies, by name.

The setting `study` of an experiment selects one. `subspace`, the default, takes the fields of
`TrainingSettings` and `SubspaceSettings`; its job meta-trains one network, and measures it before
and after. The others take those of `TransferSettings`, and with `task_sets` those of `Comparison`;
their job takes one model from one task to another.
"""

from collections.abc import Mapping
from typing import Any

from taskspace.errors import InputError
from taskspace.experiments.study import Study
from taskspace.studies.subspace.study import SubspaceStudy
from taskspace.studies.transfer_distance.study import TRANSFER_STUDIES
from taskspace.studies.versions import get_study_name

STUDIES: dict[str, Study[Any]] = {"subspace": SubspaceStudy(), **TRANSFER_STUDIES}


def get_study(settings: Mapping[str, Any]) -> Study[Any]:
    """Return the study that an experiment's `settings` name.

    Raises:
        InputError: If there is no such study.
    """
    if (name := get_study_name(settings)) not in STUDIES:
        raise InputError(
            f"field 'experiment.settings.study': {name!r} is none of {', '.join(STUDIES)}"
        )
    return STUDIES[name]
