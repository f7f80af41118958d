"""The controls select among the frames that the checks recorded."""

from itertools import product

from playwright.sync_api import expect

from paperaudit.report.overview import Overview

READ_FRAMES_SCRIPT = """(explorer, settings) => settings.map((setting) => {
  const controls = [...explorer.querySelectorAll("input, select")];
  controls.forEach((control, index) => (control.value = setting[index]));
  controls[0].dispatchEvent(new Event("input", { bubbles: true }));
  const queryAll = (selector) => [...explorer.querySelectorAll(selector)];
  return [
    queryAll(".readout:not([hidden]) dd").map((value) => value.textContent),
    queryAll("g:not([hidden]) path").length,
    queryAll("g:not([hidden]) path").map((path) => path.getAttribute("d")).join(),
  ];
})"""


def test_every_setting_of_every_explorer_shows_its_own_frame(open_page, audit):
    page = open_page()
    explorers = [recorded.explorer for recorded in Overview(audit).list_explorers()]
    assert len(explorers) == page.locator(".explorer").count() == 9
    for explorer in explorers:
        settings = list(product(*(range(len(control.values)) for control in explorer.controls)))
        actual = page.locator(f"#explore_{explorer.id}").evaluate(READ_FRAMES_SCRIPT, settings)
        expected = [[list(frame.readout.values()), len(frame.series)] for frame in explorer.frames]
        assert [row[:2] for row in actual] == expected
        assert len(set(map(str, actual))) == len(actual), explorer.id


def test_a_slider_responds_to_the_keyboard_and_announces_its_value(open_page):
    explorer = open_page().locator("#explore_theorem6")
    slider, readout = explorer.get_by_label("Samples N"), explorer.locator(".readout:visible dd")
    expect(readout).to_have_text(["0.274", "0.027"])
    slider.press("ArrowRight")
    expect(slider).to_have_attribute("aria-valuetext", "1000")
    expect(explorer.locator("b").nth(1)).to_have_text("1000")
    expect(readout).to_have_text(["0.274", "0.009"])
    expect(explorer.locator("g:visible")).to_have_count(1)
