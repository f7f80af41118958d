"""Read a check's claim, role and tier from its pytest markers, and the tiers that a run selects."""

import re

import pytest

from paperaudit.records import Role, Tier

_OPT_IN_TIERS: tuple[Tier, ...] = ("faults", "paper", "gpu", "slow")
_ROLE_MARKERS: tuple[Role, ...] = ("counterexample", "auxiliary")


def get_claim_id(item: pytest.Item) -> str | None:
    """Return the id in the `claim` marker of `item`, or None if it has no such marker.

    Markers with several ids, or with none, give a string that is not a valid id.
    """
    markers = list(item.iter_markers("claim"))
    claim_ids = dict.fromkeys(str(claim_id) for marker in markers for claim_id in marker.args)
    return ", ".join(claim_ids) if markers else None


def get_role(item: pytest.Item) -> Role | None:
    """Return the role in the markers of `item`: `support` by default, and None if they conflict."""
    roles = [role for role in _ROLE_MARKERS if item.get_closest_marker(role)] or ["support"]
    return roles[0] if len(roles) == 1 else None


def get_tier(item: pytest.Item) -> Tier:
    """Return the first of `faults`, `paper`, `gpu` and `slow` that marks `item`, or `quick`."""
    return next((tier for tier in _OPT_IN_TIERS if item.get_closest_marker(tier)), "quick")


def get_selected_tiers(config: pytest.Config) -> list[str]:
    """Return the words of the `-m` expression, and `paper` under `--scale paper`."""
    words = re.findall(r"[^\W_]+", config.getoption("markexpr"))
    if config.getoption("scale") == "paper" and "paper" not in words:
        words.append("paper")
    return words
