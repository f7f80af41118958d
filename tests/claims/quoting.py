"""Compare the numbers that a claim's prose quotes with the values that its checks compute."""

import re

from paperaudit import digits


def quoted(evidence, name, computed, text):
    """Assert that the claim's prose quotes `computed` correctly, and record the value.

    Args:
        evidence: The check's `evidence` fixture.
        name: The name under which the value is recorded.
        computed: The value that the check computed.
        text: The number as it appears in the claim's finding, counterexample or repair.

    Raises:
        LookupError: If none of those three fields contains `text`.
        AssertionError: If `computed` does not round to `text`.
    """
    __tracebackhide__ = True
    claim = evidence.claim
    prose = " ".join(filter(None, [claim.finding, claim.counterexample, claim.repair]))
    if not re.search(rf"(?<![\d.]){re.escape(text)}(?![.,]?\d)", prose):
        raise LookupError(f"{claim.id} does not quote {text} in the spec")
    if not digits.rounds_to(float(computed), text.replace(",", "")):
        raise AssertionError(f"{name}: the spec quotes {text}, computed {computed!r}")
    evidence.value(name, computed)
