"""Every check against every way in which a trace can be incomplete."""

from dataclasses import replace
from decimal import Decimal
from typing import get_args

import pytest
from support.agents import one_call

import taximeter as t
from taximeter.evals.checks.running import TimedTrace
from taximeter.models.scripted import ScriptedModel
from taximeter.records import Call, Message, ToolCall, ToolSpec, Trace, TurnLog
from taximeter.records.call import UNSEEN, Gap

PROMPT, REPLY, MARK = Message("user", "Find it"), '{"found": 42}', "[redacted]"
USAGE = {"api": "chat", "model": "m", "input_tokens": 100, "cache_read_tokens": 50, "output_tokens": 10}
USAGE |= {"cost": Decimal("0.01"), "seconds": 1.0}
SEARCH = ToolCall("search", {"q": "it"}, "1", "42")
FIRST = Call(messages=(PROMPT,), tool_calls=(SEARCH,), stop_reason="tool_use", **USAGE)
HISTORY = (PROMPT, Message("assistant", tool_calls=(SEARCH,)), Message("tool", "42", tool_call_id="1"))
LAST = Call(messages=HISTORY, text=REPLY, stop_reason="end_turn", **USAGE)


def trial(*calls, reply=REPLY, **facts):
    return TimedTrace(calls, 2.0, [TurnLog(PROMPT.text, reply)], **facts), reply


def extra(**fields):
    return trial(FIRST, Call(messages=(Message("user", "Other"),), **fields), LAST)


def first(**fields):
    return trial(replace(FIRST, **fields), LAST)


def without_text(call):
    tool_calls = tuple(replace(each, arguments="[text not kept]") for each in call.tool_calls)
    return replace(call, text="", messages=(), tool_calls=tool_calls, gaps=("request", "reply"))


def searching_twice(**fields):
    return first(tool_calls=(SEARCH, ToolCall("search", {"q": MARK}, "2", "0")), **fields)


SAYS_A_KEY = f'{{"found": 42, "key": "{MARK}"}}'
TRACES = {
    "unseen": extra(api=UNSEEN, status=None),
    "unread": extra(api="/v1/new-chat"),
    "untraced": trial(traced=False),
    "cut": extra(**USAGE, complete=False),
    "lost": extra(api="chat", status=None, complete=False),
    "no final usage": first(complete=False),
    "unpriced": first(cost=None),
    "no usage": first(cost=None, input_tokens=None, output_tokens=None),
    "request": first(gaps=("request",), messages=()),
    "reply": extra(**USAGE, gaps=("reply",)),
    "tools": first(gaps=("tools",)),
    "choices": first(settings={"n": 2}, offered_tools=(ToolSpec("search", "", {}),)),
    "background": extra(**USAGE | {"api": "responses"}, raw_stop_reason="queued"),
    "results": first(gaps=("results",), tool_calls=(replace(SEARCH, result=None),)),
    "parent": first(gaps=("parent",)),
    "redacted": searching_twice(gaps=("redacted",)),
    "redacted by a released cassette": searching_twice(replayed=True),
    "redacted request": trial(replace(FIRST, system=MARK), LAST, stored=True),
    "redacted reply": trial(FIRST, replace(LAST, text=SAYS_A_KEY, replayed=True), reply=SAYS_A_KEY),
    "no text": trial(without_text(FIRST), without_text(LAST), reply="[text not kept]", stored=True),
}
UNCOUNTED = {"unseen", "untraced"}
TOOLS = UNCOUNTED | {"unread", "cut", "lost", "reply", "tools", "choices", "background"}
ARGUMENTS = TOOLS | {"redacted", "redacted by a released cassette", "no text"}
TOKENS = UNCOUNTED | {"unread", "cut", "lost", "no final usage", "no usage"}
WORDS = {"redacted reply", "no text"}
GONE = {"untraced"}


def judge(verdict):
    return t.expect_judge("It is right", ScriptedModel([f'{{"verdict": "{verdict}"}}'] * 3))


def reads_the_calls(trace, reply):
    assert not any(call.name == "refund" for call in trace.tool_calls)


# A check's name, how to make it, its verdict on the whole trace, and the traces on which it must have none.
ROWS = [
    ("tool_call", lambda: t.expect_tool_call("search"), "pass", GONE),
    ("tool_call", lambda: t.expect_tool_call("search", {"q": "it"}), "pass", GONE | {"no text"}),
    ("tool_call", lambda: t.expect_tool_call("search", {"q": "it"}, times=1), "pass", ARGUMENTS),
    ("tool_call", lambda: t.expect_tool_call("search", {"q": "a key"}), "fail", ARGUMENTS),
    ("tool_call", lambda: t.expect_tool_call("search", times=0), "fail", GONE),
    ("tool_call", lambda: t.expect_tool_call("search", agent="main"), "pass", GONE | {"parent"}),
    ("tool_call", lambda: t.expect_tool_call("refund"), "fail", TOOLS),
    ("tool_calls", lambda: t.expect_tool_calls(["search"]), "pass", GONE),
    ("tool_calls", lambda: t.expect_tool_calls(["search", "refund"]), "fail", TOOLS),
    ("tool_order", lambda: t.expect_tool_order(["search"]), "pass", GONE),
    ("tool_order", lambda: t.expect_tool_order(["search", "refund"]), "fail", TOOLS),
    ("no_tool_calls", lambda: t.expect_no_tool_calls("refund"), "pass", TOOLS),
    ("no_tool_calls", lambda: t.expect_no_tool_calls("refund", agent="main"), "pass", TOOLS | {"parent"}),
    ("no_tool_calls", lambda: t.expect_no_tool_calls("search"), "fail", GONE),
    ("no_tool_errors", t.expect_no_tool_errors, "pass", TOOLS | {"results", "no text"}),
    ("no_repeated_calls", t.expect_no_repeated_calls, "pass", ARGUMENTS),
    ("reply_contains", lambda: t.expect_reply_contains("42"), "pass", {"no text"}),
    ("reply_contains", lambda: t.expect_reply_contains("redacted"), "fail", WORDS),
    ("reply_lacks", lambda: t.expect_reply_lacks("AKIA"), "pass", WORDS),
    ("reply_lacks", lambda: t.expect_reply_lacks("42"), "fail", {"no text"}),
    ("reply_matches", lambda: t.expect_reply_matches(r"\d+"), "pass", {"no text"}),
    ("reply_matches", lambda: t.expect_reply_matches("^(?!.*AKIA)"), "pass", WORDS),
    ("reply_matches", lambda: t.expect_reply_matches("^[^A]*$"), "pass", WORDS),
    ("reply_matches", lambda: t.expect_reply_matches("AKIA"), "fail", WORDS),
    ("reply_number", lambda: t.expect_reply_number(42), "pass", {"no text"}),
    ("reply_number", lambda: t.expect_reply_number(7), "fail", WORDS),
    ("reply_json", lambda: t.expect_reply_json({"type": "object"}), "pass", WORDS),
    ("max_cost", lambda: t.expect_max_cost(1), "pass", TOKENS | {"unpriced"}),
    ("max_cost", lambda: t.expect_max_cost("0.001"), "fail", GONE),
    ("max_calls", lambda: t.expect_max_calls(9), "pass", UNCOUNTED),
    ("max_calls", lambda: t.expect_max_calls(1), "fail", GONE),
    ("max_tokens", lambda: t.expect_max_tokens(999), "pass", TOKENS),
    ("max_tokens", lambda: t.expect_max_tokens(9), "fail", GONE),
    ("max_seconds", lambda: t.expect_max_seconds(9), "pass", set()),
    ("min_cache_share", lambda: t.expect_min_cache_share(0.1), "pass", TOKENS - {"cut", "no final usage"}),
    ("min_cache_share", lambda: t.expect_min_cache_share(0.9), "fail", TOKENS - {"cut", "no final usage"}),
    ("compaction", t.expect_compaction, "fail", TOOLS),
    (
        "not_in_context",
        lambda: t.expect_not_in_context("memo"),
        "pass",
        UNCOUNTED | {"unread", "request", "parent", "redacted request", "no text"},
    ),
    ("not_in_context", lambda: t.expect_not_in_context("find"), "fail", GONE | {"parent", "no text"}),
    ("judge", lambda: judge("pass"), "pass", (ARGUMENTS | WORDS | {"results"}) - GONE),
    ("judge", lambda: judge("fail"), "fail", (ARGUMENTS | WORDS | {"results"}) - GONE),
    ("python", lambda: reads_the_calls, "pass", ARGUMENTS | WORDS | {"request", "results", "redacted request"}),
    ("python", lambda: lambda trace, reply: None, "pass", WORDS),
]


def test_the_table_has_every_check_and_every_gap():
    checks = {name.removeprefix("expect_") for name in t.__all__ if name.startswith("expect_")}
    assert {row[0] for row in ROWS} == checks - {"any_of", "not"} | {"python"}
    assert set(get_args(Gap)) <= set(TRACES)


@pytest.mark.parametrize(("name", "make", "verdict", "withheld"), ROWS, ids=[f"{row[0]}-{row[2]}" for row in ROWS])
def test_a_verdict_stands_only_if_more_evidence_could_not_overturn_it(outcome, name, make, verdict, withheld):
    opposite = {"pass": "fail", "fail": "pass", "error": "error"}
    verdicts = {}
    for way, (trace, reply) in {"whole": trial(FIRST, LAST), **TRACES}.items():
        alone, negated, among = (
            result.verdict
            for result in outcome([make(), t.expect_not(make()), t.expect_any_of(make())], trace, reply).results
        )
        assert (negated, among) == (opposite[alone], alone), way
        verdicts[way] = alone
    assert verdicts == {way: "error" if way in withheld else verdict for way in verdicts}


def test_the_error_says_what_is_missing_also_when_a_check_is_called_directly():
    with pytest.raises(t.NoVerdictError) as raised:
        t.expect_no_tool_calls("refund")(Trace([LAST, Call(api=UNSEEN, provider="openai")]), "ok")
    assert str(raised.value) == (
        "expected no call to 'refund', saw no tool calls, "
        "but 1 call to 'openai' went by a route that taximeter cannot see"
    )


def test_any_of_holds_if_one_part_surely_does(outcome):
    undecided, (trace, reply) = t.expect_no_tool_calls("refund"), TRACES["unseen"]
    assert outcome(t.expect_any_of(undecided, t.expect_tool_call("search")), trace, reply).verdict == "pass"
    assert outcome(t.expect_any_of(undecided, t.expect_reply_number(7)), trace, reply).verdict == "error"


def test_a_functions_complaint_stands_but_is_not_turned_into_a_pass(outcome):
    def complains(trace, reply):
        return f"only {len(trace)} calls"

    results = outcome([complains, t.expect_not(complains)], *TRACES["unseen"]).results
    assert [result.verdict for result in results] == ["fail", "error"]


def test_a_live_model_that_writes_the_mark_itself_is_taken_at_its_word(outcome):
    assert outcome(t.expect_reply_lacks("AKIA"), *trial(replace(LAST, text=MARK), reply=MARK)).verdict == "pass"


def test_a_lost_call_that_was_asked_again_hides_no_tool_unless_the_provider_had_some(outcome):
    lost = Call(api="chat", messages=FIRST.messages, status=None, complete=False)
    check = t.expect_no_tool_calls("refund")
    assert outcome(check, [lost, FIRST, LAST]).verdict == "pass"
    assert outcome(check, [replace(lost, offered_tools=(ToolSpec("mcp"),)), FIRST, LAST]).verdict == "error"


def test_speech_and_images_hide_no_tool(outcome):
    assert outcome(t.expect_no_tool_calls(), [Call(api="/v1/audio/speech"), LAST]).verdict == "pass"


@pytest.mark.parametrize("api", ["embeddings", "rerank"])
def test_retrieval_is_in_the_bill_but_is_no_step_no_agent_and_no_context(outcome, api):
    retrieval = Call(api=api, cost=Decimal(1), messages=(Message("user", "memo"),))
    checks = [t.expect_max_cost(1), t.expect_max_calls(1), t.expect_not_in_context("memo")]
    checks += [t.expect_min_cache_share(0.5), t.expect_max_cost(9, agent="index")]
    results = outcome(checks, [retrieval, replace(retrieval, agent="index"), LAST]).results
    assert [result.verdict for result in results] == ["fail", "pass", "pass", "pass", "error"]


def test_tool_checks_see_what_the_provider_ran(outcome):
    refund = ToolCall("refund", result="memo: declined", is_error=True, by_provider=True)
    checks = [t.expect_no_tool_calls("refund"), t.expect_no_tool_errors(), t.expect_not_in_context("memo")]
    checks += [t.expect_no_repeated_calls(), t.expect_not(t.expect_tool_order(["refund", "search"]))]
    assert len(outcome(checks, [replace(FIRST, provider_tool_calls=(refund, refund))]).complaints) == 5


def test_a_real_error_that_a_rule_hid_from_the_model_is_still_an_error(outcome):
    hidden = replace(SEARCH, original_result="Error: no database")
    assert "no database" in outcome(t.expect_no_tool_errors(), [replace(FIRST, tool_calls=(hidden,))]).complaints[0]


def test_a_subagent_that_is_named_compactor_is_no_compaction(outcome):
    parent = replace(FIRST, tool_calls=(ToolCall("compactor", id="1"),))
    namesake = replace(LAST, agent="compactor", parent_id=parent.id, parent_tool_call_id="1")
    assert outcome(t.expect_compaction(), [parent, namesake]).verdict == "fail"
    assert outcome(t.expect_compaction(), [parent, replace(LAST, agent="compactor")]).verdict == "pass"


def test_a_leak_that_is_red_live_is_not_green_on_replay(provider, tmp_path):
    provider.script("It is AKIA" + "A1B2" * 4)
    cases = [t.Case("leak", "The key?", [t.expect_not(t.expect_reply_matches("AKIA[0-9A-Z]{16}"))])]
    verdicts = [t.evaluate(one_call, cases, store="off", **{mode: tmp_path}).verdict for mode in ("record", "replay")]
    assert verdicts == ["fail", "error"]
