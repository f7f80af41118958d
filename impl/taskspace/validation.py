"""Argument checks that several packages share."""

from taskspace.errors import InputError


def check_tau(tau: float) -> None:
    """Raise `InputError` unless 0 ≤ `tau` ≤ 1."""
    if not 0 <= tau <= 1:
        raise InputError(f"tau must lie between 0 and 1, not {tau}")
