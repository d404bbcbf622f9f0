"""The page that `compare --html` writes."""

from dataclasses import replace

import pytest
from typer.testing import CliRunner
from viewer.runs import NOON, call, store, trial

from taximeter.cli.app import build_app
from taximeter.records import CaseResult, Complaint, Run

pytestmark = pytest.mark.browser


def variant(name, tokens, failing):
    def case(number):
        made = trial(f"case {number}", [call(tokens)], "Well?", complaints=(Complaint("no"),) * (number < failing))
        return CaseResult(name=made.case, verdict=made.verdict, trials=(made,))

    return Run(suite="suite.yaml", variant=name, verdict="pass", cases=tuple(map(case, range(30))), started_at=NOON)


@pytest.fixture
def compared(show, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = [variant("large", 4000, 0), variant("<b>small</b>", 500, 14), variant("wasteful" * 12, 6000, 1)]
    for number, run in enumerate(runs):
        store(replace(run, id=f"{number}" * 8))

    def open_page(*flags, width=1280):
        line = ["compare", "0000", "1111", "2222", "--html", "run.html", *flags]
        CliRunner().invoke(build_app(), line, catch_exceptions=False)
        return show(None, width=width)

    return open_page


def test_with_no_margin_nothing_is_green_and_each_point_stands_at_its_cost_and_pass_rate(compared, expect):
    page = compared()
    expect(page.locator("h1")).to_have_text("3 variants compared")
    expect(page.locator(".seal, .pass")).to_have_count(0)
    expect(page.locator(".sentences li").nth(1)).to_contain_text("<b>small</b> Costs 83% less")
    expect(page.locator(".canvas .on-frontier")).to_have_text(["1", "2"])
    large, small, wasteful = (point.bounding_box() for point in page.locator(".canvas .badge").all())
    assert small["x"] < large["x"] < wasteful["x"]
    assert large["y"] < wasteful["y"] < small["y"]
    page.get_by_role("button", name="more rows").click()
    expect(page.locator(".shifts tbody tr")).to_have_count(15)


def test_a_margin_gives_a_verdict_and_the_page_fits_a_phone(compared, expect):
    page = compared("--margin", "5%", width=360)
    expect(page.locator(".banner.fail h1")).to_have_text("Worse than the margin")
    expect(page.locator(".sentences .tag")).to_have_text(["worse than the margin", "undecided"])
    assert page.evaluate("document.documentElement.scrollWidth") == 360
