"""Replies, results, checks and what else a trial's page says."""

import json
from dataclasses import replace

import pytest
from viewer.runs import call, chat_run, long_trial, refund_trial, run_of, session, trial
from viewer.support_runs import REPLY, support_run

from taximeter.records import Call, CheckResult, Complaint, Message, ToolCall

pytestmark = pytest.mark.browser

DAMAGED = "#case=refunds+a+damaged+order"
MARKDOWN = {
    "**a** *b* _c_ ~~d~~ `*e*`": "<p><strong>a</strong> <em>b</em> <em>c</em> <del>d</del> <code>*e*</code></p>",
    "**a *b* c** ***d***": "<p><strong>a <em>b</em> c</strong> <em><strong>d</strong></em></p>",
    "6 * 7 * 8, 2*3*4, a_b_c and \\*d\\*": "<p>6 * 7 * 8, 2*3*4, a_b_c and *d*</p>",
    "# Title\nOne\ntwo\n\n---\n> said": "<h3>Title</h3><p>One\ntwo</p><hr><blockquote><p>said</p></blockquote>",
    "- a\n  - b\n- c": "<ul><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ul>",
    "3. a\n\n7. b": '<ol><li value="3"><p>a</p></li><li value="7"><p>b</p></li></ol>',
    "```py\n# **a**\n\n<b>": '<pre class="code"><code># **a**\n\n&lt;b&gt;</code></pre>',
    "<b>a</b> <img src=x>": "<p>&lt;b&gt;a&lt;/b&gt; &lt;img src=x&gt;</p>",
    "[a](javascript:alert(1)) [b](data:text/html,x)": "<p>[a](javascript:alert(1)) [b](data:text/html,x)</p>",
    "[a](file:///notes.txt) [b](//example.test) [c](#case=x)": (
        "<p>[a](file:///notes.txt) [b](//example.test) [c](#case=x)</p>"
    ),
}


def test_a_reply_is_rendered_and_a_switch_shows_it_raw(show, expect):
    page = show(support_run(), f"{DAMAGED}&trial=1")
    reply = page.locator("#call-6 > .prose")
    expect(reply.locator("strong")).to_have_text("order A-200")
    expect(reply.get_by_role("cell")).to_have_text(["Desk lamp", "$40.00", "Shipping", "$4.90"])
    expect(reply.get_by_role("link")).to_have_attribute("href", "https://example.test/label")
    page.get_by_role("button", name="Raw text").click()
    assert reply.text_content() == REPLY
    page.reload()
    assert reply.text_content() == REPLY
    page.keyboard.press("r")
    expect(reply.locator("ol > li")).to_have_count(2)


def test_markdown_becomes_these_elements_and_no_others(show):
    page = show(session([call(text=text) for text in MARKDOWN]))
    assert [block.inner_html() for block in page.locator(".markdown").all()] == list(MARKDOWN.values())


def test_an_image_is_not_loaded_and_a_link_cannot_pose_as_another(show, expect):
    text = "![chart](https://example.test/c.png?secret=1) [https://bank.test](https://example.test) https://example.test/a."
    reply = show(session([call(text=text)])).locator(".markdown")
    expect(reply.locator("img")).to_have_count(0)
    expect(reply).to_contain_text("Image, not loaded: chart https://example.test/c.png?secret=1")
    expect(reply.locator("a")).to_have_text(["[https://bank.test](https://example.test)", "https://example.test/a"])
    expect(reply.locator("a").last).to_have_attribute("rel", "noopener noreferrer")


def test_markup_that_never_closes_or_nests_without_end_is_still_shown(show, expect):
    texts = [f"{piece * 1400}end" for piece in ("> ", "- ", "[", "**a ", "`a``", "_a ", "[a](")]
    expect(show(session([call(text=text) for text in texts])).locator(".markdown")).to_contain_text(["end"] * 7)


def test_a_json_result_is_decoded_and_indented_also_when_encoded_twice(show, expect):
    result = json.dumps({"city": "Zürich", "note": "one\ntwo", "body": json.dumps({"ok": True})})
    page = show(session([call(tool_calls=(ToolCall("find", result=result),))]))
    expect(page.locator(".result")).to_contain_text("Zürich")
    page.keyboard.press("e")
    shown = page.locator(".tool pre").last
    assert (
        shown.text_content()
        == '{\n  "city": "Zürich",\n  "note": "one\n    two",\n  "body": "{\n    "ok": true\n  }"\n}'
    )
    page.keyboard.press("r")
    assert shown.text_content() == result


def test_each_check_shows_its_result_and_a_failure_leads_to_its_call(show, expect):
    page = show(support_run(), f"{DAMAGED}&trial=2")
    expect(page.locator(".checks b")).to_have_text(
        ["tool_call: find_order", "tool_call: refund", "judge: It is polite"]
    )
    expect(page.locator(".checks .sign")).to_have_text(["✓", "✕", "✓"])
    expect(page.locator(".checks .pass").first).to_contain_text("turn 2find_order was called once")
    page.get_by_role("button", name="Call 6").click()
    expect(page.locator("#call-6 .complaint")).to_be_in_viewport(ratio=1)


def test_a_comparison_renders_replies_that_differ_and_cuts_what_is_shared(show, expect):
    page = show(support_run(), f"{DAMAGED}&trial=2&vs=1")
    expect(page.locator(".event .markdown strong")).to_have_text("order A-200")
    page.keyboard.press("r")
    expect(page.locator(".comparison")).to_contain_text("**order A-200**")
    page.locator(".same > summary").click()
    result = page.locator(".shared pre", has_text="Zürich").first
    expect(result).not_to_contain_text("LAMP-9")
    result.get_by_role("button", name="Show all").click()
    expect(result).to_contain_text("LAMP-59")


def test_a_long_complaint_can_be_read_to_its_end_wherever_it_is_cut(show, expect):
    text = "the judge found " + "a fault, " * 400 + "and the last one"
    failed = replace(refund_trial(), verdict="fail", complaints=(Complaint(text), Complaint("another")))
    page = show(run_of(replace(failed, checks=(CheckResult("judge", None, "fail", text),))))
    page.get_by_text("1 more complaint").click()
    expect(page.locator(".case")).to_contain_text("another")
    for place in (".case", ".checks", ".complaint >> nth=0"):
        page.locator(place).get_by_role("button", name="Show all").click()
        expect(page.locator(place)).to_contain_text(text)
        if place == ".case":
            page.locator(".name").click()


def test_the_simulated_user_is_told_by_its_role_and_billed_on_its_own_line(show, expect):
    page = show(support_run(), f"{DAMAGED}&trial=1")
    speakers = ["simulated user", "User", "main", "main", "main", "simulated user", "judge"]
    expect(page.locator(".turn").nth(1).locator(".agent, .speech > .label")).to_have_text(speakers)
    expect(page.locator(".ending")).to_have_text("The user left: “That is all, thanks.”")
    page.keyboard.press("Escape")
    expect(page.get_by_role("row", name="simulated user")).to_contain_text("$0.00756")


def test_an_agent_that_is_only_named_judge_or_user_is_an_agent(show, expect):
    page = show(session([call(agent="judge", text="I rule."), call(agent="user", text="I use.")]))
    expect(page.locator(".step .agent")).to_have_text(["judge (agent)", "user (agent)"])
    expect(page.locator(".step > .prose")).to_have_text(["I rule.", "I use."])
    expect(page.locator(".step .tag")).to_have_count(0)


@pytest.mark.parametrize(
    ("ending", "top", "end"),
    [("max_turns", "ran out of turns", "cut off at max_turns"), ("stop_at", "stopped at a tool", "stopped at a tool")],
)
def test_why_a_conversation_ended_is_said_at_its_top_and_its_end(show, expect, ending, top, end):
    page = show(run_of(replace(refund_trial(), ended_by=ending)), "#case=a")
    expect(page.locator(".trial-picker")).to_contain_text(top)
    expect(page.locator(".ending")).to_contain_text(end)


def test_a_changed_result_a_providers_tool_and_an_embedding_are_each_shown_as_such(show, expect):
    page = show(support_run(), f"{DAMAGED}&trial=1")
    page.keyboard.press("e")
    expect(page.locator(".tool", has_text="web_search")).to_contain_text("run by the provider")
    changed = page.locator(".tool", has_text="result changed")
    expect(changed.locator("pre")).to_contain_text(["A-200", "503 Service Unavailable", "delivered"])
    expect(page.locator(".retrievals")).to_have_text("1 call for embeddings · text-embedding-3-small · $0.000010")
    expect(page.locator(".step")).to_have_count(8)
    page.keyboard.press("Escape")
    expect(page.get_by_role("row", name="embeddings")).to_contain_text("$0.00007")


def test_what_was_not_seen_reads_unknown_and_never_empty(show, expect):
    calls = [
        Call(api="unseen", provider="openai", complete=False, status=None),
        Call(api="/v1/images/generations"),
        call(gaps=("request", "reply")),
        call(gaps=("results", "tools"), tool_calls=(ToolCall("run_code"),)),
    ]
    page = show(session(calls))
    said = ["was not read", "to /v1/images/generations is unknown", "Reply unknown", "result unknown"]
    expect(page.locator(".step")).to_contain_text(said)
    expect(page.locator("#call-4")).to_contain_text("may have used other tools")
    expect(page.locator(".figures")).to_contain_text("at least")
    page.locator("#call-3 summary").click()
    expect(page.locator("#call-3")).to_contain_text("What was sent is unknown")


def test_what_changed_describes_the_trial_shown_or_links_to_its_own(show, expect):
    trials = [replace(refund_trial(number), verdict="fail") for number in (1, 2, 3)]
    page = show(run_of(*trials, diagnosis=("first difference in trial 2, at step 1: search returned nothing",)))
    page.locator(".case .name").click()
    expect(page.locator(".trial-picker")).to_contain_text("Trial 2")
    expect(page.locator(".diagnosis")).to_be_in_viewport()
    page.keyboard.press("[")
    expect(page.locator(".changes")).to_have_text("What changedin trial 2, not in this one")
    page.locator(".changes").get_by_role("link", name="trial 2").click()
    expect(page.locator(".diagnosis")).to_be_in_viewport()


@pytest.mark.parametrize("keeps_messages", [True, False])
def test_savings_start_again_in_a_new_conversation(show, expect, keeps_messages):
    old, new = chat_run(6, compact_every=5).trials[0], chat_run(3).trials[0]
    calls = [*old.trace, *(replace(each, turn=each.turn + 6) for each in new.trace)]
    calls = calls if keeps_messages else [replace(each, messages=()) for each in calls]
    page = show(session(calls, old.turns + new.turns, "chat"))
    expect(page.get_by_text("Compaction saved about 800 input tokens")).to_be_in_viewport(ratio=1)


def test_the_chart_stacks_what_fills_each_context(show, expect):
    page = show(run_of(long_trial(12, result_at=lambda step: f"Page {step}: " + "word " * 70)), "#case=a&call=13")
    legend = ["tool definitions", "system prompt", "user\u2019s words", "agent\u2019s history", "read_page results"]
    expect(page.locator(".legend").first.locator("li")).to_have_text(legend)
    expect(page.locator(".readout span")).to_contain_text("read_page results")
    stack = page.locator(".canvas").first
    tops = [layer.bounding_box()["y"] for layer in stack.locator("path").all()]
    assert tops == sorted(tops, reverse=True)
    box = stack.bounding_box()
    assert (box["y"] + box["height"] - tops[-1]) / box["height"] == pytest.approx(1480 / 1600, abs=0.02)


def test_a_traced_request_that_got_no_answer_is_shown_and_searchable(show, expect):
    unanswered = call(messages=(Message("user", "Anyone there?"),), rejected=True, status=529)
    page = show(run_of(replace(trial("a", [unanswered], ""), turns=())))
    page.get_by_role("searchbox").fill("anyone")
    page.locator(".case .name").click()
    expect(page.locator(".speech mark")).to_be_in_viewport()
