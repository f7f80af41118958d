"""The report's cross-claim sections, on the three-claim project and on synthetic records."""

from xml.etree import ElementTree

import pytest
from pydantic import ValidationError

from paperaudit import changes, store
from paperaudit.errors import AuditError
from paperaudit.explorers import Axis, Explorer, Frame, Panel, Series
from paperaudit.headlines import render_headline
from paperaudit.records import Audit, ClaimReport, Document, Headline, Value
from paperaudit.report import plots
from paperaudit.report.overview import Overview
from paperaudit.report.page import render_summary
from paperaudit.report.strength import summarize_evidence
from paperaudit.spec import load_spec
from tests.paperaudit.conftest import SPEC_FILE, SQUARES_MARKER


def build_claim(claim_id, verdict="holds", **fields):
    defaults = dict.fromkeys(["title", "topic", "source", "where", "statement", "reason"], claim_id)
    return ClaimReport(id=claim_id, by="paper", verdict=verdict, **defaults | fields)


def list_group_ids(groups):
    return [(heading, *(claim.id for claim in claims)) for heading, claims in groups]


@pytest.mark.parametrize(
    ("change", "text", "warnings"),
    [
        ({}, "It is −1,234.6, not 7.", []),
        ({"stale": True}, "It is −1,234.6, not 7.", ["a is stale."]),
        ({"verdict": "broken"}, "", ["a is broken."]),
        ({"verdict": "not-run", "values": []}, "", ["a has not run."]),
        ({"verdict": "refuted"}, "", ["a now has the verdict refuted."]),
        ({"values": []}, "", ["a has no value “r: 1/2”."]),
    ],
)
def test_a_headline_is_filled_in_only_if_the_evidence_supports_it(change, text, warnings):
    headline = Headline(
        title="T", text="It is <<a/r: 1/2:,.1f>>, not <<a/r: 1/2:printed>>.", claims={"a": "holds"}
    )
    claim = build_claim("a", values=[Value(name="r: 1/2", computed=-1234.56, printed="7")])
    rendered = render_headline(headline, {"a": claim.model_copy(update=change)})
    assert (rendered.text, rendered.warnings) == (text, warnings)


@pytest.mark.parametrize(
    ("text", "claim_id", "cause"),
    [
        ("<<squares/square>>", "squares", "write a number as"),
        ("<<primes/x:.1f>>", "squares", "among its `claims`"),
        ("$\\nonsense$", "squares", "unknown macro"),
        ("Fine.", "cubes", "no claim is called 'cubes'"),
    ],
)
def test_an_invalid_headline_is_rejected_on_loading(project, text, claim_id, cause):
    headline = f"[[headline]]\ntitle = 'T'\ntext = '{text}'\nclaims.{claim_id} = 'holds'"
    project.write_file("spec/first.toml", headline)
    with pytest.raises(AuditError, match=cause):
        load_spec(project.root / "spec")


def test_dependents_of_a_faulty_claim_are_grouped_by_verdict_and_repair():
    claims = [
        build_claim("faulty", "refuted"),
        build_claim("repaired", rests_on=["faulty"], by_repair=["faulty"]),
        build_claim("transitive", "inconclusive", rests_on=["repaired", "valid"]),
        build_claim("independent", rests_on=["faulty"]),
        build_claim("valid"),
        build_claim("unaffected", rests_on=["valid"]),
    ]
    actual = {
        kind: [(claim.id, *(premise.id for premise in premises)) for claim, premises in dependents]
        for kind, dependents in Overview(Audit(claims=claims)).group_dependent_claims().items()
    }
    assert actual == {
        "repaired": [("repaired", "faulty")],
        "independent": [("independent", "faulty")],
        "open": [("transitive", "faulty")],
    }


def test_an_outline_preserves_its_order_and_includes_unlisted_claims():
    outline = {"Eq. 1": ["b"], "Eq. 2": ["removed"], "Eq. 3": ["a"]}
    document = Document(id="d", name="D", citation="", outline=outline)
    overview = Overview(Audit(claims=[build_claim(name, source="D") for name in "abc"]))
    assert list_group_ids(overview.group_by_section(document)) == [
        ("Eq. 1", "b"),
        ("Eq. 3", "a"),
        ("Elsewhere", "c"),
    ]


def test_changes_are_relative_to_the_previously_published_commit(
    project, publish_runs, monkeypatch
):
    def publish_and_list_changes(commit, *options):
        monkeypatch.setenv("PAPERAUDIT_COMMIT", commit)
        project.run_pytest(*options)
        publish_runs("last")
        audit = store.read_audit(project.root / "published")
        verdicts = [(claim.id, before) for claim, before in changes.list_verdict_changes(audit)]
        return verdicts, [change[1:] for change in changes.list_value_changes(audit)]

    assert publish_and_list_changes("first") == ([], [])
    project.edit_file(SPEC_FILE, '"144"', '"156"')
    project.edit_file("abacus/products.py", "a * b", "a * b + (a == 12) * 12")
    assert publish_and_list_changes("second") == ([], [("square", 144, 156)])
    assert publish_and_list_changes("second", "-m", "slow") == (
        [("trial", "holds")],
        [("square", 144, 156)],
    )
    page = (project.root / "published/index.html").read_text("utf-8")
    assert "at <code>first</code>: verdicts that differ, 1; values that moved or went, 1" in page
    assert publish_and_list_changes("third") == ([], [])


def test_junit_and_summary_are_written_and_user_files_are_not_overwritten(project, publish_runs):
    project.add_check(SQUARES_MARKER, r"assert False, 'a \x1b[31m<b>'")
    project.run_pytest()
    root = ElementTree.parse(project.root / "out/last/junit.xml").getroot()
    assert root.attrib == {
        "name": "audit",
        "tests": "8",
        "failures": "1",
        "errors": "0",
        "skipped": "3",
    }
    assert "<b>" in root.find("*[@name='squares']/testcase/failure").text
    summary = project.root / "published/README.md"
    for _ in range(2):
        publish_runs("last")
        assert "| squares | The paper | ! broken |" in summary.read_text("utf-8")
        summary.write_text(summary.read_text("utf-8").replace("broken", "edited"), "utf-8")
    summary.write_text("A user's README.")
    publish_runs("last")
    assert summary.read_text() == "A user's README."

    audit_file, page = summary.with_name("audit.json"), summary.with_name("index.html")
    audit_file.unlink()
    page.write_text("A user's page.")
    with pytest.raises(AuditError, match="not an audit's page"):
        publish_runs("last")
    assert (page.read_text(), audit_file.exists()) == ("A user's page.", False)


def test_markdown_is_escaped_in_the_summary():
    summary = render_summary(Audit(claims=[build_claim("a", title="x |\n[y](z) <b>")]))
    assert r"| x \| \[y\](z) \<b\> | A |" in summary


def test_a_check_shows_its_source_and_the_arithmetic_of_its_helpers(project):
    project.write_file(
        "tests/claims/halves.py",
        "from fractions import Fraction\ndef half(): return Fraction(1, 2)",
    )
    project.add_check(f"import halves\n{SQUARES_MARKER}", "assert halves.half() < 1")
    project.run_pytest()
    squares = store.read_audit(project.root / "out/last").claims[0]
    assert {check.nodeid.partition("::")[2] for check in squares.checks if check.arithmetic} == {
        "test_extra"
    }
    assert "assert halves.half() &lt; 1" in project.read_page()
    assert summarize_evidence(squares) == [
        ("Exact", "1 check with rational arithmetic"),
        (
            "Fixed cases",
            "2 checks in floating point; the closest call (size) used 90% of what is allowed",
        ),
    ]


def test_an_explorer_shows_its_initial_frame_and_is_drawn_to_scale():
    def draw_frame(number, letter):
        return Frame(series=[Series.of("s", [0, 2], [1, 10])], readout={"": f"{number}{letter}"})

    panel = Panel(x=Axis(ticks=[0, 4]), y=Axis(ticks=[1, 100], log=True))
    controls = {"n": ([1, 2], 2), "l": (["a", "b", "c"], "b")}
    explorer = Explorer.over(draw_frame, controls, id="e", title="", caption="", panels=[panel])
    assert explorer.frames[explorer.initial_frame_index].readout == {"": "2b"}
    middle = (plots.LEFT + plots.RIGHT) // 2, (plots.TOP + plots.BOTTOM) // 2
    expected = "M{} {} {} {}".format(plots.LEFT, plots.BOTTOM, *middle)
    assert plots.build_path(panel, explorer.frames[0].series[0]) == expected
    with pytest.raises(ValidationError, match="a frame for each"):
        Explorer.model_validate(explorer.model_dump() | {"frames": explorer.frames[1:]})
    with pytest.raises(ValidationError, match="points"):
        Series.of("s", [0], [float("nan")])


def test_errata_are_grouped_by_document_with_statements_before_numbers():
    errata = [Value(name="x", computed=2, printed="1", status="erratum", cause="A typo.")]
    claims = [
        build_claim("unlisted", values=errata),
        build_claim("digits", source="D", values=errata),
        build_claim("valid", source="D"),
        build_claim("statement", "refuted", source="D", repair="Less."),
        build_claim("audit-claim", "refuted", repair="Less.").model_copy(update={"by": "audit"}),
    ]
    audit = Audit(claims=claims, documents=[Document(id="d", name="D", citation="")])
    assert list_group_ids(Overview(audit).group_errata_by_document()) == [
        ("D", "statement", "digits"),
        ("Others", "unlisted"),
    ]


def test_results_are_saved_before_the_page_is_rendered(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "render_page", lambda audit: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        store.write_run(audit := Audit(claims=[build_claim("a")]), tmp_path)
    assert store.read_audit(tmp_path) == audit
