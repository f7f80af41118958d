import pytest

from tests.paperaudit.conftest import CHECKS_FILE, SPEC_FILE, SQUARES_MARKER, format_claim

EXPECTED_VERDICTS = {"squares": "holds", "primes": "refuted", "trial": "holds"}
serial_and_parallel = pytest.mark.parametrize("workers", ["-n0", "-n2"])


def test_parallel_and_serial_runs_give_the_same_evidence(project):
    def read_claims_without_run_ids():
        return [
            claim | {"checks": [check | {"run": ""} for check in claim["checks"]]}
            for claim in project.read_audit()["claims"]
        ]

    assert project.run_pytest() == 0
    serial_claims = read_claims_without_run_ids()
    assert project.run_pytest("-n2") == 0
    assert read_claims_without_run_ids() == serial_claims
    assert project.read_verdicts() == EXPECTED_VERDICTS
    assert project.read_outcomes("primes") == {"test_two": "passed"}
    assert project.read_outcomes("squares")["test_square_on_gpu"] == "not-run"
    assert project.read_claim("trial")["provisional"]
    squares = project.read_claim("squares")
    assert [
        (value["name"], value["printed"], value["computed"]) for value in squares["values"]
    ] == [("square", "144", 144)]
    assert squares["checks"][1]["findings"]["margins"] == [
        {"name": "size", "cases": 3, "worst": 0.9}
    ]


@serial_and_parallel
def test_a_changed_printed_number_breaks_only_its_claim(project, workers):
    project.edit_file(SPEC_FILE, '"144"', '"145"')
    assert project.run_pytest(workers) == 1
    assert project.read_verdicts() == EXPECTED_VERDICTS | {"squares": "broken"}
    assert project.read_claim("squares")["values"][0]["status"] == "mismatch"
    assert "printed 145, computed 144" in project.read_page()


def test_a_printed_number_that_no_check_compares_breaks_its_claim(project):
    project.edit_file(SPEC_FILE, '"144"', '"144", cube = "1728"')
    assert project.run_pytest() == 1
    assert "cube" in project.read_claim("squares")["reason"]
    assert project.read_verdicts()["squares"] == "broken"


@pytest.mark.parametrize(
    ("marker", "body", "outcome", "verdict", "status"),
    [
        ("", "assert 1 == 2", "failed", "broken", 1),
        ("", "1 / 0", "error", "broken", 1),
        ("", "request.addfinalizer(lambda: 1 / 0)", "error", "broken", 1),
        ("@pytest.mark.xfail", "assert 1 == 2", "error", "broken", 1),
        ("", "evidence.printed('square', 1); pytest.skip()", "failed", "broken", 1),
        ("", "pytest.skip('no data')", "not-run", "not-run", 0),
    ],
)
def test_outcomes_are_distinct_from_verdicts(project, marker, body, outcome, verdict, status):
    project.add_check(f"{SQUARES_MARKER}\n{marker}", body, "test_extra(request, evidence)")
    assert project.run_pytest() == status
    assert project.read_outcomes("squares")["test_extra"] == outcome
    assert project.read_verdicts() == EXPECTED_VERDICTS | {"squares": verdict}
    assert str(project.root) not in project.read_page()


@pytest.mark.parametrize(
    "selection", [["-k", "test_square"], ["tests/claims/test_sums.py::test_square"], ["-m", "gpu"]]
)
def test_a_subset_of_a_claims_checks_gives_no_verdict(project, selection):
    assert project.run_pytest(*selection) == 0
    assert "passed" in project.read_outcomes("squares").values()
    assert project.read_verdicts()["squares"] == project.read_verdicts()["primes"] == "not-run"


def test_claim_option_selects_and_every_claim_is_still_reported(project):
    assert project.run_pytest("--claim", "primes", "-n2") == 0
    assert project.read_verdicts() == {
        "squares": "not-run",
        "primes": "refuted",
        "trial": "not-run",
    }
    assert project.run_pytest("--claim", "prime") == pytest.ExitCode.USAGE_ERROR
    project.result.stderr.fnmatch_lines(["*no claim is called 'prime'*"])


def test_excluding_one_tier_does_not_select_another(project):
    assert project.run_pytest("-m", "not slow") == 0
    assert project.read_outcomes("squares")["test_square_on_gpu"] == "not-run"


@pytest.mark.parametrize(
    ("marker", "error"), [('@pytest.mark.claim("cubes")', "not 'cubes'"), ("", "no claim marker")]
)
def test_a_check_without_a_valid_claim_id_fails_the_run(project, marker, error):
    project.add_check(marker, "assert True")
    assert project.run_pytest("-n2") == 1
    assert error in project.read_audit()["errors"][0]


def test_a_testable_claim_needs_a_check_and_an_untestable_one_does_not(project):
    claims = format_claim("unchecked") + format_claim("vague", "untestable")
    project.write_file("spec/more.toml", claims)
    assert project.run_pytest() == 1
    assert project.read_verdicts() == EXPECTED_VERDICTS | {
        "unchecked": "broken",
        "vague": "untestable",
    }


@serial_and_parallel
def test_an_import_error_breaks_only_the_claims_of_its_file(project, workers):
    project.edit_file(CHECKS_FILE, '@pytest.mark.claim("primes")\ndef test_', "def _")
    project.write_file("tests/claims/test_primes.py", "import no_such_sieve")
    assert project.run_pytest(workers) == 1
    assert project.read_verdicts() == EXPECTED_VERDICTS | {"primes": "broken"}
    assert "no_such_sieve" in project.read_claim("primes")["checks"][0]["detail"]


@serial_and_parallel
def test_a_report_is_written_if_every_import_fails(project, workers):
    project.write_file("abacus/products.py", "def (")
    assert project.run_pytest(workers) == 1
    assert "could not be collected" in project.read_audit()["errors"][0]
    assert set(project.read_verdicts().values()) == {"broken"}


def test_an_import_error_breaks_only_the_claims_of_the_spec_file_in_the_same_topic(project):
    for topic in "algebra", "geometry":
        project.write_file(f"spec/{topic}/flow.toml", format_claim(topic))
    project.write_file("tests/claims/algebra/test_flow.py", "import no_such_module")
    assert project.run_pytest("tests/claims/algebra") == 1
    verdicts = project.read_verdicts()
    assert (verdicts["algebra"], verdicts["geometry"]) == ("broken", "not-run")
    assert project.read_claim("algebra")["checks"][0]["nodeid"] == "algebra/flow.toml::algebra"


def test_a_top_level_spec_file_matches_its_test_file_in_any_directory(project):
    project.write_file("spec/flow.toml", format_claim("flow"))
    project.write_file("tests/claims/algebra/test_flow.py", "import no_such_module")
    assert project.run_pytest("tests/claims/algebra") == 1
    verdicts = project.read_verdicts()
    assert (verdicts["flow"], verdicts["squares"]) == ("broken", "not-run")


def test_a_claims_checks_must_be_functions_of_one_file(project):
    project.add_check(
        f"class TestMore:\n  {SQUARES_MARKER}\n  def test_it(self): pass", "pass", "_()"
    )
    project.write_file(
        "tests/claims/test_z.py", f"import pytest\n{SQUARES_MARKER}\ndef test_it(): pass"
    )
    assert project.run_pytest() == 1
    assert [error.endswith("of one file.") for error in project.read_audit()["errors"]] == [
        True,
        True,
    ]


def test_an_experiment_whose_rule_is_never_applied_is_broken(project):
    project.edit_file(CHECKS_FILE, "evidence.decide(", "dict(verdict=")
    project.edit_file(CHECKS_FILE, 'verdict, "The rule was applied."', "verdict")
    assert project.run_pytest("-m", "claim or slow or gpu") == 1
    assert project.read_claim("trial")["reason"] == "No check applies its rule."


def test_the_previous_report_is_deleted_if_the_process_crashes(project):
    assert project.run_pytest() == 0
    project.add_check(SQUARES_MARKER, "os._exit(9)")
    assert project.run_pytest() == 9
    assert not list((project.root / "out/last").iterdir())


def test_a_crashed_worker_breaks_the_claim(project):
    project.add_check(SQUARES_MARKER, "os._exit(1)")
    assert project.run_pytest("-n2") == 1
    assert project.read_verdicts() == EXPECTED_VERDICTS | {"squares": "broken"}


def test_a_selected_check_that_never_reports_is_an_error(project):
    skipping_hook = "def pytest_runtest_protocol(item):\n    return item.name == 'test_two' or None"
    project.write_file("conftest.py", skipping_hook)
    assert project.run_pytest() == 1
    assert project.read_outcomes("primes") == {"test_two": "error"}


def test_an_interrupted_run_reports_the_finished_checks(project):
    project.edit_file(CHECKS_FILE, "assert 2 % 2 == 0", "raise KeyboardInterrupt")
    assert project.run_pytest() == pytest.ExitCode.INTERRUPTED
    assert project.read_verdicts() == {"squares": "holds", "primes": "not-run", "trial": "not-run"}
    assert project.read_audit()["errors"] == ["The run was stopped before its end."]


def test_each_selection_writes_only_to_its_own_directory(project, monkeypatch):
    project.write_file("tests/test_other.py", "def test_other(): assert 1")
    for arguments in ["tests/test_other.py"], ["--collect-only"]:
        project.pytester.runpytest_subprocess(*arguments)
    assert not (project.root / "reports").exists()
    for arguments in [], ["-m", "gpu"], ["--claim", "primes"]:
        project.pytester.runpytest_subprocess(*arguments)
    monkeypatch.setenv("TOX_ENV_NAME", "py399")
    project.pytester.runpytest_subprocess()
    assert [path.name for path in (project.root / "reports").iterdir()] == ["runs"]
    pages = sorted(project.root.glob("reports/runs/*/index.html"))
    assert [page.parent.name[:10] for page in pages] == ["gpu", "py399", "quick", "quick-part"]


def test_text_from_specs_and_failures_is_escaped(project):
    project.edit_file(SPEC_FILE, "Every prime is odd.", "<script>a</script> p < 3")
    project.add_check(
        SQUARES_MARKER, "'An open $ <script>b</script>'; assert not '<script>c</script>'"
    )
    assert project.run_pytest() == 1
    assert project.read_page().count("<script") == 1  # This is page.js.
    assert all(f"&lt;script&gt;{letter}" in project.read_page() for letter in "abc")


def test_a_pending_claim_is_counted_as_not_run_and_may_have_no_checks(project):
    cubes = 'id = "cubes"\nby = "paper"\nwhere = "§4"\nstatement = "S."\nrests_on = ["primes"]'
    project.write_file(
        "spec/later.toml", f'[[claim]]\n{cubes}\npending = "It needs a third factor."'
    )
    assert project.run_pytest() == 0
    claim = project.read_claim("cubes")
    assert (claim["verdict"], claim["reason"]) == ("not-run", "It needs a third factor.")
    assert 'Rests on</dt><dd><a href="#primes">primes</a> (refuted)' in project.read_page()
    assert 'Used by</dt><dd><a href="#cubes">' in project.read_page()

    project.add_check('@pytest.mark.claim("cubes")', "pass")
    assert project.run_pytest() == 1
    assert "replace its `pending`" in project.read_audit()["errors"][0]


def test_the_paper_scale_runs_only_if_it_is_selected(project):
    project.edit_file(SPEC_FILE, 'decided_at = "cpu"', 'decided_at = "paper"\nneeds = "a GPU"')
    project.edit_file(SPEC_FILE, "cpu = { seeds", "paper = { seeds")
    slow_case = '"cpu", "not-reproduced", marks=pytest.mark.slow'
    paper_case = '"paper", "refuted", marks=[pytest.mark.gpu, pytest.mark.paper]'
    project.edit_file(CHECKS_FILE, slow_case, paper_case)
    claims = []
    for arguments in ["--claim", "primes"], ["-m", "gpu"], ["-m", "gpu", "--scale", "paper"]:
        assert project.run_pytest(*arguments) == 0
        claims.append(project.read_claim("trial"))
    assert [claim["verdict"] for claim in claims] == ["not-run", "inconclusive", "refuted"]
    assert claims[0]["reason"].endswith("They need a GPU.")
    assert [claim["provisional"] for claim in claims] == [False, True, False]
    assert project.read_audit()["runs"][0]["selection"] == "gpu-paper"
