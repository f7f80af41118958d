"""Compare a computed value with a printed number of the spec, which may be an erratum."""

from paperaudit.claims import PrintedNumber
from paperaudit.digits import parse_number, rounds_to


def describe_mismatch(
    printed: PrintedNumber, computed: float, reproduced: float | None
) -> str | None:
    """Return how `computed` contradicts the spec's entry `printed`, or None if it does not.

    For an erratum, `computed` must differ from the printed value and round to the correct one, and
    either `reproduced` or the entry's `off_by` must account for the printed digits.
    """
    is_match = _matches_printed_value(printed, computed)
    if printed.correct is None:
        return None if is_match else f"printed {printed.value}, computed {computed!r}"
    if is_match:
        return f"{printed.value} is listed as an erratum, yet {computed!r} agrees with it"
    if not rounds_to(computed, printed.correct):
        return f"the spec's correct value is {printed.correct}, computed {computed!r}"
    if reproduced is None and printed.off_by is None:
        return "an erratum needs `reproduced=` in the check, or `off_by` in the spec"
    if reproduced is not None and not _matches_printed_value(printed, reproduced):
        return f"the stated cause gives {reproduced!r}, not the printed {printed.value}"
    error = float(parse_number(printed.value)) - computed
    if printed.off_by is not None and not rounds_to(error, printed.off_by):
        return f"printed {printed.value} is off by {error!r}, not by {printed.off_by}"
    return None


def _matches_printed_value(printed: PrintedNumber, computed: float) -> bool:
    """Return whether `computed` rounds to the value or obeys its bound, up to sampling error."""
    sampling_error = float(parse_number(printed.sampled.error)) if printed.sampled else 0.0
    excess = computed - float(parse_number(printed.value))
    if printed.bound:
        return (excess if printed.bound == "upper" else -excess) <= sampling_error
    return rounds_to(computed, printed.value, slack=sampling_error)
