"""Links, keys and searches put their target in the window, and nothing else moves the page."""

import json
from dataclasses import replace

import pytest
from viewer.runs import call, chat_run, eval_run, large_run, long_trial, run_of, session, trial

from taximeter.records import Message, ToolCall

pytestmark = pytest.mark.browser

LONG = "#case=a&trial=1"
FIRST_IN_VIEW = "[...document.querySelectorAll('.step')].find(step => step.getBoundingClientRect().top >= 0).id"


def heading(page, number):
    return page.locator(f"#call-{number} > .heading")


def top_of(page, element_id):
    return page.locator(f"#{element_id}").bounding_box()["y"]


def page_down(page, times):
    for _ in range(times):
        before = page.evaluate("scrollY")
        page.keyboard.press("PageDown")
        page.wait_for_function("before => scrollY > before + 500", arg=before)


@pytest.mark.parametrize("width", [1280, 390])
def test_a_late_bar_and_a_link_bring_their_call_into_view(show, expect, width):
    page = show(run_of(long_trial(119)), LONG, width=width)
    chart = page.locator(".canvas").first
    expect(chart).to_be_in_viewport(ratio=1)
    chart.click(position={"x": chart.bounding_box()["width"] * 100.5 / 120, "y": 60})
    expect(heading(page, 101)).to_be_in_viewport(ratio=1)
    assert page.url.endswith("&call=101")
    page.goto(page.url.replace("101", "87"))
    page.reload()
    expect(heading(page, 87)).to_be_in_viewport(ratio=1)
    expect(page.locator(".readout")).to_contain_text("Call 87")


def test_on_a_phone_a_long_chat_opens_with_its_chart_and_a_button_leads_back_to_it(show, expect):
    page = show(chat_run(200), width=390)
    chart = page.locator(".canvas").first
    expect(chart).to_be_in_viewport(ratio=1)
    chart.click()
    expect(chart).not_to_be_in_viewport()
    page.get_by_role("button", name="Chart").click()
    expect(chart).to_be_in_viewport(ratio=1)


def test_the_address_names_the_call_that_was_clicked_or_reached_by_key(show, expect):
    page = show(eval_run(), "#case=quotes+the+refund+policy&trial=2&call=1")
    page.get_by_text("Sorry, we do not offer refunds.").click()
    assert page.url.endswith("&trial=2&call=5")
    for key, number in [("k", 4), ("k", 3), ("j", 4)]:
        page.keyboard.press(key)
        assert page.url.endswith(f"&trial=2&call={number}")
        expect(heading(page, number)).to_be_in_viewport(ratio=1)
    heading(page, 2).click()
    assert page.url.endswith("&trial=2&call=2")
    page.locator(".waterfall button").last.click()
    assert page.url.endswith("&trial=2&call=6")
    expect(heading(page, 6)).to_be_in_viewport(ratio=1)


def test_j_after_paging_down_takes_the_first_call_in_view(show, expect):
    page = show(run_of(long_trial(80)), LONG)
    page.keyboard.press("j")
    page_down(page, 3)
    first, scrolled = page.evaluate(FIRST_IN_VIEW), page.evaluate("scrollY")
    page.keyboard.press("j")
    expect(page.locator(f"#{first} :focus")).to_be_in_viewport(ratio=1)
    assert page.evaluate("scrollY") == scrolled > 1500


def test_unfolding_every_tool_and_switching_to_raw_text_keep_the_place(show):
    page = show(run_of(long_trial(80)), LONG)
    page_down(page, 3)
    first = page.evaluate(FIRST_IN_VIEW)
    before = top_of(page, first)
    for key, opened in [("e", 80), ("r", 80), ("e", 0)]:
        page.keyboard.press(key)
        assert page.locator(".tool-call[open]").count() == opened
        assert top_of(page, first) == pytest.approx(before, abs=2)


@pytest.mark.parametrize("way_back", ["browser", "Escape"])
def test_back_returns_to_the_place_with_its_folds_open(show, expect, way_back):
    page = show(run_of(long_trial(80), long_trial(79, 2)), f"{LONG}&call=20")
    page.keyboard.press("e")
    page_down(page, 2)
    first = page.evaluate(FIRST_IN_VIEW)
    before = top_of(page, first)
    page.keyboard.press("c")
    expect(page.locator(".comparison")).to_be_visible()
    page.go_back() if way_back == "browser" else page.keyboard.press(way_back)
    expect(page.locator(f"#{first}")).to_be_in_viewport()
    assert top_of(page, first) == pytest.approx(before, abs=2)


def test_back_returns_to_the_case_in_the_list_also_after_labelling(show, expect):
    page = show(large_run(100, 1))
    row = page.get_by_role("link", name="case 79", exact=True)
    row.scroll_into_view_if_needed()
    before = row.bounding_box()["y"]
    row.click()
    page.get_by_role("button", name="Bad").click()
    page.go_back()
    expect(row).to_be_focused()
    assert row.bounding_box()["y"] == pytest.approx(before, abs=2)


@pytest.mark.parametrize(
    ("result", "typed", "marked"),
    [
        ("filler " * 2000 + "Kumquat", "kumquat", "Kumquat"),
        (json.dumps({"city": "Zürich"}), "Zürich", "Zürich"),
        (json.dumps({"text": json.dumps({"city": "ZÜRICH"})}), "zürich", "ZÜRICH"),
        ('cut short: {"city": "Z\\u00fcrich', "Zürich", "Z\\u00fcrich"),
    ],
    ids=["past the cut", "escaped", "escaped twice", "not JSON"],
)
def test_a_search_opens_the_trial_that_has_the_word_and_marks_it_in_its_fold(show, expect, result, typed, marked):
    fourth = long_trial(60, 4, lambda step: result if step == 50 else "Nothing.")
    page = show(run_of(replace(long_trial(2), verdict="fail"), long_trial(2, 2), long_trial(2, 3), fourth))
    page.keyboard.type(f"/{typed[0]}")
    page.get_by_role("searchbox").fill(typed)
    expect(page.locator(".case .match")).to_contain_text("Trial 4")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator(".trial-picker")).to_contain_text("Trial 4")
    expect(page.locator("mark")).to_have_text([marked])
    expect(page.locator("#call-50 mark")).to_be_in_viewport(ratio=1)
    expect(page.locator(".tool-call[open]")).to_have_count(1)


def test_a_search_takes_its_words_literally_and_finds_one_inside_markup(show, expect):
    page = show(run_of(trial("a", [call(text="See [the form](https://example.test/x?a=(1)).")], "Where?")))
    page.get_by_role("searchbox").fill(".* [a-")
    expect(page.locator(".case")).to_have_count(0)
    page.get_by_role("searchbox").fill("x?a=(1)")
    page.locator(".case .name").click()
    expect(page.locator("mark")).to_have_text("x?a=(1)")


@pytest.mark.parametrize(
    ("link", "notice", "steps"),
    [
        ("&trial=9", "This case has no trial “9”.", 0),
        ("&trial=1&vs=9", "This case has no trial “9”.", 3),
        ("&trial=1&call=4", "This trial has no call “4”.", 3),
        ("&trial=1&call=0", "This trial has no call “0”.", 3),
        ('&call="]', 'This trial has no call “"]”.', 3),
    ],
)
def test_a_link_to_what_does_not_exist_says_so(show, expect, link, notice, steps):
    page = show(run_of(long_trial(2)), f"#case=a{link}")
    expect(page.get_by_text(notice)).to_be_in_viewport(ratio=1)
    expect(page.locator(".step")).to_have_count(steps)
    expect(page.locator(".selected")).to_have_count(0)


def test_a_link_to_a_call_that_a_chat_does_not_have_says_so(show, expect):
    page = show(session([call(messages=(Message("user", "Hi"),), tool_calls=(ToolCall("clock"),))]), "#call=2")
    expect(page.get_by_role("alert")).to_have_text("This page has no call “2”.")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(
    ("changes", "heading"),
    [
        ({"result_at": lambda step: "Gone." if step == 70 else f"Page {step}."}, "read_page returned something else"),
        ({"tool_at": lambda step: "shred" if step == 70 else "read_page"}, "called shred in the other"),
    ],
)
@pytest.mark.parametrize("width", [1280, 390])
def test_a_comparison_of_long_trials_opens_at_the_difference_and_names_the_tool(show, expect, changes, heading, width):
    page = show(run_of(long_trial(90), long_trial(90, 2, **changes)), f"{LONG}&vs=2", width=width)
    expect(page.locator(".parting h2")).to_contain_text(heading)
    expect(page.locator(".parting")).to_be_in_viewport(ratio=1)
    assert page.locator(".versus.shared").count() <= 4
