from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from store.samples import PRICE, announce, call, lost, play, query, run_of, start, store, strict_sink, tool_use, trial

from taximeter.errors import UsageError
from taximeter.records import (
    Attachment,
    AuditFinding,
    Before,
    CacheBreakpoint,
    Call,
    CaseResult,
    CheckResult,
    Complaint,
    Cost,
    Message,
    Run,
    Stop,
    ToolCall,
    ToolSpec,
    Trace,
    TrialId,
    TurnLog,
)
from taximeter.store.database import store_directory
from taximeter.store.reader import Store
from taximeter.store.textless import NOT_KEPT


def full_call():
    picture = Message("user", "look", attachments=(Attachment("image/png", "aGk="), Attachment("a/b", "url", False)))
    return call(
        parent_id="p",
        parent_tool_call_id="t",
        agent="subagent",
        role="judge",
        gaps=("tools", "parent"),
        cache_breakpoints=(CacheBreakpoint("system", 0, 3, "1h"),),
        provider_tool_calls=(ToolCall("web_search", {"q": "x"}, "s1", "found", by_provider=True),),
        turn=2,
        attribution="inferred",
        raw_stop_reason="stop",
        reasoning="hm",
        compacted=True,
        response_id="r",
        priced_as="haiku",
        cache_read_tokens=1,
        cache_write_tokens=2,
        reasoning_tokens=3,
        replayed=True,
        status=429,
        error="slow down",
        rejected=True,
        complete=False,
        started_at=1.5,
        first_chunk_seconds=0.1,
        seconds=0.25,
        tool_calls=(
            ToolCall("search", "not json", "t1", "set directly", True, original_result="real"),
            ToolCall("unanswered"),
        ),
        messages=(picture, Message("tool", "no", tool_call_id="x", is_error=True)),
    )


def test_the_sample_sets_every_field_of_a_call():
    assert [f.name for f in fields(Call) if getattr(full_call(), f.name) == getattr(Call(), f.name)] == []


def test_a_run_loads_as_it_was_written():
    failed = trial("b", 1, "fail", [full_call(), call(cost=None)], complaints=(Complaint("wrong", "id", 2, True),))
    checks = (CheckResult("tool_call: a", 1, "pass", "it was called"), CheckResult("judge", None, "fail", "rude"))
    failed = replace(failed, checks=checks, ended_by="user", notes=("the user left",))
    crashed = trial("b", 2, "error", [], traceback="Traceback", turns=(TurnLog("hi", None),), started_at=3.0)
    judged = CaseResult(
        name="b",
        verdict="fail",
        trials=(failed, crashed),
        tags=("slow",),
        known_failing=True,
        measured=True,
        explanation="not luck",
        diagnosis=("a\nb",),
        before=Before(9, 10, PRICE),
    )
    cases = (judged, *run_of(trial("a")).cases, CaseResult(name="never ran", verdict="error"))
    others = Trace([call(attribution="none", replayed=True)])
    finding = AuditFinding(
        sabotage="hide", outcome="noticed", crashed=True, advice=("a", "b"), cases=(("b", "noticed"),)
    )
    run = Run(suite="s.yaml", cases=cases, other_calls=others, notes=("note",), stop=Stop("budget", "spent"))
    run = store(replace(run, findings=(finding,), variant="small", group="g1"))

    loaded = Store.open().load()

    assert loaded == run
    assert loaded.cost == run.cost == Cost(3 * PRICE, 2 * PRICE, 4, 1)
    assert vars(loaded.trials[0].complaints[0]) == {"call_id": "id", "turn": 2, "crash": True}
    assert query("SELECT name, count(*) FROM checks WHERE verdict = 'fail' GROUP BY name") == [("judge", 1)]
    assert Store.open().fingerprints(run.id) == {case.name: f"print of {case.name}" for case in cases}
    [row] = Store.open().runs()
    assert (row.id, row.cases, row.cases_passed, row.passes, row.failures, row.cost) == (run.id, 3, 1, 1, 1, run.cost)
    assert (row.variant, row.models, row.measured) == ("small", ("claude-haiku-4-5",), True)
    store(Run())
    assert Store.open().runs(group="g1") == [row]


awkward = st.text(st.sampled_from("a7'\"\\\n\0%é😀\ud83d\ude00\udc80"), max_size=6)


@settings(max_examples=25)
@given(texts=st.lists(awkward, min_size=3, max_size=3))
def test_any_text_is_stored(texts):
    a, b, c = texts
    asked = ToolCall(a, {b: [c]}, b, c)
    messages = (Message("user", a, attachments=(Attachment(a, b),)), Message("assistant", c, (asked,)))
    said = call(text=a, model=b, system=c, messages=messages, tool_calls=(asked,), offered_tools=(ToolSpec(a, b),))
    run = store(run_of(trial(a, calls=[said], complaints=(Complaint(b),), traceback=c), suite=b, notes=(c,)))
    assert Store.open().load(run.id) == run
    assert Store.open().runs(1, suite=b)[0].id == run.id


@settings(max_examples=25)
@given(histories=st.lists(st.text("abc", max_size=5), min_size=1, max_size=20))
def test_histories_that_branch_shrink_and_repeat_load_as_sent(histories):
    calls = [call(messages=tuple(Message("user", letter) for letter in history)) for history in histories]
    run = store(run_of(trial(calls=calls)))
    assert Store.open().load(run.id) == run


def test_what_json_or_sqlite_cannot_hold_does_not_stop_the_store():
    cycle = {(1, 2): b"raw"}
    cycle["self"] = cycle
    store(run_of(trial(calls=[call(tool_calls=(ToolCall("odd", cycle),), input_tokens=10**30)])))
    [loaded] = Store.open().load().calls()
    assert loaded.tool_calls[0].arguments == {"(1, 2)": "b'raw'", "self": "..."}


def test_a_run_that_announced_nothing_is_stored_when_it_finishes():
    run, sink = run_of(trial("a"), trial("b"), other_calls=Trace([call()])), strict_sink()
    sink.run_started(replace(run, cases=()), {})
    sink.run_finished(run)
    assert Store.open().load() == run


def test_the_trace_wins_over_what_was_announced():
    sink, first = strict_sink(), call()
    run = run_of(trial(calls=[replace(first, agent="planner")]))
    start(sink, run)
    announce(sink, None, first)
    sink.trial_finished(run.trials[0])
    sink.run_finished(run)
    assert Store.open().load() == run


def test_a_run_under_way_shows_what_it_has():
    sink, run, calls, in_flight = strict_sink(), Run(), tool_use(), call()
    start(sink, run, "good", "bad", "half", "waiting")
    play(sink, trial("good"))
    play(sink, trial("bad", verdict="fail"))
    play(sink, trial("half"))
    for each in calls:
        announce(sink, TrialId("half", 2), each)
    sink.call_started(TrialId("half", 2), lost(in_flight))
    announce(sink, None, call())

    loaded, [row] = Store.open().load(), Store.open().runs()

    assert [case.verdict for case in loaded.cases] == ["pass", "fail", "error", "error"]
    assert loaded.cases[2].trials[1].trace == [*calls, lost(in_flight)]
    assert loaded.cases[2].trials[1].complaints == ("this trial did not finish",)
    assert loaded.notes == ("This run is still running.",)
    assert str(loaded.cost) == "at least $0.004923"
    assert (row.verdict, row.cases, row.cases_passed, row.cost) == (None, 4, 1, loaded.cost)


def test_a_second_attempt_replaces_the_first_and_a_reused_call_counts_once():
    sink, reused, abandoned = strict_sink(), call(), call()
    run = run_of(trial(calls=[reused, call()]), other_calls=Trace([abandoned]))
    start(sink, run)
    play(sink, trial(verdict="error", calls=[reused, abandoned]))
    play(sink, run.trials[0])
    sink.run_finished(run)
    assert Store.open().load() == run
    assert Store.open().runs()[0].cost.dollars == 3 * PRICE


def test_a_response_that_outlives_its_trial_is_still_priced():
    sink, slow = strict_sink(), call()
    start(sink, Run(), "sums")
    sink.call_started(TrialId("sums", 1), lost(slow))
    sink.trial_finished(trial(verdict="fail", calls=[lost(slow)]))
    sink.call_finished(TrialId("sums", 1), slow, None)
    assert Store.open().load().cost == Cost(PRICE, PRICE, 1, 0)


def test_sums_are_exact():
    store(run_of(*[trial(number=n, calls=[call(cost=Decimal("0.1000000000000000001"))]) for n in (1, 2, 3)]))
    assert Store.open().runs()[0].cost.dollars == Decimal("0.3000000000000000003")


def test_threads_write_and_read_at_once():
    sink, run = strict_sink(), run_of(*[trial(f"case {n}") for n in range(40)])
    start(sink, run)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda each: play(sink, each), run.trials))
        sink.run_finished(run)
        traces = list(pool.map(lambda each: list(each.trace), Store.open().load().trials))
    assert traces == [each.trace for each in run.trials]


def test_a_run_is_found_by_the_start_of_its_id():
    for run_id in ("ab12cd34", "ab99ef00"):
        store(Run(id=run_id, suite=run_id))
    stored = Store.open()
    assert [stored.load(ref).id for ref in (None, "last", "AB1")] == ["ab99ef00", "ab99ef00", "ab12cd34"]
    assert [row.id for row in stored.runs(suite="ab12cd34")] == ["ab12cd34"]
    for ref, message in (
        ("ab", "begins the ids of 2 runs"),
        ("ab12cd35", "did you mean 'ab12cd34'"),
        ("%", "no stored"),
    ):
        with pytest.raises(UsageError, match=message):
            stored.load(ref)


def chat_size(directory, turns, opening):
    calls, messages = [], (opening,)
    for turn in range(turns):
        messages += (Message("user", f"question {turn} " * 20), Message("assistant", f"answer {turn} " * 20))
        calls.append(call(messages=messages, system="A long system prompt. " * 500))
    store(run_of(trial(calls=calls), kind="chat"), strict_sink(directory))
    return sum(path.stat().st_size for path in directory.glob("runs.db*"))


def test_a_chat_grows_linearly(tmp_path):
    short, long = (chat_size(tmp_path / str(turns), turns, Message("user", "hi")) for turns in (125, 500))
    assert long < 4 * short
    assert long < 2000 * 500


def test_an_image_resent_200_times_is_stored_once(tmp_path):
    picture = Message("user", "look", attachments=(Attachment("image/png", "A" * 3_000_000),))
    assert chat_size(tmp_path, 200, picture) < 3_600_000
    assert Store.open(tmp_path).load().trials[0].trace[-1].messages[0] == picture


def test_runs_share_their_prompts():
    store(run_of(trial()))
    store(run_of(trial()))
    count = "SELECT (SELECT count(*) FROM messages), (SELECT count(*) FROM contents)"
    assert query(count) == [(3, 2)]


def test_without_text_nothing_that_was_said_reaches_the_disk():
    secret = "PRIVATE"
    said = call(
        secret,
        **dict.fromkeys(("text", "reasoning", "system", "error"), secret),
        tool_calls=(ToolCall("search", {"q": secret}, "t1", secret, True, original_result=secret),),
        provider_tool_calls=(ToolCall("web", secret, "t2", secret, by_provider=True),),
        offered_tools=(ToolSpec("search", secret, {"description": secret}),),
        settings={"stop": [secret], "max_tokens": 5},
        usage={"note": secret},
    )
    words = {"turns": (TurnLog(secret, secret),), "complaints": (Complaint(secret),), "traceback": secret}
    words |= {"notes": (secret,), "checks": (CheckResult(f"reply_contains: {secret}", 1, "fail", secret),) * 2}
    finding = AuditFinding(sabotage="hide", outcome="unnoticed", advice=(secret,))
    case = CaseResult(name="a", verdict="error", trials=(trial("a", 1, "error", [said], **words),), diagnosis=(secret,))
    for kind, suite in (("eval", "suite.yaml"), ("trace", f"node agent.js {secret}")):
        others = Trace([replace(said, id="other")])
        run = Run(kind=kind, suite=suite, cases=(case,), other_calls=others, stop=Stop("provider", secret))
        store(replace(run, findings=(finding,)), strict_sink(keep_text=False))

    assert not any(secret.encode() in path.read_bytes() for path in store_directory().glob("runs.db*"))
    loaded = Store.open().load()
    assert (loaded.suite, loaded.cost) == ("node", run.cost)
    assert loaded.trials[0].trace.tool_calls[1] == ToolCall("search", NOT_KEPT, "t1", NOT_KEPT, True, False, NOT_KEPT)
    assert [check.name for check in loaded.trials[0].checks] == ["reply_contains", "reply_contains #2"]
    assert {call.gaps for call in loaded.calls()} == {("request", "reply")}
    assert not Store.open().keeps_text(run.id)


def test_a_trial_longer_than_the_writer_remembers_is_stored_whole():
    run = store(run_of(trial(calls=[each for number in range(40) for each in tool_use(str(number))])))
    assert Store.open().load() == run
