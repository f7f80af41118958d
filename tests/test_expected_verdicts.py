"""The roles of our checks determine each mathematical verdict, whatever `expect` says."""

import subprocess
import sys
from dataclasses import replace

from paperaudit import store
from paperaudit.spec import load_spec
from paperaudit.verdicts import build_claim_report
from taskspace.cli.project import ROOT, SPEC

SKIP_ALL_PLUGIN = """
import pytest

def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.skip)
"""


def collect_checks(directory):
    """Return the checks of each claim id, from a run that skips all of them."""
    (directory / "skip_all.py").write_text(SKIP_ALL_PLUGIN)
    command = [sys.executable, "-m", "pytest", "tests/claims", "-q", "-p", "skip_all"]
    command += ["-p", "no:cacheprovider", "-o", f"pythonpath={directory}"]
    command += ["-o", f"audit_run={directory}"]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return {claim.id: claim.checks for claim in store.read_audit(directory).claims}


def test_every_other_value_of_expect_breaks_each_claim(tmp_path):
    checks_by_claim = collect_checks(tmp_path)
    observed, expected = {}, {}
    for claim_id, entry in load_spec(SPEC).entries.items():
        if entry.claim.expect in (None, "untestable"):
            continue
        # No check ran, so no printed number was compared.
        update = {"outcome": "passed", "printed": []}
        checks = [check.model_copy(update=update) for check in checks_by_claim[claim_id]]
        for expect in "holds", "conditional", "refuted", "untestable":
            claim = entry.claim.model_copy(update={"expect": expect})
            observed[claim_id, expect] = build_claim_report(
                replace(entry, claim=claim), checks
            ).verdict
            expected[claim_id, expect] = expect if expect == entry.claim.expect else "broken"
    assert set(expected.values()) == {"holds", "conditional", "refuted", "broken"}
    assert observed == expected
