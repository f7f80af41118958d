"""The page at two widths, in two colour schemes, printed, without JavaScript, and on failure."""

import os
from pathlib import Path
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from paperaudit.records import Audit

OPEN_ALL_SCRIPT = "document.querySelectorAll('details').forEach((node) => (node.open = true))"
LIST_VIOLATIONS_SCRIPT = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
  .filter((violation) => ["serious", "critical"].includes(violation.impact))
  .map((violation) => [violation.id, violation.nodes[0].html.slice(0, 200)])"""


@pytest.fixture(scope="module")
def broken_report_url(audit, write_report):
    """A report in which one headline's claim fails with HTML in its output, and one is stale."""
    data = audit.model_dump()
    claims = {claim["id"]: claim for claim in data["claims"]}
    broken_claim, stale_claim = (
        claims[next(iter(headline.claims))]
        for headline in (audit.headlines[0], audit.headlines[-1])
    )
    failed = next(check for check in broken_claim["checks"] if check["outcome"] == "passed")
    failed |= {
        "outcome": "failed",
        "nodeid": "test[<img src=x>]",
        "detail": "<script>boom()</script>",
    }
    broken_claim["verdict"], stale_claim["stale"] = "broken", True
    return write_report(Audit.model_validate(data))


def test_the_page_is_under_10_mb(report_url):
    with urlopen(report_url) as page:
        assert len(page.read()) < 10**7


def test_the_initial_viewport_shows_the_headlines_status_and_counts(open_page, audit):
    page = open_page()
    for selector in "h1", ".headlines", ".status", ".counts":
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
    counts = page.locator(".counts tbody td").all_inner_texts()
    assert sum(map(int, counts)) == len(audit.claims)


@pytest.mark.parametrize("screen", ["desktop", "phone"])
def test_nothing_overflows_and_every_figure_loads(open_page, audit, screen):
    page = open_page(screen=screen)
    page.evaluate(OPEN_ALL_SCRIPT)
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    measure_overflow = "({ parentElement: box }) => box.scrollWidth - box.clientWidth"
    assert page.locator(".counts").evaluate(measure_overflow) == 0
    widths = page.eval_on_selector_all(
        "img", "elements => elements.map((image) => image.naturalWidth)"
    )
    checks = [check for claim in audit.claims for check in claim.checks]
    assert len(widths) == sum(len(check.findings.figures) for check in checks)
    assert min(widths) > 0


@pytest.mark.parametrize(("screen", "scheme"), [("desktop", "light"), ("phone", "dark")])
def test_axe_reports_no_serious_violation(open_page, broken_report_url, screen, scheme):
    """The first claim of each verdict and of each topic is open during the scan."""
    page = open_page(url=broken_report_url, screen=screen, color_scheme=scheme)
    page.evaluate("""() => {
      const seen = new Set();
      for (const claim of document.querySelectorAll(".claim")) {
        const kinds = [claim.dataset.verdict, claim.dataset.topic];
        if (kinds.every((kind) => seen.has(kind))) continue;
        kinds.forEach((kind) => seen.add(kind));
        [claim, ...claim.querySelectorAll("details")].forEach((node) => (node.open = true));
      }
    }""")
    page.evaluate(Path(os.environ["AXE_SCRIPT"]).read_text(encoding="utf-8"))
    assert page.evaluate(LIST_VIOLATIONS_SCRIPT) == []


def test_the_page_is_readable_without_javascript(open_page):
    page = open_page(java_script_enabled=False)
    expect(page.locator("#the_filters")).to_be_hidden()
    page.click("#sine-pca > summary")
    expect(page.locator("#sine-pca img:visible").first).to_be_visible()
    expect(page.locator(".readout:visible")).to_have_count(9)
    expect(page.locator(".explorer .panels > svg:visible")).to_have_count(11)


def test_print_opens_the_claims_and_is_dark_on_light(open_page):
    page = open_page(color_scheme="dark")
    background_script = "getComputedStyle(document.body).backgroundColor"
    closed_height = page.locator("#printed-lambda").bounding_box()["height"]
    screen_background = page.evaluate(background_script)
    page.emulate_media(media="print")
    assert screen_background != page.evaluate(background_script) == "rgb(255, 255, 255)"
    assert page.locator("#printed-lambda").bounding_box()["height"] > 5 * closed_height
    expect(page.locator("nav")).to_be_hidden()


def test_a_broken_claim_is_listed_in_the_status_and_withdraws_its_headline(
    open_page, broken_report_url, audit
):
    page, claim_id = open_page(url=broken_report_url), next(iter(audit.headlines[0].claims))
    expect(page.locator(".status")).to_contain_text("This audit failed")
    headlines = page.locator(".headlines li")
    expect(headlines.first).to_contain_text(f"{claim_id} is broken")
    expect(headlines.first).not_to_contain_text(audit.headlines[0].text.partition("<<")[0])
    expect(headlines.last).to_contain_text("is stale")
    page.click(".status a[href*='stale']")
    stale_ids = {claim.id for claim in audit.claims if claim.stale}
    stale_ids.add(next(iter(audit.headlines[-1].claims)))
    expect(page.locator(".claim:visible")).to_have_count(len(stale_ids))
    page.click(f".status a[href='#{claim_id}']")
    expect(page.locator(f"#{claim_id} pre").first).to_have_text("<script>boom()</script>")
    expect(page.locator(f"#{claim_id}")).to_contain_text("test[<img src=x>]")
