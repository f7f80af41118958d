"""Group unsorted items by a key."""

from collections.abc import Hashable, Iterable


def group_by_key[Key: Hashable, Item](pairs: Iterable[tuple[Key, Item]]) -> dict[Key, list[Item]]:
    """Return the items of the (key, item) `pairs` by key, in order of first appearance."""
    groups: dict[Key, list[Item]] = {}
    for key, item in pairs:
        groups.setdefault(key, []).append(item)
    return groups
