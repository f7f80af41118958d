"""The sentences on the set-up that follow a rule's reason."""

from taskspace.studies.formatting import format_range
from taskspace.studies.transfer_distance.formatting import format_correlation
from taskspace.studies.transfer_distance.grouping import Records, list_accuracies
from taskspace.studies.transfer_distance.matrices import FINE_TUNING, DistanceMatrices


def describe_networks(records: Records) -> str:
    """Return a sentence on the network and accuracy of the deciding paths, or "" if none has one.

    Records of the default preset decide only if the first record has that preset.
    """
    first_settings = records[0].settings
    deciding = [
        r for r in records if r.settings.preset != "default" or first_settings.preset == "default"
    ]
    if not (accuracies := list_accuracies(deciding)):
        return ""
    models = " or ".join(dict.fromkeys(record.settings.model for record in deciding))
    sizes = format_range((record.settings.training_size for record in deciding), ",")
    pixels = (
        f" at {first_settings.image_size} × {first_settings.image_size} pixels"
        if first_settings.image_size
        else ""
    )
    return (
        f"The network is {models}, on {sizes} training images a task{pixels}; held-out accuracy "
        f"at the deciding paths' ends is {format_range(accuracies, '.0%')}."
    )


def describe_comparison_network(matrices: DistanceMatrices) -> str:
    """Return a sentence on the network of a comparison and its accuracy."""
    settings = next(iter(matrices.records.values())).settings
    accuracies = [
        accuracy
        for name in matrices.task_sets
        for accuracy, _ in matrices.average_accuracies(name).values()
    ]
    return (
        f"The network is {settings.model}, on {settings.training_size} training images a task at "
        f"{settings.image_size} × {settings.image_size} pixels; a task's mean held-out accuracy is "
        f"{format_range(accuracies, '.0%')}."
    )


def describe_fine_tuning_validity(matrices: DistanceMatrices) -> str:
    """Return a warning if the rule uses fine-tuning and its length falls as its error rises."""
    if "repeat" not in matrices.arms:
        return ""
    if (r := matrices.correlate_with_error(matrices.largest_set, FINE_TUNING)) < 0:
        return (
            "Fine-tuning's length is a poor measure of difficulty here: its correlation with the "
            f"final error is {format_correlation(r)}."
        )
    return ""
