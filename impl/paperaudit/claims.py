"""The schema of a spec file, which is UTF-8 TOML of up to 1 MiB."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    field_validator,
    model_validator,
)

from paperaudit.digits import parse_number
from paperaudit.headlines import validate_headline
from paperaudit.mathml import validate_formulas
from paperaudit.records import Author, Bound, Document, Headline, Scale

MIN_SEEDS = 3
"""The minimum number of seeds for a verdict that is not provisional."""


def _validate_numeral(text: str) -> str:
    parse_number(text)
    return text


Identifier = Annotated[str, StringConstraints(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$")]
Prose = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=10_000),
    AfterValidator(validate_formulas),
]
r"""Text that may contain one-line `$…$` formulas. Write a literal dollar sign as `\$`."""
Numeral = Annotated[str, AfterValidator(_validate_numeral)]


class _SpecModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class SamplingTolerance(_SpecModel):
    """The error allowed in a number that the source obtained by simulation, and its derivation."""

    error: Numeral
    """It is added to the tolerance of the comparison."""
    basis: Prose


class PrintedNumber(_SpecModel):
    """A number as its source prints it. With `correct` and `cause`, it is an erratum."""

    value: Numeral
    """A computed value must agree with it to half a unit of its last digit."""
    by: Author | None = None
    """Who printed the number; by default the claim's `printed_by`."""
    bound: Bound | None = None
    """Set if the source gives the number as a limit: "within 0.4%" is an upper bound."""
    sampled: SamplingTolerance | None = None
    correct: Numeral | None = None
    cause: Prose | None = None
    off_by: Numeral | None = None
    """`value` minus `correct`. It pins an erratum whose digits no check can reproduce."""

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, data: Any) -> Any:
        """Read a bare string as `{value = string}`."""
        if isinstance(data, int | float):
            raise ValueError("write the number in quotes, so that its digits are preserved")
        return {"value": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _validate_erratum(self) -> Self:
        if (self.correct is None) != (self.cause is None) or (self.off_by and not self.correct):
            raise ValueError("an erratum needs both `correct` and `cause`")
        return self


class ScaleProtocol(_SpecModel):
    """The seeds of one scale, and the settings that it overrides."""

    seeds: list[int] = Field(min_length=1)
    settings: dict[str, JsonValue] = {}

    @field_validator("seeds")
    @classmethod
    def _validate_distinct_seeds(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is repeated")
        return seeds


class Experiment(_SpecModel):
    """An experiment's settings and decision rule, which are written before it is run."""

    rule: Prose
    """The decision rule, in words. The study's `decisions.py` maps the claim id to its code."""
    choices: Prose
    """What this project chose where the source is silent, and why."""
    decided_at: Scale
    """The scale that decides. A verdict from any other scale is provisional."""
    needs: Prose | None = None
    """The data or hardware that the experiment requires."""
    thresholds: dict[str, float] = {}
    """The numbers in `rule`, by name."""
    settings: dict[str, JsonValue] = {}
    """The settings of the jobs, whose fields the experiment's study defines."""
    scales: dict[Scale, ScaleProtocol]

    @model_validator(mode="after")
    def _validate_deciding_scale(self) -> Self:
        protocol = self.scales.get(self.decided_at)
        if self.decided_at == "smoke" or protocol is None or len(protocol.seeds) < MIN_SEEDS:
            raise ValueError(f"`decided_at` must name a scale with {MIN_SEEDS} seeds or more")
        return self

    def get_settings(self, scale: Scale) -> dict[str, JsonValue]:
        """Return `settings` with the overrides of `scale`, which must be a key of `scales`."""
        return self.settings | self.scales[scale].settings


class Claim(_SpecModel):
    """One `[[claim]]` of a spec file: a statement, its source, and how it is decided."""

    id: Identifier
    title: Prose | None = None
    """The heading in the report; by default `id`."""
    by: Author
    """Who makes the claim: `code` is our reading of a release, and `audit` our own question."""
    where: Prose
    """The location in the source, such as "Eq. 1"."""
    statement: Prose
    expect: Literal["holds", "conditional", "refuted", "untestable"] | None = None
    """The verdict that the roles of its checks must give; any other breaks the claim."""
    pending: Prose | None = None
    """What must be implemented before the claim can have checks."""
    finding: Prose | None = None
    """What the passing checks show, or what an untestable claim lacks."""
    counterexample: Prose | None = None
    """The smallest counterexample."""
    repair: Prose | None = None
    """A corrected statement, which the checks also test."""
    rests_on: list[Identifier] = []
    """The claims that its argument uses. The report links them; no verdict depends on them."""
    by_repair: list[Identifier] = []
    """The faulty claims in `rests_on` whose repair the checks assume."""
    given: dict[str, JsonValue] = {}
    """The source's set-up, which a check reads as `evidence.given`."""
    printed_by: Author | None = None
    """Who printed the numbers in `printed`; by default `by`."""
    printed: dict[str, PrintedNumber] = {}
    """The numbers by name. The checks of the deciding tier must compare all of them."""
    tables: dict[str, str] = {}
    """The path of each printed table, relative to the spec directory."""
    experiment: Experiment | None = None

    @model_validator(mode="after")
    def _validate_decision_fields(self) -> Self:
        if [self.expect, self.experiment, self.pending].count(None) != 2:
            raise ValueError("give exactly one of `expect`, `experiment` and `pending`")
        if self.expect == "untestable" and self.finding is None:
            raise ValueError("`finding` must say what is missing from an untestable claim")
        return self

    @property
    def has_checks(self) -> bool:
        """Whether the claim must have checks: it is neither pending nor untestable."""
        return self.pending is None and self.expect != "untestable"


def _merge_tables(defaults: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `defaults` updated by `overrides`; a table that both have is merged key by key."""
    merged_tables = {
        key: defaults[key] | value
        for key, value in overrides.items()
        if isinstance(value, dict) and isinstance(defaults.get(key), dict)
    }
    return defaults | overrides | merged_tables


class SpecFile(_SpecModel):
    """The contents of one TOML file of the spec."""

    format: Literal[1] = 1
    title: str | None = None
    introduction: Prose | None = None
    """One file of the spec gives the report's `title` and `introduction`."""
    topic: str | None = None
    """The heading of the file's claims in the report; by default the file's stem."""
    order: int = 0
    """The sort key of the file among those of the spec."""
    sources: dict[Author, str] = {}
    """The id of the document that each value of `by` refers to in this file."""
    document: list[Document] = []
    headline: list[Annotated[Headline, AfterValidator(validate_headline)]] = []
    experiment: dict[str, Any] = {}
    """Default fields for every `[claim.experiment]` of the file. Tables are merged key by key."""
    claim: list[Claim] = []

    @model_validator(mode="before")
    @classmethod
    def _apply_experiment_defaults(cls, data: dict[str, Any]) -> dict[str, Any]:
        defaults, claims = data.get("experiment"), data.get("claim")
        if isinstance(defaults, dict) and isinstance(claims, list):
            for claim in claims:
                if isinstance(claim, dict) and isinstance(claim.get("experiment"), dict):
                    claim["experiment"] = _merge_tables(defaults, claim["experiment"])
        return data
