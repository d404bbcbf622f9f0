from dataclasses import replace

import pytest
from viewer.runs import answered, call, chat_run, eval_run, refund_trial, run_of, session, store, trial

from taximeter.records import Attachment, Call, Complaint, Message, ToolCall, ToolSpec, TurnLog
from taximeter.store.reader import Store

pytestmark = pytest.mark.browser

REFUND_LINK = "#case=quotes+the+refund+policy"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def unfold_everything(page):
    while page.locator("details:not([open])").count():
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        page.wait_for_function("() => !document.querySelector('details[open] > summary:only-child')")


def test_a_trial_reads_as_a_conversation_with_the_subagent_inside_its_tool(show, expect):
    page = show(eval_run(), f"{REFUND_LINK}&trial=2")
    prices = ["free", "$0.000547", "$0.000982", "$0.000534", "$0.000394", "$0.000430"]
    expect(page.locator(".step .meter b")).to_have_text(prices)
    expect(page.locator(".step.rejected")).to_contain_text("rejected: HTTP 429")
    expect(page.locator(".tool .nested .agent")).to_have_text(["subagent", "subagent"])
    expect(page.locator(".step.agent-judge")).to_contain_text("grades the reply")
    expect(page.locator(".step:has(> .complaint)")).to_contain_text("Sorry, we do not offer refunds.")
    expect(page.locator(".waterfall li")).to_have_count(6)


def test_tool_arguments_are_folded_and_keep_every_digit(show, expect):
    tool = ToolCall("refund", {"order": 2**63 + 1, "note": 'a, "b": {c}'}, result="x" * 5000 + "end")
    page = show(session([call(tool_calls=(tool,))]))
    expect(page.locator(".tool pre")).to_have_count(0)
    page.locator(".tool summary").click()
    arguments, result = page.locator(".tool pre").first, page.locator(".tool pre").last
    assert arguments.text_content() == '{\n  "order": 9223372036854775809,\n  "note": "a, \\"b\\": {c}"\n}'
    page.get_by_role("button", name="Show all 5,003 characters").click()
    expect(result).to_have_text(tool.result)


def test_what_was_sent_is_rebuilt_for_any_call_of_a_chat(show, expect):
    run = chat_run(9, compact_every=5)
    step = show(run).locator(".step").nth(8)
    step.locator("summary").click()
    step.get_by_text("messages sent").click()
    expect(step.locator(".sent .prose")).to_have_text([message.text for message in run.trials[0].trace[8].messages])
    expect(step).to_contain_text("You are the support agent")


def test_a_complaint_about_a_turn_stays_in_that_turn(show, expect):
    chat = chat_run(3).trials[0]
    turns = (*chat.turns[:2], TurnLog("And then?", None))
    complaints = (Complaint("turn 2: too vague", turn=2), Complaint("the agent raised"))
    page = show(
        run_of(replace(chat, verdict="fail", turns=turns, complaints=complaints, traceback="KeyError")), "#case=a"
    )
    expect(page.locator(".turn").nth(1).locator(".complaint")).to_contain_text("too vague")
    expect(page.locator(".turn").nth(2)).to_contain_text("The agent did not answer.")
    page.get_by_text("Traceback").click()
    expect(page.locator("pre")).to_have_text("KeyError")


def test_a_traced_program_opens_on_its_prompts_each_shown_once(show, expect):
    asked, tool = (Message("user", "First?"),), ToolCall("clock", id="t", result="noon")
    again = (*answered(asked, tool), Message("assistant", "One."), Message("user", "First?"))
    calls = [
        call(messages=asked, rejected=True, status=529),
        call(messages=asked, tool_calls=(tool,)),
        call(messages=answered(asked, tool), text="One."),
        call(messages=again, text="Two."),
    ]
    page = show(session(calls))
    expect(page.locator(".conversation .prose")).to_have_text(["First?", "One.", "First?", "Two."])
    expect(page.locator(".pill")).to_have_count(0)


def test_a_link_leads_to_a_call_deep_in_a_long_chat(show, expect):
    page = show(chat_run(300))
    page.locator(".waterfall button").nth(249).click()
    assert page.url.endswith("#call=250")
    page.reload()
    expect(page.get_by_text("Release 250 made")).to_be_in_viewport()


def test_the_chart_shows_cache_hits_and_what_compaction_saved(show, expect):
    # Input is 400, 600, 800, 1,000, then 1,200 to the compactor, then 600 and 800: 400 fewer, twice.
    page = show(chat_run(6, compact_every=5))
    expect(page.locator(".chart + .footnotes li")).to_have_text(
        [
            "44% of 5,400 input tokens came from the cache.",
            "Compaction saved about 800 input tokens, for $0.002100 in 1 compactor call.",
        ]
    )
    expect(page.locator(".readout")).to_contain_text(f"{chat_run(6, compact_every=5).cost} so far")


def test_compaction_by_the_provider_is_measured_around_the_call_that_did_it(show, expect):
    page = show(session([call(170_000), call(203_000, compacted=True), call(24_000)]))
    expect(page.locator(".chart + .footnotes")).to_contain_text("saved about 146K input tokens")


def test_calls_with_no_price_or_timing_get_no_chart_that_says_zero(show, expect):
    page = show(session([Call(model="made-up-9", input_tokens=312)]))
    expect(page.locator(".step .meter")).to_have_text("312 in · ? outprice unknown")
    expect(page.locator("aside :is(h2, h3)")).to_have_text(["Context and cost", "Tokens sent", "Bill"])


def test_a_failing_trial_stands_beside_a_passing_one_and_rewording_is_not_the_difference(show, expect):
    page = show(eval_run(), REFUND_LINK)
    page.get_by_role("link", name="Compare with a passing trial").click()
    expect(page.locator(".parting h2")).to_have_text("First difference: search returned something else")
    expect(page.locator(".parting .pass mark")).to_contain_text("billing.md")
    page.get_by_label("Trial to compare").last.select_option("Trial 2: fail")
    expect(page.locator(".comparison .notice")).to_contain_text("the same steps")


def test_the_order_of_arguments_is_no_difference_but_their_values_are(show, expect):
    def searching(number, *arguments):
        return trial("a", [call(tool_calls=(ToolCall("search", each),)) for each in arguments], "Find it.", number)

    run = run_of(searching(1, {"q": "x", "n": 1}, {"n": 5}), searching(2, {"n": 1, "q": "x"}, {"n": 6}))
    page = show(run, "#case=a&trial=1&vs=2")
    expect(page.locator(".parting h2")).to_contain_text("main gave search other arguments")
    expect(page.locator("mark")).to_have_text(["5", "6"])


def test_an_extra_step_does_not_shift_the_steps_after_it(show, expect):
    def using(number, *names):
        calls = [call(tool_calls=(ToolCall(name, result="done"),)) for name in names]
        return trial("a", [*calls, call(text="Booked.")], "Book it.", number)

    page = show(run_of(using(1, "search", "book"), using(2, "search", "confirm", "book")), "#case=a&trial=1&vs=2")
    expect(page.locator(".parting")).to_contain_text("main called confirm only in trial 2")
    expect(page.locator(".versus:has(.absent)")).to_contain_text(["confirm", "confirm"])
    expect(page.locator(".versus.shared")).to_have_count(6)


def test_a_long_result_in_one_trial_alone_leaves_the_other_trials_answer_in_view(show, expect):
    tracked = call(tool_calls=(ToolCall("track", result="Scanned at the depot.\n" * 100 + "Delivered."),))
    run = run_of(trial("a", [call(text="No idea.")], "Where?"), trial("a", [tracked, call(text="Here.")], "Where?", 2))
    page = show(run, "#case=a&trial=1&vs=2")
    expect(page.get_by_text("No idea.")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Show all").click()
    expect(page.locator(".comparison")).to_contain_text("Delivered.")


def test_a_reworded_answer_does_not_hide_a_later_difference_in_what_was_done(show, expect):
    def booking(number, greeting, tool):
        return trial("a", [call(text=greeting), call(tool_calls=(ToolCall(tool),))], "Book it.", number)

    page = show(run_of(booking(1, "Sure.", "cancel"), booking(2, "Gladly.", "book")), "#case=a&trial=1&vs=2")
    expect(page.locator(".parting h2")).to_have_text(
        [
            "First difference: main answered differently",
            "First difference beyond wording: main called cancel in one trial and called book in the other",
        ]
    )


def test_a_resent_image_is_shown_once_folded_and_an_address_is_never_loaded(show, expect):
    attached = (Attachment("image/png", PIXEL), Attachment("image/png", "file:///cat.png", inline=False))
    history = (Message("user", "What is this?", attachments=attached),)
    later = (*history, Message("assistant", "A dot."), Message("user", "Sure?"))
    page = show(session([call(messages=history), call(messages=later)]))
    expect(page.locator(".attachment")).to_have_text(["image/png · 70 bytes", "image/png, not loaded: file:///cat.png"])
    expect(page.locator("img")).to_have_count(0)
    page.locator(".attachment summary").click()
    expect(page.locator("img")).to_have_js_property("naturalWidth", 1)


def test_markup_stays_text_wherever_it_appears(show, expect):
    text = '</script><!--<img src=x onerror="alert(1)"><a href="javascript:alert(1)">{{ 7*7 }}</a> & #'
    tool = ToolCall(text, {text: text}, "t", text)
    words = dict.fromkeys(("agent", "model", "text", "reasoning", "system", "error", "stop_reason", "priced_as"), text)
    sent = (Message("user", text, attachments=(Attachment(text, text), Attachment(text, text, inline=False))),)
    made = call(**words, messages=sent, tool_calls=(tool,), offered_tools=(ToolSpec(text, text),), usage={text: text})
    failed = trial(text, [made], text + "\x1b[2J\u202e\ud800", complaints=(Complaint(text, made.id),), traceback=text)
    run = run_of(failed, refund_trial(2), name=text, tags=(text,), explanation=text, diagnosis=(f"{text}\n+{text}",))
    page = show(replace(run, suite=text, notes=(text,)))
    for link, shown in ((".name", ".case .name"), ("#compare", ".step .prose"), (".brand", ".event .prose")):
        expect(page.locator(shown).first).to_contain_text(text)
        unfold_everything(page)
        expect(page.locator("main img, main script, a:not([href^='#'])")).to_have_count(0)
        if link != ".name":
            expect(page.locator(".prose").first).to_have_text(text + "␛[2J\\u202e\ufffd")
        page.locator(link).click()


def test_a_run_stored_without_text_keeps_its_shape_and_claims_nothing(show, expect):
    store(eval_run(), keep_text=False)
    page = show(Store.open().load(), REFUND_LINK)
    expect(page.locator(".tool-name")).to_have_text(["research", "search"])
    expect(page.locator(".conversation")).not_to_contain_text("no result was sent")
    expect(page.locator(".step .meter b")).to_have_count(6)
    page.keyboard.press("c")
    expect(page.locator(".comparison .notice")).to_contain_text("No text was kept")
