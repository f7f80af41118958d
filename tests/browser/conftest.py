"""The published audit, rendered by the current templates, in headless Chromium."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from paperaudit import store

ROOT = Path(__file__).parents[2]
VIEWPORTS = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 375, "height": 740}}


@pytest.fixture(scope="session")
def audit():
    return store.read_audit(Path(os.environ.get("PAPERAUDIT_REPORT", ROOT / "reports")))


@pytest.fixture(scope="session")
def write_report(tmp_path_factory):
    """A function that renders an audit into a new directory, and returns the page's URL."""

    def write_report(audit):
        store.write_run(audit, directory := tmp_path_factory.mktemp("report"))
        return (directory / store.PAGE_FILE_NAME).as_uri()

    return write_report


@pytest.fixture(scope="session")
def report_url(audit, write_report):
    return write_report(audit)


@pytest.fixture(scope="session")
def browser():
    """The Chromium on the PATH, or else Playwright's own."""
    with sync_playwright() as playwright:
        executable = shutil.which("chromium") or shutil.which("chromium-browser")
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def open_page(browser, report_url):
    """A function that opens the report. Console errors, warnings and requests fail the test."""
    errors, contexts = [], []

    def check_console_message(message):
        if message.type in ("error", "warning"):
            errors.append(message)

    def check_request(request, page_url):
        if not request.url.startswith((page_url, "data:")):
            errors.append(request)

    def open_page(suffix="", *, url=report_url, screen="desktop", **options):
        contexts.append(browser.new_context(viewport=VIEWPORTS[screen], offline=True, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(20_000)
        page.on("pageerror", errors.append)
        page.on("console", check_console_message)
        page.on("request", lambda request: check_request(request, url))
        page.goto(url + suffix)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []
