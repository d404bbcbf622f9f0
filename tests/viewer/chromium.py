"""Starts the Chromium on PATH, for the viewer's tests, its benchmark and the README's screenshot."""

import shutil
from contextlib import contextmanager

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-smooth-scrolling",
]


@contextmanager
def chromium():
    """With none on PATH, the one that `playwright install chromium` fetches."""
    from playwright.sync_api import sync_playwright

    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=found, args=QUIET) as browser:
        yield browser
