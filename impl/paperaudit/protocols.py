"""Flatten, override and compare the protocol of an experiment at one scale.

A protocol is flat. It has the keys `rule`, `decided_at` and `seeds`, a key `thresholds.NAME` for
each threshold, a key for each setting, and `given` if the claim has a set-up from its source.
"""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from paperaudit.claims import Experiment
from paperaudit.errors import AuditError
from paperaudit.records import Change, Scale

MAX_SEEDS = 1000

_THRESHOLD_PREFIX = "thresholds."
_SPEC_ONLY_KEYS = ("rule", "decided_at", "given")

type FlatProtocol = dict[str, Any]


@dataclass(frozen=True)
class Overrides:
    """The changes that `--set KEY=VALUE` and `--seeds N` make to a protocol; false if empty.

    Attributes:
        values: The new value of each key of the flat protocol. None removes the key.
        seed_count: The number of seeds, or None to use those of the protocol.
    """

    values: dict[str, Any] = field(default_factory=dict)
    seed_count: int | None = None

    @classmethod
    def parse(cls, assignments: Iterable[str], seed_count: int | None) -> "Overrides":
        """Parse the command-line options.

        Args:
            assignments: The `KEY=VALUE` arguments of `--set`. A value is JSON, or else plain text,
                and `null` removes its key.
            seed_count: The argument of `--seeds`, or None.

        Raises:
            AuditError: If an assignment is malformed or names a key that only the spec can set, or
                `seed_count` is not between 1 and `MAX_SEEDS`.
        """
        values = {}
        for assignment in assignments:
            key, separator, text = (part.strip() for part in assignment.partition("="))
            key = key.removeprefix("settings.")
            if not (key and separator and text):
                raise AuditError(f"--set takes KEY=VALUE, not {assignment!r}")
            if key in _SPEC_ONLY_KEYS:
                raise AuditError(f"--set cannot change {key}; edit a copy of the spec instead")
            try:
                values[key] = json.loads(text)
            except ValueError:
                values[key] = text
        if seed_count is not None and not 1 <= seed_count <= MAX_SEEDS:
            raise AuditError(f"--seeds must lie between 1 and {MAX_SEEDS:,}, not {seed_count}")
        return cls(values, seed_count)

    def __bool__(self) -> bool:
        return bool(self.values or self.seed_count)

    def apply(self, protocol: FlatProtocol) -> FlatProtocol:
        """Return a copy of `protocol` with the overrides. New seeds count up from its maximum.

        Raises:
            AuditError: If a value is invalid for its key, or `protocol` lacks a required key.
        """
        for key, value in self.values.items():
            _validate_override(key, value, protocol)
        changed = {
            key: value for key, value in (protocol | self.values).items() if value is not None
        }
        if self.seed_count:
            first_new_seed = max(changed["seeds"]) + 1
            new_seeds = range(first_new_seed, first_new_seed + self.seed_count)
            changed["seeds"] = [*changed["seeds"], *new_seeds][: self.seed_count]
        return changed

    def format_options(self) -> list[str]:
        """Return the command-line options that `parse` reads as these overrides."""
        options = [f"--set={_format_assignment(*item)}" for item in self.values.items()]
        return options + [f"--seeds={self.seed_count}"] * bool(self.seed_count)


def _validate_override(key: str, value: Any, protocol: FlatProtocol) -> None:
    if key == "seeds":
        seeds = value if isinstance(value, list) else []
        are_valid = all(type(seed) is int and 0 <= seed < 2**31 for seed in seeds)
        if not (are_valid and 1 <= len(set(seeds)) == len(seeds) <= MAX_SEEDS):
            raise AuditError("--set seeds takes a list of different integers, such as [1,2,3]")
    elif key.startswith(_THRESHOLD_PREFIX):
        if key not in protocol:
            names = ", ".join(get_thresholds(protocol))
            raise AuditError(f"--set {key}: there is no such threshold; the rule has {names}")
        if type(value) not in (int, float) or not abs(value) < float("inf"):
            raise AuditError(f"--set {key} takes a finite number, not {value!r}")
    elif value is None and key not in protocol:
        raise AuditError(f"--set {key}=null: the experiment has no such setting")
    elif _THRESHOLD_PREFIX + key in protocol:
        raise AuditError(f"--set {key}: that is a threshold; write {_THRESHOLD_PREFIX}{key}")


def _format_assignment(key: str, value: Any) -> str:
    return f"{key}={json.dumps(value, ensure_ascii=False, separators=(',', ':'))}"


def flatten_protocol(experiment: Experiment, scale: Scale) -> FlatProtocol:
    """Return the flat protocol of `experiment` at `scale`, which must be one of its scales."""
    return {
        "rule": " ".join(experiment.rule.split()),
        "decided_at": experiment.decided_at,
        "seeds": experiment.scales[scale].seeds,
        **{_THRESHOLD_PREFIX + name: value for name, value in experiment.thresholds.items()},
        **experiment.get_settings(scale),
    }


def get_thresholds(protocol: Mapping[str, Any]) -> dict[str, float]:
    """Return the thresholds of the flat `protocol`, by their names without the prefix."""
    items = (item for item in protocol.items() if item[0].startswith(_THRESHOLD_PREFIX))
    return {key.removeprefix(_THRESHOLD_PREFIX): float(value) for key, value in items}


def get_settings(protocol: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of the flat `protocol`, without its rule, seeds and thresholds."""
    return {
        key: value
        for key, value in protocol.items()
        if key not in (*_SPEC_ONLY_KEYS, "seeds") and not key.startswith(_THRESHOLD_PREFIX)
    }


def list_changes(registered: FlatProtocol | None, used: FlatProtocol) -> list[Change]:
    """Return a change for each key whose value differs between two flat protocols.

    Args:
        registered: The registered protocol. If it is None, the only change is a new rule.
        used: The protocol that the experiment runs with.
    """
    if registered is None:
        return [Change(key="rule", used=used["rule"])]
    return [
        Change(key=key, registered=registered.get(key), used=used.get(key))
        for key in registered | used
        if registered.get(key) != used.get(key)
    ]


def format_rerun_options(changes: Sequence[Change]) -> str:
    """Return the shell-quoted `--set` options that reproduce `changes`, each after a space."""
    assignments = (
        _format_assignment(change.key, change.used)
        for change in changes
        if change.key not in _SPEC_ONLY_KEYS
    )
    return "".join(f" --set {shlex.quote(assignment)}" for assignment in assignments)
