"""What the docstrings, the manual and the README show is true."""

import doctest
import importlib
import pkgutil
import re
from collections import Counter
from pathlib import Path

import pytest

from paperaudit import mathml, store
from paperaudit.report.overview import Overview

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("package", ["taskspace", "paperaudit"])
def test_docstring_examples_pass(package):
    modules = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    results = [doctest.testmod(importlib.import_module(module.name)) for module in modules]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize(
    "name", ["dimension", "distances", "engine", "mantel", "meta-learning", "tasks"]
)
def test_manual_examples_pass(name, tmp_path, monkeypatch):
    monkeypatch.setenv("TASKSPACE_CACHE", str(tmp_path))
    page = ROOT / "docs" / f"{name}.md"
    result = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert result.attempted > 0
    assert result.failed == 0


def test_every_link_resolves_to_a_file_and_a_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (path or page.name)
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
                assert anchor.replace("-", " ") in [h.replace("-", " ") for h in headings], anchor


def test_readme_shows_the_published_verdicts():
    text, claims = (
        (ROOT / "README.md").read_text("utf-8"),
        store.read_audit(ROOT / "reports").claims,
    )
    shown = re.findall(r"^\| `(.+?)` .*\| \*\*(.+?)\*\*", text, re.M)
    assert shown
    assert set(shown) <= {(claim.id, claim.verdict) for claim in claims}
    counts = {name: int(count) for count, name in re.findall(r"(\d+) `([a-z-]+)`", text)}
    assert counts == Counter(claim.verdict for claim in claims)


def test_every_published_finding_and_formula_renders():
    """A bad formula in a docstring would show as typed, and a finding would be withdrawn."""
    audit = store.read_audit(ROOT / "reports")
    for check in (check for claim in audit.claims for check in claim.checks):
        mathml.render_mathml(check.summary)
    headlines = Overview(audit).render_headlines()
    assert headlines
    assert [finding.title for finding in headlines if not finding.text] == []
