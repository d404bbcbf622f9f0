from dataclasses import replace

import pytest
from viewer.runs import call, chat_run, eval_run, history_of, large_run, session

from taximeter.records import Call, Run, Stop

pytestmark = pytest.mark.browser

REFUND = "quotes the refund policy"
REFUND_LINK = "#case=quotes+the+refund+policy"


def test_the_verdict_comes_first_and_the_worst_cases_lead(show, expect):
    run = replace(eval_run(), stop=Stop("budget", "the budget of $0.04 is used up"))
    page = show(run)
    expect(page.locator("h1")).to_have_text("Failed")
    expect(page.locator(".banner")).to_contain_text("2 of 5 cases passed · 1 failed · 2 with no verdict")
    expect(page.locator(".notice")).to_contain_text([run.stop.message, run.notes[0]])
    names = [REFUND, "greets", "never started", "explains a late refund", "uses the calculator for arithmetic"]
    expect(page.locator(".case .name")).to_have_text(names)


def test_a_case_shows_its_trials_interval_baseline_and_diagnosis(show, expect):
    row = show(eval_run()).locator(".case").first
    expect(row.locator(".mark")).to_have_text(list("✕✕✓✕✕✕✕✕"))
    for words in ("1/8", "2%\u201347%", "▼ baseline 10/10", "not luck", "\u221230% a trial"):
        expect(row).to_contain_text(words)
    row.get_by_text("What changed").click()
    expect(row.locator(".added")).to_have_text("+Search, then answer.")


def test_the_bill_says_what_is_unknown_replayed_and_priced_as_another_model(show, expect):
    calls = [call(), call(replayed=True), call(model="qwen", priced_as="haiku"), Call(model="made-up-9")]
    page = show(replace(session(calls), kind="eval"))
    expect(page.locator(".figures")).to_contain_text("at least $0.001641$0.001094 spent · priced as haiku")
    expect(page.get_by_role("row", name="made-up-9").locator(".amount")).to_have_text("unknown")
    expect(page.get_by_role("row", name="qwen")).to_contain_text("priced as haiku")
    expect(page.get_by_role("row", name="Total").locator(".amount")).to_have_text("at least $0.001641")


def test_calls_outside_any_trial_can_be_read(show, expect):
    page = show(eval_run())
    page.get_by_role("link", name="1 call outside any trial").click()
    expect(page.locator(".conversation .prose")).to_have_text(["Warm up.", "Ready."])


def test_search_and_filters_narrow_the_cases_and_survive_a_visit(show, expect):
    page = show(eval_run())
    names = page.locator(".case .name")
    page.get_by_role("searchbox").fill("BILLING.md")  # only in a subagent's tool result
    expect(names).to_have_text([REFUND, "explains a late refund"])
    page.get_by_role("radio", name="Flaky").check()
    expect(names).to_have_text(["explains a late refund"])
    names.click()
    expect(page.locator(".trial-picker")).to_contain_text("Trial 1: pass")
    page.go_back()
    expect(names).to_have_text(["explains a late refund"])
    page.get_by_role("combobox", name="Tag").select_option("maths")
    expect(page.get_by_role("status")).to_have_text("0 of 5 cases")


def test_a_long_list_comes_in_parts_and_is_searched_whole(show, expect):
    page = show(large_run(105, 1))
    expect(page.locator(".case")).to_have_count(100)
    page.get_by_role("searchbox").fill("case 104")
    expect(page.locator(".case .name")).to_have_text(["case 104"])
    page.get_by_role("searchbox").fill("")
    page.get_by_role("button", name="Show more (5 left)").click()
    expect(page.locator(".case")).to_have_count(105)


def test_history_describes_each_recent_run(show, expect):
    run = eval_run()
    chart = show(run, history=history_of(run)).locator(".chart")
    expect(chart.locator(".dot")).to_have_count(12)
    expect(chart.locator(".readout")).to_contain_text("This run")
    chart.press("ArrowLeft")
    expect(chart.locator(".readout")).to_contain_text("pass · 13 of 14 trials passed · $0.022000 · $0.00157 a trial")


def test_the_keyboard_reaches_a_step_a_comparison_and_the_way_back(show, expect):
    page = show(eval_run())
    for key, selector, words in [
        ("j", ":focus", REFUND),
        ("Enter", ".trial-picker", "Trial 1: fail"),
        ("]", ".trial-picker", "Trial 2: fail"),
        ("j", ":focus", "rejected: HTTP 429"),
        ("j", ":focus", "$0.000547"),
        ("Enter", ".heading[open]", "System prompt"),
        ("e", ".nested .tool-call[open]", "Arguments"),
        ("c", ".parting", "First difference"),
        ("Escape", "#compare", "Compare with a passing trial"),
        ("n", "h1", "greets"),
        ("Escape", ":focus", REFUND),
        ("?", "dialog[open]", "Compare with another trial"),
        ("Escape", ":focus", REFUND),
    ]:
        page.keyboard.press(key)
        expect(page.locator(selector)).to_contain_text(words)
    page.keyboard.type("/greet")
    expect(page.locator(".case .name")).to_have_text(["greets"])


def test_the_theme_follows_the_system_until_it_is_chosen(show, expect):
    page = show(eval_run(), color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 19, 23)")
    page.get_by_role("button", name="Light").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 245, 242)")


@pytest.mark.parametrize("link", ["", REFUND_LINK, f"{REFUND_LINK}&vs=3", "chat"])
def test_nothing_scrolls_sideways_on_a_phone(show, link):
    run = replace(chat_run(3) if link == "chat" else eval_run(), suite="long" * 60)
    page = show(run, link.removeprefix("chat"), history_of(run), width=360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_baseline_is_shown_as_a_recording(show, expect):
    cases = tuple(replace(case, verdict="pass") for case in eval_run().cases if case.interval)
    page = show(replace(eval_run(), kind="baseline", verdict="pass", cases=cases))
    expect(page.locator("h1")).to_have_text("Baseline recorded")
    expect(page.locator(".case .name").first).to_have_text(REFUND)
    expect(page.locator(".case .pill")).to_have_text(["recorded"] * len(cases))


def test_a_grading_of_unmetered_calls_has_an_unknown_cost_and_no_recording(show, expect):
    page = show(replace(session([Call(replayed=True)]), kind="grade"))
    expect(page.locator(".figures dd").first).to_contain_text("unknown")
    expect(page.locator(".case .cost")).to_be_empty()
    for words in ("at least", "recording"):
        expect(page.locator("#view")).not_to_contain_text(words)


def test_a_grading_with_some_prices_says_which_cases_have_none(show, expect):
    cases = (*session([call()]).cases, replace(session([Call(replayed=True)]).cases[0], name="unpriced"))
    page = show(Run(kind="grade", verdict="pass", cases=cases))
    expect(page.locator(".case .cost")).to_have_text(["$0.000547", "cost unknown"])


def test_a_link_to_a_case_of_another_run_says_so(show, expect):
    page = show(eval_run(), "#case=gone&trial=2")
    expect(page.locator(".missing")).to_have_text("This run has no case named “gone”.")
    expect(page.locator(".case")).to_have_count(5)


@pytest.mark.parametrize(("kind", "title"), [("eval", "No verdict"), ("chat", "Chat"), ("trace", "Trace")])
def test_a_run_with_nothing_in_it_still_has_a_page(show, expect, kind, title):
    expect(show(Run(kind=kind)).locator("h1")).to_have_text(title)
