import pytest
from viewer.chromium import chromium

from taximeter.report.html.page import write_html


@pytest.fixture(scope="module")
def tab():
    """One for all the tests of a file, since a new one takes longer than most tests do."""
    with chromium() as browser:
        page = browser.new_page(offline=True)
        page.set_default_timeout(20_000)
        yield page


@pytest.fixture
def show(tab, tmp_path):
    """Opens a run's page, or with None the run.html that a command wrote.

    Any script error, breach of the policy, dialog or request fails the test.
    """
    faults, path = [], tmp_path / "run.html"
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "dialog": lambda dialog: faults.append(dialog),
        "console": lambda message: faults.append(message.text),
        "request": lambda sent: sent.url.startswith((path.as_uri(), "data:", "blob:")) or faults.append(sent.url),
    }

    def open_page(run, link="", history=(), width=1280, color_scheme="light"):
        if run is not None:
            write_html(run, path, history)
        tab.set_viewport_size({"width": width, "height": 900})
        tab.emulate_media(color_scheme=color_scheme)
        tab.goto(path.as_uri() + link)
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    if tab.url.startswith("file:"):
        tab.evaluate("localStorage.clear()")
    assert faults == []


@pytest.fixture
def expect():
    """Imported here, so that the tests can be collected without Playwright."""
    from playwright.sync_api import expect

    return expect
