"""Translate the setting names of the first released spec files into the current ones."""

from collections.abc import Mapping
from typing import Any

from taskspace.studies.versions import get_study_name

_STUDY_NAMES = {
    "densities": "checkpoint-density",
    "script": "released-script",
    "augmented": "augmented-mixture",
    "growing-weight": "proximal-growth",
    "tiny": "direct-minimisation",
}
_TRANSFER_NAMES = {
    "images": "training_size",
    "held_out": "held_out_size",
    "fresh": "disjoint_target",
    "repeat": "replicate",
    "side": "image_size",
    "speed_up": "step_divisor",
    "batch": "batch_size",
    "densities": "checkpoint_counts",
    "descents": "descent_steps",
    "may_not_settle": "allow_nonconvergence",
    "probe_side": "probe_image_size",
    "embedded": "task2vec_samples",
    "sets": "task_sets",
    "among": "included_sets",
    "without": "excluded_sets",
    "ways": "arms",
    "compare": "compared_arms",
    "beside": "secondary_settings",
    "beside_among": "secondary_sets",
}
_SUBSPACE_NAMES = {
    "amplitudes": "amplitude_range",
    "inputs": "input_range",
    "support": "support_size",
    "query": "query_size",
    "side": "grid_size",
    "hidden": "hidden_sizes",
    "meta_batch": "meta_batch_size",
    "clip": "max_gradient_norm",
    "sizes": "embedding_sizes",
    "reader_tasks": "decoder_tasks",
    "reader_steps": "decoder_steps",
}


def migrate_settings(settings: Mapping[str, Any], *, study: str | None = None) -> dict[str, Any]:
    """Return `settings` with the current names, including in nested tables of settings.

    Args:
        study: The study of the experiment, if `settings` are only a subset of its settings.

    >>> migrate_settings({"study": "tiny", "variants": [{"images": 5}]})
    {'study': 'direct-minimisation', 'variants': [{'training_size': 5}]}
    """
    is_subspace = (study or get_study_name(settings)) == "subspace"
    new_names = _SUBSPACE_NAMES if is_subspace else _TRANSFER_NAMES

    def migrate_table(table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table  # Validation reports the type error later.
        migrated = {new_names.get(name, name): value for name, value in table.items()}
        for name, value in migrated.items():
            if name == "study" and isinstance(value, str):
                migrated[name] = _STUDY_NAMES.get(value, value)
            elif name == "secondary_settings":
                migrated[name] = migrate_table(value)
            elif name == "variants" and isinstance(value, list):
                migrated[name] = list(map(migrate_table, value))
            elif name == "arms" and isinstance(value, dict):
                migrated[name] = {arm: migrate_table(changes) for arm, changes in value.items()}
        return migrated

    return dict(migrate_table(settings))
