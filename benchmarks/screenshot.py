"""Retakes docs/viewer.png from `taximeter demo` and `taximeter view`: python benchmarks/screenshot.py"""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "viewer"))

from chromium import chromium

ROOT = Path(__file__).parents[1]
PICTURE = ROOT / "docs" / "viewer.png"
CASE = "researcher"
MOST_BYTES = 300_000


def taximeter(folder, *arguments):
    """With no key, so that the demo replays its recording and spends nothing."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("ANTHROPIC_", "TAXIMETER_"))
    }
    program = Path(sysconfig.get_path("scripts"), "taximeter")
    subprocess.run([program, *arguments], cwd=folder, env=environment, check=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        taximeter(folder, "demo")
        taximeter(folder, "view", "--no-open", "-o", "demo.html")
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1200, "height": 600}, device_scale_factor=1.25)
            page.goto(Path(folder, "demo.html").as_uri())
            page.get_by_role("link", name=CASE).click()
            page.locator(".nested .tool-call summary").click()
            page.get_by_text("Arguments").wait_for()
            page.get_by_role("button", name="Good").click()
            page.evaluate("scrollTo(0, 0)")
            page.mouse.move(0, 0)
            shown = page.locator("body").inner_text()
            assert not any(str(path) in shown for path in (folder, ROOT, Path.home())), "a local path is on the page"
            # The side column is as tall as the window allows, so the window is fitted to the page.
            page.set_viewport_size({"width": 1200, "height": 2000})
            bottom = page.locator(".trial").evaluate("trial => trial.getBoundingClientRect().bottom")
            page.set_viewport_size({"width": 1200, "height": round(bottom) + 72})
            page.screenshot(path=PICTURE)
    assert PICTURE.stat().st_size < MOST_BYTES, "the picture is too large for the README"


if __name__ == "__main__":
    main()
