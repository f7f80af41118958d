"""Aggregate the claims of an audit for the sections of the report that span several claims."""

from collections import Counter, defaultdict
from typing import NamedTuple

from paperaudit.explorers import Explorer
from paperaudit.headlines import RenderedHeadline, render_headline
from paperaudit.records import Audit, Check, ClaimReport, Document, Outcome, Tier, Verdict

_FAULTY_VERDICTS = ("refuted", "conditional", "not-reproduced")

type ClaimGroups = list[tuple[str, list[ClaimReport]]]
"""Headings in display order, each with its claims."""


class DependentClaim(NamedTuple):
    """A claim, and the faulty claims that it depends on directly or transitively."""

    claim: ClaimReport
    faulty_premises: list[ClaimReport]


class RecordedExplorer(NamedTuple):
    """An explorer, with the claim and the check that recorded it."""

    explorer: Explorer
    claim: ClaimReport
    check: Check


class Overview:
    """The queries over all claims of `audit` that the templates use."""

    def __init__(self, audit: Audit) -> None:
        self._audit = audit
        self._claims_by_id = {claim.id: claim for claim in audit.claims}
        self._checks = [check for claim in audit.claims for check in claim.checks]

    def render_headlines(self) -> list[RenderedHeadline]:
        """Return the audit's headlines with their placeholders replaced."""
        return [render_headline(headline, self._claims_by_id) for headline in self._audit.headlines]

    def count_verdicts_by_source(self) -> dict[str, Counter[Verdict]]:
        """Count the verdicts of each source that has claims. The documents come first."""
        counts_by_source: dict[str, Counter[Verdict]] = {
            document.name: Counter() for document in self._audit.documents
        }
        for claim in self._audit.claims:
            counts_by_source.setdefault(claim.source, Counter())[claim.verdict] += 1
        return {source: counts for source, counts in counts_by_source.items() if counts}

    def count_outcomes(self, *, faults: bool = False) -> Counter[Outcome]:
        """Count the outcomes in the `faults` tier if `faults` is true, or else in the others."""
        return Counter(
            check.outcome for check in self._checks if (check.tier == "faults") == faults
        )

    def count_not_run_by_tier(self) -> Counter[Tier]:
        """Count the checks of each tier that have not run."""
        return Counter(check.tier for check in self._checks if check.outcome == "not-run")

    def group_by_section(self, document: Document) -> ClaimGroups:
        """Group claims by the outline of `document`. Its claims that are not listed come last."""
        groups = [
            (section, self._get_claims(claim_ids))
            for section, claim_ids in document.outline.items()
        ]
        listed_ids = {claim.id for _, claims in groups for claim in claims}
        unlisted_claims = [
            claim
            for claim in self._audit.claims
            if claim.source == document.name and claim.id not in listed_ids
        ]
        return _drop_empty_groups([*groups, ("Elsewhere", unlisted_claims)])

    def group_errata_by_document(self) -> ClaimGroups:
        """Group the claims with errata. Repaired statements come before incorrect numbers."""
        remaining = {claim.id: claim for claim in self._audit.claims if _has_errata(claim)}
        groups = []
        for document in self._audit.documents:
            sections = self.group_by_section(document)
            claim_ids = dict.fromkeys(claim.id for _, claims in sections for claim in claims)
            errata = [remaining.pop(claim_id) for claim_id in claim_ids if claim_id in remaining]
            groups.append((document.name, sorted(errata, key=lambda claim: not claim.repair)))
        return _drop_empty_groups([*groups, ("Others", list(remaining.values()))])

    def group_dependent_claims(self) -> dict[str, list[DependentClaim]]:
        """Group the sources' claims that depend on a faulty claim.

        Returns:
            Under `repaired`, those that hold and assume a repair; under `independent`, those that
            hold without one; and under `open`, those with any other verdict.
        """
        groups: dict[str, list[DependentClaim]] = {"repaired": [], "independent": [], "open": []}
        for claim in (claim for claim in self._audit.claims if claim.by != "audit"):
            premises = self._list_transitive_premises(claim)
            if faulty := [premise for premise in premises if premise.verdict in _FAULTY_VERDICTS]:
                assumes_repair = any(premise.id in claim.by_repair for premise in faulty)
                kind = "repaired" if assumes_repair else "independent"
                kind = kind if claim.verdict == "holds" else "open"
                groups[kind].append(DependentClaim(claim, faulty))
        return groups

    def list_explorers(self) -> list[RecordedExplorer]:
        """Return one explorer for each id, preferring that of an experiment's deciding scale."""
        explorers_by_id: dict[str, RecordedExplorer] = {}
        for claim in self._audit.claims:
            for check in claim.checks:
                for explorer in check.findings.explorers:
                    if claim.is_decided_by(check) or explorer.id not in explorers_by_id:
                        explorers_by_id[explorer.id] = RecordedExplorer(explorer, claim, check)
        return list(explorers_by_id.values())

    def list_direct_dependents(self, claim: ClaimReport) -> list[ClaimReport]:
        """Return the claims whose `rests_on` lists `claim`."""
        return [other for other in self._audit.claims if claim.id in other.rests_on]

    def group_by_seeds(self) -> dict[tuple[int, ...], list[ClaimReport]]:
        """Group the experiments by the seeds that their verdict is based on."""
        groups = defaultdict(list)
        for claim in self._audit.claims:
            decisions = (check.findings.decision for check in claim.deciding_checks)
            for seeds in {tuple(decision.seeds) for decision in decisions if decision}:
                groups[seeds].append(claim)
        return dict(sorted(groups.items()))

    def group_by_input(self) -> dict[tuple[str, str], list[ClaimReport]]:
        """Group the claims by the name and SHA-256 of each input that their checks read."""
        groups = defaultdict(list)
        for claim in self._audit.claims:
            for key in {item for check in claim.checks for item in check.findings.data.items()}:
                groups[key].append(claim)
        return dict(sorted(groups.items()))

    def _get_claims(self, claim_ids: list[str]) -> list[ClaimReport]:
        """Return the claims with `claim_ids`, omitting the ids that are not in the audit."""
        claims_by_id = self._claims_by_id
        return [claims_by_id[claim_id] for claim_id in claim_ids if claim_id in claims_by_id]

    def _list_transitive_premises(self, claim: ClaimReport) -> list[ClaimReport]:
        """Return the claims that are reachable from `claim` by `rests_on`, breadth first."""
        queue = list(claim.rests_on)
        for claim_id in queue:  # The loop appends to the list that it iterates over.
            if premise := self._claims_by_id.get(claim_id):
                queue += [other_id for other_id in premise.rests_on if other_id not in queue]
        return self._get_claims(queue)


def _drop_empty_groups(groups: ClaimGroups) -> ClaimGroups:
    return [(heading, claims) for heading, claims in groups if claims]


def _has_errata(claim: ClaimReport) -> bool:
    has_incorrect_number = any(value.status == "erratum" for value in claim.values)
    return has_incorrect_number or bool(claim.repair and claim.by != "audit")
