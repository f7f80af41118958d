"""Parse, compare and format numbers as a document prints them. The digits set the tolerance."""

import math
import re
from decimal import Decimal

_NUMBER_PATTERN = re.compile(r"[-+−]?(\d+(\.\d+)?|\.\d+)([eE][-+−]?\d{1,3})?")


def parse_number(printed: str) -> Decimal:
    """Return the exact value of a decimal such as "0.670", "−1.8" or "4e-18".

    Raises:
        ValueError: If `printed` is not such a decimal, or overflows a float.
    """
    ascii_text = printed.replace("−", "-")
    if not _NUMBER_PATTERN.fullmatch(printed) or math.isinf(float(ascii_text)):
        raise ValueError(f'{printed!r} is not a number such as "0.670", "-1.8" or "4e-18"')
    return Decimal(ascii_text)


def format_number(value: float, format_spec: str = "g") -> str:
    """Return `format(value, format_spec)` with typographic minus signs."""
    return format(value, format_spec).replace("-", "−")


def compute_half_unit(printed: str) -> float:
    """Return half a unit of the last digit of `printed`, which is its maximum rounding error.

    Raises:
        ValueError: If `printed` is not a decimal number.

    Example:
        >>> compute_half_unit("0.670")
        0.0005
    """
    return float(Decimal(5).scaleb(int(parse_number(printed).as_tuple().exponent) - 1))


def rounds_to(computed: float, printed: str, *, slack: float = 0.0) -> bool:
    """Return whether `computed` rounds to `printed`. An exact tie may round in either direction.

    Args:
        computed: The value to compare.
        printed: A decimal, whose last digit sets the tolerance to half a unit.
        slack: An absolute amount that is added to the tolerance.

    Raises:
        ValueError: If `printed` is not a decimal number.

    Example:
        >>> rounds_to(0.674, "0.67"), rounds_to(0.674, "0.670")
        (True, False)
    """
    error = abs(float(Decimal(computed) - parse_number(printed)))
    return error <= compute_half_unit(printed) * (1 + 1e-9) + slack
