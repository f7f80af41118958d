import shutil

import pytest

from paperaudit import store
from paperaudit.errors import AuditError
from paperaudit.publish import publish_audits
from paperaudit.spec import load_spec
from tests.paperaudit.conftest import CHECKS_FILE, FORMAT_1_DIRECTORY, SPEC_FILE, format_claim


def format_state(claim):
    """Return the verdict of `claim` and its flags, such as "holds recorded stale"."""
    flags = [
        flag for flag in ("modified", "provisional", "recorded", "stale") if getattr(claim, flag)
    ]
    return " ".join([claim.verdict, *flags])


def test_one_seed_never_replaces_three_and_the_named_scale_decides(project, publish_runs):
    for tier in "slow", "gpu":
        project.run_pytest("-m", tier, name=tier)
    project.run_pytest(name="quick")
    assert format_state(publish_runs("quick")["trial"]) == "holds provisional"
    assert format_state(publish_runs("gpu")["trial"]) == "inconclusive provisional"
    assert format_state(publish_runs("slow")["trial"]) == "not-reproduced"
    claims = publish_runs("quick", "gpu")
    assert format_state(claims["trial"]) == "not-reproduced recorded"
    assert {check.outcome for claim in claims.values() for check in claim.checks} == {"passed"}


def test_a_later_cpu_run_preserves_the_evidence_of_a_gpu_run(project, publish_runs):
    def list_gpu_checks(claims):
        return [check for claim in claims.values() for check in claim.checks if check.tier == "gpu"]

    project.run_pytest("-m", "gpu", name="gpu")
    published_checks = list_gpu_checks(publish_runs("gpu"))
    assert {(check.outcome, check.recorded) for check in published_checks} == {("passed", False)}
    project.run_pytest(name="quick")
    project.run_pytest("-m", "slow", name="slow")
    republished_checks = list_gpu_checks(publish_runs("quick", "slow"))
    assert republished_checks == [
        check.model_copy(update={"recorded": True}) for check in published_checks
    ]


def test_a_run_of_another_file_drops_no_stale_evidence(project, publish_runs):
    project.run_pytest("-m", "slow", name="slow")
    publish_runs("slow")
    project.edit_file(SPEC_FILE, "It holds if it works.", "It holds if it runs.")
    project.run_pytest(name="quick")
    assert format_state(publish_runs("quick")["trial"]) == "not-reproduced recorded stale"
    project.write_file("spec/more.toml", format_claim("more"))
    project.write_file(
        "tests/claims/test_more.py",
        "import pytest\n@pytest.mark.claim('more')\ndef test(): assert 1 < 2",
    )
    project.run_pytest("tests/claims/test_more.py", name="other")
    assert format_state(publish_runs("other")["trial"]) == "not-reproduced recorded stale"


def test_evidence_becomes_stale_if_its_claim_changes_but_not_if_code_changes(project, publish_runs):
    project.run_pytest(name="old")
    publish_runs("old")
    project.edit_file("abacus/products.py", "a * b", "b * a  # A comment.")
    project.edit_file(SPEC_FILE, 'choices = "None."', 'choices = "Reworded."')
    assert not any(claim.stale for claim in publish_runs().values())

    project.edit_file(SPEC_FILE, 'expect = "refuted"', 'expect = "holds"')
    claims = publish_runs()
    assert format_state(claims["primes"]) == "broken recorded stale"
    assert format_state(claims["squares"]) == "holds recorded"

    project.edit_file(SPEC_FILE, "Twelve squared is", "Twelve times twelve is")
    assert format_state(publish_runs()["squares"]) == "holds recorded stale"
    project.run_pytest("--claim", "squares", name="new")
    assert format_state(publish_runs("new", "old")["squares"]) == "holds"


def test_a_failure_persists_until_the_same_check_passes_in_a_later_run(
    project, publish_runs, monkeypatch
):
    project.run_pytest("-m", "gpu", name="early")
    with monkeypatch.context() as patch:
        patch.setenv("FAIL_ON_GPU", "1")
        project.run_pytest("-m", "gpu", name="failing")
    project.run_pytest(name="quick")
    project.run_pytest("-m", "gpu", name="late")
    assert publish_runs("failing")["squares"].verdict == "broken"
    assert publish_runs("quick", "early")["squares"].verdict == "broken"
    assert publish_runs("late")["squares"].verdict == "holds"


def test_a_renamed_check_is_removed_only_after_its_tier_has_run(project, publish_runs):
    project.run_pytest(name="quick")
    project.run_pytest("-m", "slow", name="slow")
    publish_runs("quick", "slow")
    project.edit_file(CHECKS_FILE, "def test_t", "def test_renamed_t")
    project.run_pytest(name="renamed")
    claims = publish_runs("renamed", "quick")
    assert [check.nodeid.split("::")[1] for check in claims["primes"].checks] == [
        "test_renamed_two"
    ]
    assert format_state(claims["trial"]) == "not-reproduced recorded"


def test_a_failure_on_another_spec_is_reported_as_an_error(project, publish_runs):
    project.run_pytest(name="passing")
    project.edit_file(SPEC_FILE, '"144"', '"145"')
    project.run_pytest(name="other")
    project.edit_file(SPEC_FILE, '"145"', '"144"')
    assert publish_runs("passing", "other")["squares"].verdict == "holds"
    assert (
        "squares failed in a run of another"
        in store.read_audit(project.root / "published").errors[0]
    )


def test_a_broken_claim_is_still_broken_when_it_is_stale(project, publish_runs):
    project.edit_file(SPEC_FILE, '"144"', '"144", cube = "1728"')
    project.run_pytest()
    publish_runs("last")
    project.edit_file(SPEC_FILE, "Twelve squared is", "Twelve times twelve is")
    assert format_state(publish_runs()["squares"]) == "broken recorded stale"


def test_a_failure_persists_through_an_import_error_and_is_removed_with_its_check(
    project, publish_runs
):
    project.edit_file(CHECKS_FILE, "assert not os.environ", "assert os.environ")
    project.run_pytest("-m", "gpu", name="failing")
    project.write_file("abacus/products.py", "def (")
    project.run_pytest(name="unreadable")
    assert publish_runs("failing", "unreadable")["primes"].verdict == "broken"
    project.write_file("abacus/products.py", "times = lambda a, b: b * a")
    project.run_pytest()
    assert [claim.verdict for claim in publish_runs("last").values()] == [
        "broken",
        "refuted",
        "inconclusive",  # The GPU's three seeds outrank the quick scale's one.
    ]
    project.edit_file(CHECKS_FILE, "def test_square_on", "def _square_on")
    project.run_pytest()
    assert format_state(publish_runs("last")["squares"]) == "holds"


def test_evidence_of_an_earlier_study_version_is_stale(project, publish_runs):
    project.run_pytest("-m", "slow", name="slow")
    claims = publish_runs("slow", is_outdated=lambda entry, check: check.tier == "slow")
    assert format_state(claims["trial"]) == "not-reproduced stale"


def test_a_modified_result_is_labelled_and_never_replaces_the_registered_one(project, publish_runs):
    project.run_pytest("-m", "slow", name="registered")
    project.run_pytest("-m", "slow", "--claim", "trial", "--set", "label=a b", name="modified")
    project.run_pytest(name="quick")
    publish_runs("registered")
    assert format_state(publish_runs("modified")["trial"]) == "refuted modified"
    page = (project.root / "published/index.html").read_text(encoding="utf-8")
    assert "does not follow the protocol that was registered" in page
    assert "--set &#39;label=&#34;a b&#34;&#39;" in page

    claim = publish_runs("quick")["trial"]
    assert format_state(claim) == "not-reproduced recorded"
    assert sum(check.modified for check in claim.checks) == 1
    project.run_pytest("-m", "slow", name="again")
    assert not any(check.modified for check in publish_runs("again")["trial"].checks)


def test_a_format_1_result_is_stale_if_its_claim_has_changed(tmp_path):
    shutil.copytree(FORMAT_1_DIRECTORY, tmp_path, dirs_exist_ok=True)
    spec_file = tmp_path / "sums.toml"
    spec_file.write_text(spec_file.read_text("utf-8").replace('"144"', '"145"'), "utf-8")
    audit = publish_audits([], tmp_path, load_spec(tmp_path))
    assert [claim.stale for claim in audit.claims] == [True, False, False]


def test_the_evidence_of_a_removed_claim_is_preserved(project, publish_runs):
    project.run_pytest("-m", "slow", name="slow")
    publish_runs("slow")
    project.edit_file(SPEC_FILE, '"trial"', '"other"')
    assert "trial" not in publish_runs()
    project.edit_file(SPEC_FILE, '"other"', '"trial"')
    assert format_state(publish_runs()["trial"]) == "not-reproduced recorded"


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"format": 1, "clai', "not an audit"), ('{"format": 3, "claims": []}', "newer format")],
)
def test_an_invalid_audit_is_rejected_and_not_overwritten(project, publish_runs, text, cause):
    project.write_file("published/audit.json", text)
    with pytest.raises(AuditError, match=cause):
        publish_runs()
    assert (project.root / "published/audit.json").read_text() == text


def test_format_1_is_read_without_loss(tmp_path):
    shutil.copy(FORMAT_1_DIRECTORY / "audit.json", tmp_path)
    stored = store.read_audit(tmp_path)
    audit = publish_audits([], tmp_path, load_spec(FORMAT_1_DIRECTORY))
    assert [claim.verdict for claim in audit.claims] == ["holds", "refuted", "not-reproduced"]
    assert audit.runs == stored.runs
    assert [claim.stale for claim in audit.claims] == [claim.stale for claim in stored.claims]
    for before, after in zip(stored.claims, audit.claims, strict=True):
        assert [check.findings for check in after.checks] == [
            check.findings for check in before.checks
        ]
    assert [(value.printed, value.status) for value in audit.claims[0].values] == [
        ("144", "agrees"),
        ("1.5", "erratum"),
    ]
