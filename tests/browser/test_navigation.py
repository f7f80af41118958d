"""Search, filters and links."""

from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect


def list_visible_ids(page):
    return page.eval_on_selector_all(
        ".claim:not([hidden])", "elements => elements.map(claim => claim.id).sort()"
    )


def list_matching_ids(audit, **fields):
    return sorted(
        claim.id
        for claim in audit.claims
        if all(getattr(claim, name) == value for name, value in fields.items())
    )


def test_filters_combine_and_persist_after_a_reload(open_page, audit):
    page, filters = open_page(), {}
    assert list_visible_ids(page) == list_matching_ids(audit)
    for name, value in {"verdict": "holds", "source": "Gao & Chaudhari", "topic": "Bounds"}.items():
        before, filters[name] = list_visible_ids(page), value
        page.select_option(f"[name={name}]", value)
        assert [] != list_visible_ids(page) == list_matching_ids(audit, **filters) != before
    assert parse_qs(urlsplit(page.url).query) == {name: [value] for name, value in filters.items()}
    page.reload()
    assert list_visible_ids(page) == list_matching_ids(audit, **filters)
    expect(page.locator("[role=status]")).to_have_text(
        f"{len(list_visible_ids(page))} of {len(audit.claims)} claims"
    )
    expect(page.locator(".topic:visible")).to_have_count(1)
    page.click("[type=reset]")
    assert (list_visible_ids(page), urlsplit(page.url).query) == (list_matching_ids(audit), "")


def test_search_matches_words_equation_numbers_and_ids(open_page):
    page = open_page("?q=MCDIARMID&verdict=no-such")
    assert "mcdiarmid-n" in list_visible_ids(page)
    assert "kl-fisher" not in list_visible_ids(page)
    for query, expected_id in ("Eq. 12b", "ground-cost-endpoint"), ("sine-polar", "sine-polar"):
        page.fill("[name=q]", query)
        assert expected_id in list_visible_ids(page)
        assert len(list_visible_ids(page)) < 10
    page.fill("[name=q]", "eq 4")
    assert "definition2-riemannian" in list_visible_ids(page)  # It cites Eqs. 3–5.
    page.fill("[name=q]", "Eq. 1")
    assert "ground-cost-endpoint" not in list_visible_ids(page)
    page.fill("[name=q]", "([")
    page.fill("[name=q]", "<b>nothing & nobody")
    page.press("[name=q]", "Enter")
    assert (list_visible_ids(page), parse_qs(urlsplit(page.url).query)) == (
        [],
        {"q": ["<b>nothing & nobody"]},
    )


def test_a_count_links_to_its_claims(open_page, audit):
    page = open_page()
    page.click(".counts a[aria-label$='refuted, The notes']")
    page.wait_for_url(lambda url: "verdict=" in url)  # The filters apply once the page has loaded.
    expect(page.locator("[name=verdict]")).to_have_value("refuted")
    assert list_visible_ids(page) == list_matching_ids(audit, verdict="refuted", source="The notes")
    expect(page.locator("#the_filters")).to_be_in_viewport()


def test_every_link_has_one_target(open_page):
    page = open_page()
    ids = page.eval_on_selector_all("[id]", "elements => elements.map(element => element.id)")
    links = page.eval_on_selector_all(
        "a", "elements => elements.map(link => link.getAttribute('href'))"
    )
    assert len(ids) == len(set(ids))
    assert {link.partition("#")[2] for link in links} <= {*ids, "top"}
    assert {link[0] for link in links} == {"#", "?"}


def test_a_link_opens_its_claim_even_if_a_filter_hides_it(open_page):
    page = open_page("?verdict=holds#printed-lambda")
    expect(page.locator("#printed-lambda blockquote")).to_be_in_viewport()
    page.select_option("[name=verdict]", "holds")
    assert urlsplit(page.url).fragment == ""
    for _ in range(2):  # The second time, the URL does not change.
        page.locator(".errata a[href='#mantel-r']").click()
        expect(page.locator("#mantel-r blockquote")).to_be_in_viewport()
        page.click("#mantel-r > summary")


def test_back_navigation_restores_the_scroll_position(open_page):
    page = open_page("#the_errata")
    (link := page.locator(".errata a").last).click()
    expect(link).not_to_be_in_viewport()
    page.go_back()
    expect(link).to_be_in_viewport()


def test_the_evidence_of_a_headline_is_reachable_by_keyboard(open_page, audit):
    page, claim_id = open_page(), next(iter(audit.headlines[0].claims))
    for _ in range(page.locator("nav a").count() + 1):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(f"#{claim_id} > summary")).to_be_focused()
    expect(page.locator(f"#{claim_id} blockquote")).to_be_in_viewport()
    page.keyboard.press("Enter")
    expect(page.locator(f"#{claim_id} blockquote")).to_be_hidden()
