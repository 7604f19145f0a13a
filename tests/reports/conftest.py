"""A page of headless Chromium, for the tests that are marked `browser`."""

import pytest
from browsers import installed
from opconform.reports.html.page import render_html
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed("chromium"))


@pytest.fixture
def page(browser):
    """Fails its test on any script error, policy violation or request for another file."""
    page = browser.new_page(viewport={"width": 1280, "height": 800}, permissions=["clipboard-read", "clipboard-write"])
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
    yield page
    page.close()
    assert not problems


@pytest.fixture
def show(page, tmp_path):
    def show(made, fragment=""):
        (tmp_path / "report.html").write_text(render_html(made), encoding="utf-8")
        page.goto((tmp_path / "report.html").as_uri() + fragment)
        page.wait_for_selector("#shown:not(:empty)")
        return page

    return show
