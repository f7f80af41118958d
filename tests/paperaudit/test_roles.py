"""The roles of a claim's checks give its verdict, and `expect` can only break it."""

import shutil
from dataclasses import replace

import pytest

from paperaudit import store
from paperaudit.publish import publish_audits
from paperaudit.records import Check
from paperaudit.spec import load_spec
from paperaudit.verdicts import build_claim_report
from tests.paperaudit.conftest import CHECKS_FILE, FORMAT_1_DIRECTORY, SPEC_FILE

PRIMES_MARKER = '@pytest.mark.claim("primes")'
VERDICTS = ["holds", "conditional", "refuted"]


def build_primes_report(expect, checks):
    """Return the report of `primes` with `expect`, and a passed check for each dict in `checks`."""
    entry = load_spec(FORMAT_1_DIRECTORY).entries["primes"]
    claim = entry.claim.model_copy(update={"expect": expect})
    passed = [
        Check(nodeid=f"test_{index}", outcome="passed", **fields)
        for index, fields in enumerate(checks)
    ]
    return build_claim_report(replace(entry, claim=claim), passed)


@pytest.mark.parametrize("expect", VERDICTS)
@pytest.mark.parametrize(
    ("roles", "verdict"),
    [
        (["support", "auxiliary"], "holds"),
        (["auxiliary", "counterexample"], "refuted"),
        (["support", "counterexample"], "conditional"),
    ],
)
def test_roles_give_the_verdict_and_another_expect_is_broken(roles, verdict, expect):
    report = build_primes_report(expect, [{"role": role} for role in roles])
    if expect == verdict:
        assert report.verdict == verdict
    else:
        assert report.verdict == "broken"
        assert report.reason == f"Its checks give {verdict}, but the spec expects {expect}."


@pytest.mark.parametrize("expect", VERDICTS)
@pytest.mark.parametrize(
    "checks",
    [
        [{"role": "auxiliary"}],
        [{"role": "support"}, {"role": "counterexample", "tier": "slow"}],
        [{"role": "support"}, {"supports": "refuted"}],
        [{"supports": "holds"}, {"supports": "refuted"}],
    ],
    ids=["only auxiliary", "later tier", "role and legacy verdict", "two legacy verdicts"],
)
def test_missing_or_conflicting_evidence_is_broken_for_every_expect(checks, expect):
    assert build_primes_report(expect, checks).verdict == "broken"


def test_a_partial_rerun_preserves_a_legacy_verdict_that_it_agrees_with():
    checks = [{"role": "support"}, {"supports": "conditional"}]
    assert build_primes_report("conditional", checks).verdict == "conditional"


def test_a_marker_on_one_parametrised_case_sets_its_role(project):
    cases = "[3, pytest.param(4, marks=pytest.mark.auxiliary)]"
    markers = f'{PRIMES_MARKER}\n@pytest.mark.parametrize("number", {cases})'
    project.add_check(markers, "assert number > 2", "test_extra(number)")
    assert project.run_pytest("-n2") == 1
    roles = [check["role"] for check in project.read_claim("primes")["checks"]]
    assert roles == ["counterexample", "support", "auxiliary"]
    assert all(f"Role: <strong>{role}</strong>" in project.read_page() for role in roles)
    assert project.read_claim("primes")["reason"].startswith("Its checks give conditional")
    assert not any("role" in check for check in project.read_claim("trial")["checks"])


def test_two_role_markers_fail_the_run_and_give_no_verdict(project):
    project.edit_file(CHECKS_FILE, PRIMES_MARKER, f"{PRIMES_MARKER}\n@pytest.mark.auxiliary")
    assert project.run_pytest() == 1
    assert "is marked both" in project.read_audit()["errors"][0]
    assert project.read_verdicts()["primes"] == "not-run"


def test_an_unmarked_counterexample_is_reported_with_the_missing_marker(project):
    project.edit_file(CHECKS_FILE, "@pytest.mark.counterexample\n", "")
    assert project.run_pytest() == 1
    assert "pytest.mark.counterexample" in project.read_claim("primes")["reason"]


def test_untestable_is_broken_until_a_complete_run_finds_no_checks(project, publish_runs):
    project.run_pytest()
    publish_runs("last")
    project.edit_file(SPEC_FILE, 'expect = "refuted"', 'expect = "untestable"\nfinding = "F."')
    assert project.run_pytest("--claim", "squares") == 1
    assert publish_runs("last")["primes"].verdict == "broken"

    project.write_file("tests/claims/test_other.py", "raise ImportError")
    project.run_pytest("tests/claims/test_other.py")
    assert publish_runs("last")["primes"].verdict == "broken"

    project.write_file("tests/claims/test_other.py", "")
    project.edit_file(CHECKS_FILE, "def test_two", "def _two")
    assert project.run_pytest() == 0
    assert publish_runs("last")["primes"].verdict == "untestable"


@pytest.mark.parametrize("expect", [*VERDICTS, "untestable"])
def test_format_1_evidence_gives_only_its_recorded_verdict(tmp_path, expect):
    directory = shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "project")
    spec_file = directory / "sums.toml"
    replacement = f'expect = "{expect}"\nfinding = "F."'
    spec_text = spec_file.read_text("utf-8").replace('expect = "refuted"', replacement)
    spec_file.write_text(spec_text, "utf-8")
    for runs in (
        [],
        [store.read_audit(FORMAT_1_DIRECTORY)],
    ):  # The second pass reads what the first one wrote.
        audit = publish_audits(runs, directory, load_spec(directory))
        primes = audit.claims[1]
        assert primes.verdict == ("refuted" if expect == "refuted" else "broken")
        assert [(check.role, check.legacy_verdict) for check in primes.checks] == [
            (None, "refuted")
        ]
