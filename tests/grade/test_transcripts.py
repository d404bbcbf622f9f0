import json
import re
from decimal import Decimal
from pathlib import Path

import pytest
from support.markdown import code_blocks
from support.provider import Failure

from taximeter import UsageError
from taximeter.store.reader import Store

HAIKU = "claude-haiku-4-5"
USAGE = {"input_tokens": 312, "output_tokens": 47}
KEY = "sk-ant-api03-abcdefghijklmnop0123456789"
SHARED = "checks: [{reply_contains: 42}]\n"
TWO_CASES = """
cases:
  - {name: sums, prompt: '6 * 7?', tags: [math], checks: [{reply_contains: 42}]}
  - {name: greets, prompt: Hi, checks: [no_tool_calls]}
"""
JUDGED = "checks: [{judge: It is right}]"
PASS = '{"reason": "It is.", "verdict": "pass"}'


def user(text):
    return {"role": "user", "content": text}


def said(text, **more):
    return {"role": "assistant", "content": text, **more}


def asks(*calls):
    functions = [{"id": id_, "function": {"name": name, "arguments": '{"x": 6}'}} for id_, name in calls]
    return said(None, tool_calls=functions)


def result(id_, text):
    return {"role": "tool", "tool_call_id": id_, "content": text}


def line(name, reply="42", **more):
    return {"name": name, "messages": [user("6 * 7?"), said(reply)], **more}


FORMS = {
    "chat": {
        "tools": [{"type": "function", "function": {"name": "times"}}],
        "messages": [
            {"role": "system", "content": "Help."},
            user("?"),
            asks(("a", "times")),
            result("a", "42"),
            said("42"),
        ],
    },
    "messages": {
        "system": [{"type": "text", "text": "Help."}],
        "tools": [{"name": "times", "input_schema": {}}],
        "messages": [
            user("?"),
            said(
                [
                    {"type": "thinking", "thinking": "Hm."},
                    {"type": "tool_use", "id": "a", "name": "times", "input": {"x": 6}},
                ]
            ),
            user([{"type": "tool_result", "tool_use_id": "a", "content": "42"}, {"type": "text", "text": "Go on."}]),
            said([{"type": "text", "text": "42"}]),
        ],
    },
    "responses": {
        "instructions": "Help.",
        "tools": [{"type": "function", "name": "times"}],
        "messages": [
            user("?"),
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "call_id": "a", "name": "times", "arguments": '{"x": 6}'},
            {"type": "function_call_output", "call_id": "a", "output": "42"},
            said([{"type": "output_text", "text": "42"}], type="message"),
        ],
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_trace(grade, form):
    graded = grade("checks: [{tool_call: {name: times, args: {x: 6}}}, {reply_contains: 42}]", [FORMS[form]])
    [trial] = Store.open().load().trials
    first, second = trial.trace
    assert (graded.code, len(trial.turns), first.api, first.system) == (0, 1, form, "Help.")
    assert (first.offered_tools[0].name, first.tool_calls[0].result, second.messages[2].text) == ("times", "42", "42")


def test_results_pair_with_the_nearest_call_and_the_last_is_kept(grade):
    messages = [user("?"), asks(("a", "lost")), asks(("a", "one"), ("a", "two")), result("a", "1"), result("a", "2")]
    graded = grade(
        "checks: [no_tool_errors]", [{"messages": [*messages, asks(("a", "end")), result("a", "Error: no")]}]
    )
    results = [tool["result"] for call in graded.trials[0]["trace"] for tool in call["tool_calls"]]
    assert (graded.code, results) == (1, [None, "1", "2", "Error: no"])


def test_turns_follow_the_user_and_a_failure_names_its_turn(grade):
    suite = "cases: [{name: a, turns: [{prompt: one, checks: [tool_call]}, {prompt: two, checks: [tool_call]}]}]"
    first = [said("Welcome."), user("one"), asks(("a", "t")), result("a", "1"), said("done")]
    whole = [*first, user("tw"), user("o"), said("none"), user("Bye.")]
    graded = grade(suite, [{"name": "a", "messages": whole}, {"name": "a", "messages": first}])
    assert [(trial["verdict"], trial["reply"]) for trial in graded.trials] == [("fail", "none"), ("error", "done")]
    assert graded.trials[0]["complaints"][0].startswith("turn 2: expected a call")
    assert "logs.jsonl:2 has only 1 turn" in graded.output and "matched by position" in graded.output


def test_lines_of_one_name_are_trials(grade):
    lines = [line("sums"), line("greets"), line("sums", "41"), line("sums")]
    assert grade(TWO_CASES, lines).verdicts == {"sums": "fail", "greets": "pass"}
    graded = grade(TWO_CASES, lines, "--min-pass-rate", "0.6")
    assert (graded.code, [trial["verdict"] for trial in graded.trials]) == (0, ["pass", "fail", "pass", "pass"])


def test_a_case_with_no_transcript_is_not_a_pass_unless_it_is_left_out(grade):
    graded = grade(TWO_CASES, [line("sums")], "--min-pass-rate", "0")
    assert (graded.code, graded.verdicts["greets"]) == (3, "error")
    assert grade(TWO_CASES, [line("sums"), line("other")], "-k", "sum").code == 0
    assert grade(TWO_CASES, [line("sums")], "--tag", "math").code == 0


def test_shared_checks_reach_lines_of_no_case(grade):
    graded = grade(SHARED + TWO_CASES, [line("sums"), line("greets"), line("summs", "41"), line(None), line(7)])
    assert graded.verdicts == {"sums": "pass", "greets": "pass", "summs": "fail", "logs.jsonl:4": "pass", "7": "pass"}
    assert "did you mean 'sums'?" in graded.output and "1 line with no name: logs.jsonl:4" in graded.output


@pytest.mark.parametrize(("name", "cause"), [("summs", "did you mean 'sums'"), (None, "has no 'name'")])
def test_a_line_with_no_check_at_all_is_refused(grade, name, cause):
    with pytest.raises(UsageError, match=f"logs.jsonl:2: .*{cause}"):
        grade(TWO_CASES, [line("sums"), line(name)])


def test_a_transcript_with_no_answer_has_no_verdict(grade):
    assert grade("checks: [no_tool_calls]", [{"messages": [user("Hello?")]}]).code == 3


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        (USAGE, "0.000547"),
        (
            {"prompt_tokens": 17903, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 17817}},
            "0.0023677",
        ),
        ({"input_tokens": 17903, "output_tokens": 100, "input_tokens_details": {"cached_tokens": 17817}}, "0.0023677"),
        ({"input_tokens": 86, "output_tokens": 100, "cache_read_input_tokens": 17817}, "0.0023677"),
        ({"input_tokens": "312", "output_tokens": "47"}, "0.000547"),
        ({"input_tokens": float("nan"), "output_tokens": 47}, None),
        (None, None),
        ({"input_tokens": 312}, None),
        ({"total_tokens": 359}, None),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
    ],
)
def test_a_call_is_priced_from_whole_usage_and_otherwise_unknown(grade, usage, cost):
    graded = grade("checks: [{max_cost: 1}]", [{"messages": [user("?"), said("42", model=HAIKU, usage=usage)]}])
    assert (graded.trials[0]["trace"][0]["cost"], graded.report["spent"], graded.code) == (cost, "0", 0 if cost else 3)


def test_usage_on_the_line_counts_once(grade):
    messages = [user("?"), said("Well"), user("?"), said("42")]
    counted = [user("?"), said("Well", usage=USAGE), user("?"), said("42")]
    lines = [{"model": "mine", "usage": USAGE, "messages": each} for each in (messages, counted)]
    graded = grade(SHARED, lines, "--price", "mine=1,5")
    assert [call["cost"] for trial in graded.trials for call in trial["trace"]] == [None, "0.000547", "0.000547", None]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("listed", [False, True])
def test_one_json_document_and_a_role_in_capitals_are_read_too(grade, indent, listed):
    shouted = {"name": "a", "messages": [user("?"), {"role": "ASSISTANT ", "content": "42"}]}
    assert grade(SHARED, [json.dumps([shouted] if listed else shouted, indent=indent)]).verdicts == {"a": "pass"}


def test_a_judge_is_asked_again_after_an_outage(grade, provider):
    provider.script(*[Failure(529, headers={"retry-after-ms": "1"})] * 3, PASS)
    graded = grade(JUDGED, [line("a")])
    assert (graded.code, Decimal(graded.report["spent"]), provider.billed_calls) == (0, provider.bill, 1)


def test_time_is_unknown(grade):
    assert "saw no timings" in grade("checks: [{max_seconds: 5}]", [line("a")]).output


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"messages": [', "not valid JSON"),
        ([user("?")], "one JSON object"),
        ({"Messages": []}, "is 'Messages' meant"),
        ({"messages": []}, "must be a list of messages"),
        ({"messages": ["Hi"]}, "message 1 must be an object"),
        ({"messages": [{"from": "human", "value": "Hi"}]}, "message 1 has no role"),
        ({"messages": [user("?"), {"role": "asistant", "content": "x"}]}, "message 2 .*did you mean 'assistant'"),
        ({"messages": [{"role": "user", "parts": ["Hi"]}]}, "has no content"),
        ({"messages": [said([{"toolUse": {"name": "t"}}])]}, "has a part that is not"),
        ({"messages": [said([{"type": "tool-call", "toolName": "t"}])]}, "has a part that is not"),
        ({"messages": [said("", tool_calls=[{"name": "t", "args": {}}])]}, "its name cannot be found"),
        ({"messages": [said("", tool_calls="t")]}, "list of objects"),
        ({"messages": [user("?"), result("a", "1")]}, "no earlier call waits for"),
        ({"messages": [user("?")] * 5001}, "limit of 5,000"),
        ('{"messages": [], "x": ' + "[" * 200 + "]" * 200 + "}", "limit of 100 deep"),
        (line("a", usage={"input_tokens": -1, "output_tokens": 1}), "must be a number of tokens"),
        (line(["a"]), "'name' must be"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_line_is_refused_before_any_judge_is_paid(grade, provider, bad, cause):
    with pytest.raises(UsageError, match=f"^logs.jsonl:3: .*{cause}"):
        grade(JUDGED, [line("a"), "", bad])
    assert provider.requests == []


def test_only_judges_spend(grade, provider, taximeter):
    provider.respond = lambda seen: PASS
    graded = grade(JUDGED, [line("a", model=HAIKU, usage=USAGE)] * 2)
    assert (graded.code, graded.report["cost"], Decimal(graded.report["spent"])) == (0, "0.002188", provider.bill)
    [stored] = Store.open().runs()
    assert (stored.kind, stored.cost.spent) == ("grade", Decimal("0.001094"))
    assert re.search(r"total +4 +\$0.002188 +\$0.001094", taximeter("cost").output)


def test_the_budget_is_for_judges(grade, provider):
    provider.respond = lambda seen: PASS
    costly = line("a", model=HAIKU, usage={"input_tokens": 100_000, "output_tokens": 1})
    graded = grade(JUDGED, [costly] * 5, "--budget", "0.001", "-j", "1")
    assert (graded.code, provider.billed_calls) == (3, 2)


def test_a_judge_that_gives_no_verdict_is_an_error(grade, provider):
    provider.script("Looks fine to me.", Failure(400, "too odd"))
    assert set(grade(JUDGED, [line("a"), line("b")]).verdicts.values()) == {"error"}


def test_checks_see_a_key_that_no_output_holds(grade, tmp_path):
    messages = [user(KEY), asks(("a", "t")), result("a", KEY), said(f"It is {KEY}")]
    leaky = {"name": f"about {KEY}", "system": KEY, "tools": [{"name": "t", "description": KEY}], "messages": messages}
    files = ["--junit", "r.xml", "--markdown", "r.md", "--html", "r.html", "-v"]
    graded = grade("checks: [{reply_matches: 'sk-ant-api'}, no_tool_calls]\n" + TWO_CASES, [leaky], *files)
    assert len(graded.trials[0]["complaints"]) == 1 and "[redacted]" in graded.output and KEY not in graded.output
    holders = [file.name for file in tmp_path.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]
    assert holders == ["logs.jsonl"]


def test_neither_the_agent_nor_its_hooks_are_imported(grade):
    Path("agent.py").write_text("raise SystemExit('imported')")
    assert grade("agent: agent.py:agent\nsetup: agent.py:reset" + TWO_CASES, [line("sums"), line("greets")]).code == 0


def test_a_report_never_replaces_the_transcripts(grade):
    with pytest.raises(UsageError, match="would overwrite"):
        grade(SHARED, [line("a")], "--html", "logs.jsonl")


def test_the_example_in_the_manual_prints_what_it_shows(taximeter):
    suite, transcripts, shown = (code_blocks("grade.md", language)[0].text for language in ("yaml", "jsonl", "text"))
    Path("suite.yaml").write_text(suite)
    Path("logs.jsonl").write_text(transcripts)
    printed = taximeter("grade", "suite.yaml", "logs.jsonl").output
    assert printed.strip().startswith(shown.strip().removesuffix("..."))


def test_expected_actions_agree_with_the_tau_bench_reward_on_28_of_32(shared, grade):
    rows = [json.loads(text) for text in (shared / "tau" / "trajectories.jsonl").read_text("utf-8").splitlines()]
    rows.sort(key=lambda row: (row["task"], row["trial"]))
    cases = {}
    for row in rows:
        calls = [{"tool_call": {"name": each["name"], "args": each["kwargs"]}} for each in row["expected_actions"]]
        name = row["name"] = f"task {row['task']}"
        cases[name] = {"name": name, "prompt": "(a simulated customer)", "checks": calls or [{"max_calls": 100}]}
    graded = grade(json.dumps({"cases": list(cases.values())}), rows)
    pairs = list(zip(graded.trials, rows, strict=True))
    assert (sum((trial["verdict"] == "pass") == bool(row["reward"]) for trial, row in pairs), len(pairs)) == (28, 32)
    for trial, row in pairs:
        results = [tool["result"] for call in trial["trace"] for tool in call["tool_calls"]]
        assert results == [message["content"] for message in row["messages"] if message["role"] == "tool"]
    assert {call["cost"] for trial in graded.trials for call in trial["trace"]} == {None}


def test_a_case_that_a_rate_of_0_lets_through_is_named(grade):
    graded = grade(TWO_CASES, [line("sums", "41")], "-k", "sum", "--min-pass-rate", "0")
    assert graded.code == 0 and "let through 1 case that never passed" in graded.output


def test_a_file_that_is_graded_twice_has_the_same_calls(grade):
    line = {"name": "a", "messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]}
    once, again = ([t["trace"][0]["id"] for t in grade("checks: [no_tool_calls]", [line] * 2).trials] for _ in "12")
    assert once == again and len(set(once)) == 2


def test_a_last_message_that_nobody_answered_is_shown_but_not_checked(grade):
    said = [("user", "Hi"), ("assistant", "Hello"), ("user", "Bye")]
    suite = "checks: [{reply_contains: Hello}]"
    first = grade(suite, [{"name": "a", "messages": [{"role": role, "content": text} for role, text in said]}])
    for graded in (first, grade(suite, first.report["id"])):
        [trial] = graded.trials
        assert (graded.code, trial["reply"], trial["turns"][-1]) == (0, "Hello", {"prompt": "Bye", "reply": None})
