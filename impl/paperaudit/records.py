"""The schema of `audit.json`. The report of one run and the published audit share it."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, FiniteFloat, JsonValue, model_validator

from paperaudit.explorers import Explorer

Arithmetic = Literal["exact", "high-precision"]
Author = Literal["paper", "notes", "code", "audit"]
Bound = Literal["upper", "lower"]
Outcome = Literal["passed", "failed", "error", "not-run"]
Role = Literal["support", "counterexample", "auxiliary"]
Tier = Literal["quick", "slow", "gpu", "paper", "faults"]
Scale = Literal["smoke", "quick", "cpu", "gpu", "paper"]
Verdict = Literal[
    "holds",
    "conditional",
    "refuted",
    "not-reproduced",
    "inconclusive",
    "not-run",
    "untestable",
    "broken",
]

VERDICT_FLAGS = ("modified", "provisional", "stale")
"""The fields of `ClaimReport` that qualify its verdict wherever it is shown."""
AUDIT_SOURCE_NAME = "this audit"
"""The `source` of a claim that the audit itself makes."""
PARTIAL_RUN_INFIX = "-part-"
"""It occurs in the `selection` of a run that was restricted to some checks, or had overrides."""


class Record(BaseModel):
    """The base of the serialised models, which are immutable and reject unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Document(Record):
    """An audited document."""

    id: str
    name: str
    citation: str
    note: str | None = None
    outline: dict[str, list[str]] = {}
    """The document's sections and equations in order, each with the ids of its claims."""


class Headline(Record):
    """A main finding, which the report shows at its top."""

    title: str
    text: str
    """The text may contain a placeholder for a value, such as `<<claim/name:.2f>>`.

    `<<claim/name:printed>>` gives the number as its source prints it.
    """
    claims: dict[str, Verdict]
    """The ids of the claims that it depends on, each with the verdict that the text assumes."""


class Value(Record):
    """A computed number, and its comparison with the printed one if there is one."""

    name: str
    computed: FiniteFloat
    printed: str | None = None
    printed_by: Author | None = None
    status: Literal["agrees", "erratum", "mismatch"] | None = None
    """`erratum` is a difference that the spec explains, and `mismatch` one that it does not."""
    cause: str | None = None
    bound: Bound | None = None
    sampling_error: str | None = None
    sampling_basis: str | None = None


class Margin(Record):
    """A summary of the `Evidence.at_most` assertions with one name."""

    name: str
    cases: int
    worst: FiniteFloat
    """The maximum ratio of observed to allowed over the cases."""


class ExampleCounts(Record):
    """The numbers of examples that a Hypothesis test completed and discarded."""

    examples: int
    discarded: int


class PlantedFault(Record):
    """The fields of a `Fault`, and the node ids of the checks whose assertions failed on it."""

    mistake: str
    file: str
    right: str
    wrong: str
    caught_by: list[str]


class Table(Record):
    """A table that a check recorded, with its cells as text."""

    caption: str
    columns: list[str]
    rows: list[list[str]]


class Figure(Record):
    """A figure that a check recorded, as SVG text."""

    caption: str
    svg: str


class Decision(Record):
    """The result of an experiment's decision rule at one scale."""

    verdict: Literal["holds", "conditional", "refuted", "not-reproduced", "inconclusive"]
    reason: str
    scale: Scale
    seeds: list[int]


class Change(Record):
    """One difference between an experiment's registered protocol and the one that was used."""

    key: str
    registered: JsonValue = None
    used: JsonValue = None


class JobRecords(Record):
    """A summary of the job records that a check read."""

    count: int
    study_versions: dict[str, int]
    commits: list[str]
    hardware: list[str]


class Findings(Record):
    """Everything that one check recorded."""

    values: list[Value] = []
    margins: list[Margin] = []
    tables: list[Table] = []
    figures: list[Figure] = []
    explorers: list[Explorer] = []
    data: dict[str, str] = {}
    """The SHA-256 of each input that the check read, by name.

    In evidence that predates job records, a directory's hash is that of the `sha256sum` lines of
    its files, sorted by relative path.
    """
    job_records: JobRecords | None = None
    changes: list[Change] = []
    """The differences from the experiment's registered protocol."""
    decision: Decision | None = None
    search: ExampleCounts | None = None
    """The example counts, if the check is a Hypothesis test."""
    planted: PlantedFault | None = None
    """The fault that a check of the `faults` tier planted."""


class Check(Record):
    """One pytest item with a `claim` marker, and its result."""

    nodeid: str
    outcome: Outcome = "not-run"
    tier: Tier = "quick"
    summary: str = ""
    """The check's docstring."""
    source: str = ""
    """The check's source code."""
    arithmetic: list[Arithmetic] = []
    """The kinds of arithmetic that the check uses besides floating point."""
    detail: str | None = None
    """The failure message, or the reason why the check was skipped."""
    role: Role | None = None
    """What a pass shows about the claim. Experiments and planted faults have no role."""
    legacy_verdict: Literal["holds", "conditional", "refuted"] | None = None
    """For a result recorded before checks had roles, the claim's `expect` at that time."""
    printed: list[str] = []
    """The names of the claim's printed numbers when the check ran."""
    findings: Findings = Findings()
    run: str | None = None
    """The id of the run that gave the result."""
    fingerprint: str = ""
    """The hash of the claim's entry in the spec when the check ran."""
    added_later: bool = False
    """Whether the check has never run, and did not exist when its tier last ran."""
    recorded: bool = False
    """Whether the result comes from an earlier publication."""
    stale: bool = False
    """Whether the claim or the version of its study has changed since the check ran."""

    @model_validator(mode="before")
    @classmethod
    def _migrate_supports(cls, data: Any) -> Any:
        """Read the former key `supports` as `legacy_verdict`; it does not determine a role."""
        if isinstance(data, dict) and "supports" in data:
            data = dict(data)
            if (verdict := data.pop("supports")) != "untestable":
                data["legacy_verdict"] = verdict
        return data

    @property
    def failed(self) -> bool:
        """Whether an assertion failed or the check crashed."""
        return self.outcome in ("failed", "error")

    @property
    def modified(self) -> bool:
        """Whether the check deviated from its experiment's registered protocol."""
        return bool(self.findings.changes)


class Run(Record):
    """The provenance of one pytest session."""

    id: str
    date: datetime
    selection: str
    """A name for the selected checks, such as `quick` or `slow-part-1a2b3c`."""
    commit: str | None = None
    hardware: str
    versions: dict[str, str]

    @property
    def is_partial(self) -> bool:
        """Whether the run was restricted to some checks of its tiers, or had overrides."""
        return PARTIAL_RUN_INFIX in self.selection


class ClaimReport(Record):
    """A claim's text, its verdict and the results of its checks."""

    id: str
    title: str
    topic: str
    by: Author
    source: str
    """The name of the document that makes the claim."""
    where: str
    statement: str
    given: dict[str, JsonValue] = {}
    rule: str | None = None
    choices: str | None = None
    verdict: Verdict
    reason: str
    counterexample: str | None = None
    repair: str | None = None
    rests_on: list[str] = []
    by_repair: list[str] = []
    scale: Scale | None = None
    """For an experiment, the scale that the verdict comes from."""
    provisional: bool = False
    """Whether the verdict is from another scale than `decided_at`, or from under three seeds."""
    recorded: bool = False
    """Whether a check behind the verdict is `recorded`."""
    stale: bool = False
    """Whether a check behind the verdict is `stale`."""
    modified: bool = False
    """Whether the verdict comes from settings, seeds or a rule other than the registered ones."""
    values: list[Value] = []
    checks: list[Check] = []

    def is_decided_by(self, check: Check) -> bool:
        """Return whether `check` recorded the decision that is this experiment's verdict."""
        decision = check.findings.decision
        return bool(decision and decision.scale == self.scale and check.modified == self.modified)

    @property
    def deciding_checks(self) -> list[Check]:
        """The checks for which `is_decided_by` is true."""
        return [check for check in self.checks if self.is_decided_by(check)]


class Snapshot(Record):
    """An earlier audit's verdicts and values, by claim id."""

    date: datetime
    commit: str | None = None
    verdicts: dict[str, Verdict]
    values: dict[str, dict[str, FiniteFloat]]


class Audit(Record):
    """The root object of `audit.json`."""

    format: Literal[1, 2] = 2
    """Format 1 lacks the fields `role`, `job_records`, `changes`, `added_later` and `modified`."""
    title: str | None = None
    introduction: str | None = None
    errors: list[str] = []
    """The failures of the latest runs that belong to no claim."""
    documents: list[Document] = []
    headlines: list[Headline] = []
    runs: list[Run] = []
    claims: list[ClaimReport]
    retired: list[ClaimReport] = []
    """The claims that were removed from the spec, so that their evidence is not lost."""
    previous: Snapshot | None = None
    """The earlier audit that the report compares this one with."""

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        run_ids = {run.id for run in self.runs}
        for check in (check for claim in self.claims for check in claim.checks):
            if check.outcome != "not-run" and check.run not in run_ids:
                raise ValueError(f"the run of {check.nodeid} is not in `runs`")
        claim_ids = {claim.id for claim in self.claims}
        if any(not headline.claims.keys() <= claim_ids for headline in self.headlines):
            raise ValueError("a headline depends on a claim that is not in `claims`")
        return self

    @property
    def failed(self) -> bool:
        """Whether the audit has an error or a broken claim."""
        return bool(self.errors) or any(claim.verdict == "broken" for claim in self.claims)
