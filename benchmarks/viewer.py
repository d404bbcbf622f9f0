"""How large the viewer's page is, and how much CPU time it takes to write and to open: python benchmarks/viewer.py"""

import base64
import gc
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "viewer"))

from chromium import chromium
from runs import call, chat_run, large_run, session

from taximeter.records import Attachment, Message
from taximeter.report.html.page import write_html

REPEATS = 5
PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def resent_image():
    image = Attachment("image/png", base64.b64encode(random.Random(0).randbytes(3_000_000)).decode())
    asked = Message("user", "What is this?", attachments=(image,))
    return session([call(messages=(asked, Message("user", f"Look again, {n}.")), text="Noise.") for n in range(200)])


RUNS = {
    "200 cases of 10 trials": lambda: large_run(200, 10),
    "2,000 cases of 1 trial": lambda: large_run(2000, 1),
    "chat of 250 turns": lambda: chat_run(250),
    "chat of 500 turns": lambda: chat_run(500),
    "200 calls resending a 3 MB image": resent_image,
}


def seconds_to_open(browser, path):
    """The CPU time of the page's process, from navigation to the first frame with the run on it."""
    blank = path.with_name("blank.html")
    blank.touch()
    with browser.new_page() as page:
        page.goto(blank.as_uri())  # or the start of a process for files would be counted
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable")

        def used():
            metrics = devtools.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "ProcessTime")

        before = used()
        page.goto(path.as_uri())
        page.evaluate(PAINTED)
        seconds = used() - before
        assert page.locator("h1").is_visible()
    return seconds


def main():
    gc.set_threshold(20_000)  # as the command does
    print("| Run | Page | Write, CPU | Open, CPU |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        path = Path(folder, "run.html")
        for name, build in RUNS.items():
            run = build()
            gc.collect()
            started = time.process_time()
            write_html(run, path)
            writing = time.process_time() - started
            opening = median(seconds_to_open(browser, path) for _ in range(REPEATS))
            print(f"| {name} | {path.stat().st_size / 1e6:.2f} MB | {writing:.1f} s | {opening:.2f} s |")


if __name__ == "__main__":
    main()
