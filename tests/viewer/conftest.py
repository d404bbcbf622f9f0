import pytest
from viewer.chromium import chromium

from taximeter.report.html.page import write_html


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    """Opens a run's page. Any script error, breach of the policy, dialog or request fails the test."""
    faults, pages = [], []

    def open_page(run, link="", history=(), width=1280, **options):
        path = tmp_path / f"{len(pages)}.html"
        write_html(run, path, history)
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options)
        pages.append(page)
        page.set_default_timeout(10_000)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda sent: sent.url.startswith((path.as_uri(), "data:")) or faults.append(sent.url))
        page.goto(path.as_uri() + link)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture
def expect():
    """Imported here, so that the tests can be collected without Playwright."""
    from playwright.sync_api import expect

    return expect
