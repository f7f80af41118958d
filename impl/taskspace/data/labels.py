"""Check class names, and match two lists of task names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping

from taskspace.data.text import MISSING, normalize_name
from taskspace.errors import InputError


def check_class_names(locations: Mapping[str, str], kind: str = "label") -> None:
    """Raise for a missing label or category, or one in two spellings, with the name's location."""
    spellings: dict[str, str] = {}
    symbols = ("-", "--", ".") if kind == "label" else ("-",)
    for name, location in locations.items():
        if MISSING.fullmatch(normalize_name(name)) and name not in symbols:
            raise InputError(
                f"{location}: the {kind} is missing ({name!r}); name it, or drop the sample"
            )
        key = unicodedata.normalize("NFKC", normalize_name(name)).casefold()
        first = spellings.setdefault(key.removesuffix(".").removeprefix("#"), name)
        # A letter may be a class in each case.
        if first != name and (len(first + name) > 2 or kind != "label"):
            raise InputError(
                f"{location}: the {kind} {name!r} is also spelled {first!r}; "
                "spell it one way, or rename one"
            )


def make_r_name(name: str) -> str:
    """Return, in lower case, the name that R's `make.names` gives to a column.

    >>> make_r_name("1-Ash"), make_r_name("X1.ash")
    ('x1.ash', 'x1.ash')
    """
    key = re.sub(r"[^\w.]", ".", name.casefold())
    return key if re.match(r"[^\W\d_]|\.(?!\d)", name) else f"x{key}"


def check_unique_names(*name_lists: Collection[str]) -> None:
    """Raise if a list has a task name twice, in any letter case."""
    for names in name_lists:
        counts = Counter(map(str.casefold, names))
        for name in (name for name in names if counts[name.casefold()] > 1):
            raise InputError(f"the task name {name!r} is repeated")


def match_names(expected: Collection[str], names: Collection[str]) -> list[int]:
    """Return the index in `names` of each of `expected`, whatever its case or R's rewriting.

    >>> match_names(("b", "A"), ("a", "b"))
    [1, 0]
    """
    check_unique_names(expected, names)
    for make_key in str.casefold, make_r_name:
        indices = {make_key(name): index for index, name in enumerate(names)}
        if sorted(map(make_key, expected)) == sorted(indices) and len(indices) == len(names):
            return [indices[make_key(name)] for name in expected]
    shared = {*map(str.casefold, expected)} & {*map(str.casefold, names)}
    unmatched = next(name for name in (*expected, *names) if name.casefold() not in shared)
    hint = "" if shared else "; if they are the words of a title, remove it"
    raise InputError(f"the task names differ: {unmatched!r} has no counterpart{hint}")
