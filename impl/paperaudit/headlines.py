"""Validate and render headlines: text from the spec, with placeholders for recorded values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from paperaudit.mathml import validate_formulas
from paperaudit.records import VERDICT_FLAGS, ClaimReport, Headline

# `<<claim id/value name:format>>`, where the format is such as `.2f` or `printed`.
_PLACEHOLDER_PATTERN = re.compile(r"<<([a-z0-9-]+)/(.+?):(,?\.\d[fg%]|printed)>>")


@dataclass(frozen=True)
class RenderedHeadline:
    """A headline with its placeholders replaced, and the claims that it depends on."""

    title: str
    text: str
    """Empty if the evidence no longer supports the headline; `warnings` then gives the reason."""
    claims: list[ClaimReport]
    warnings: list[str]


def validate_headline(headline: Headline) -> Headline:
    """Return `headline`, or raise `ValueError` if a formula or a placeholder in it is invalid."""
    validate_formulas(headline.title)
    validate_formulas(headline.text)
    if "<<" in _PLACEHOLDER_PATTERN.sub("", headline.text):
        raise ValueError("write a number as <<claim/name of its value:.2f>>")
    quoted_ids = {match[1] for match in _PLACEHOLDER_PATTERN.finditer(headline.text)}
    if unlisted_ids := quoted_ids - set(headline.claims):
        raise ValueError(f"`text` quotes {min(unlisted_ids)}, which must be among its `claims`")
    return headline


def render_headline(
    headline: Headline, claims_by_id: Mapping[str, ClaimReport]
) -> RenderedHeadline:
    """Fill in the placeholders. The text is withdrawn if a verdict differs or a value is absent."""
    claims = [claims_by_id[claim_id] for claim_id in headline.claims]
    verdict_errors = [
        error
        for claim in claims
        if (error := _describe_verdict_mismatch(claim, headline.claims[claim.id]))
    ]
    value_errors = []

    def format_placeholder(match: re.Match[str]) -> str:
        claim_id, name, format_spec = match.groups()
        for value in (value for value in claims_by_id[claim_id].values if value.name == name):
            text = (
                value.printed if format_spec == "printed" else format(value.computed, format_spec)
            )
            if text:
                return text.replace("-", "−")
        value_errors.append(f"{claim_id} has no value “{name}”.")
        return ""

    text = _PLACEHOLDER_PATTERN.sub(format_placeholder, headline.text)
    errors = verdict_errors or list(dict.fromkeys(value_errors))
    flag_warnings = [
        f"{claim.id} is {flag}."
        for flag in VERDICT_FLAGS
        for claim in claims
        if getattr(claim, flag)
    ]
    return RenderedHeadline(headline.title, "" if errors else text, claims, errors + flag_warnings)


def _describe_verdict_mismatch(claim: ClaimReport, expected_verdict: str) -> str | None:
    if claim.verdict == "broken":
        return f"{claim.id} is broken."
    if claim.verdict == "not-run":
        return f"{claim.id} has not run."
    if claim.verdict != expected_verdict:
        return f"{claim.id} now has the verdict {claim.verdict}."
    return None
