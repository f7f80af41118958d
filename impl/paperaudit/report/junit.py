"""Render an audit as JUnit XML, with a test suite for each claim.

pytest's `--junitxml` cannot replace this: it writes a single suite from a live session, and has
neither the verdicts nor the errors that are only detected after the last test.
"""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from paperaudit.records import Audit

_TAG_BY_OUTCOME = {"failed": "failure", "error": "error", "not-run": "skipped"}
_TAG_BY_COUNT_ATTRIBUTE = {
    "tests": "testcase",
    "failures": "failure",
    "errors": "error",
    "skipped": "skipped",
}
_INVALID_XML_CHARACTER = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def render_junit(audit: Audit) -> str:
    """Return the XML. An error outside a check, such as an unused printed number, is a case too."""
    root = Element("testsuites", name="audit")
    for claim in audit.claims:
        suite = SubElement(root, "testsuite", name=claim.id)
        SubElement(SubElement(suite, "properties"), "property", name="verdict", value=claim.verdict)
        for check in claim.checks:
            _add_test_case(suite, check.nodeid, check.outcome, check.detail)
        if claim.verdict == "broken" and not any(check.failed for check in claim.checks):
            _add_test_case(suite, "verdict", "error", claim.reason)
    if audit.errors:
        suite = SubElement(root, "testsuite", name="the run")
        for number, error in enumerate(audit.errors, start=1):
            _add_test_case(suite, f"error {number}", "error", error)
    for element in [root, *root]:
        for attribute, tag in _TAG_BY_COUNT_ATTRIBUTE.items():
            element.set(attribute, str(len(list(element.iter(tag)))))
    indent(root)
    text = tostring(root, encoding="unicode", xml_declaration=False)
    return _INVALID_XML_CHARACTER.sub("\ufffd", text) + "\n"


def _add_test_case(suite: Element, name: str, outcome: str, detail: str | None) -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=name)
    if outcome in _TAG_BY_OUTCOME:
        text = (detail or "").strip() or "It was not selected."
        SubElement(case, _TAG_BY_OUTCOME[outcome], message=text.splitlines()[-1]).text = text
