"""Check results, roles, provider-run tools and measured runs, as each report shows them."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from report.samples import call, case, live, run, stored, trial

from taximeter.records import AuditFinding, CallTree, CheckResult, ToolCall, TurnLog
from taximeter.report import files
from taximeter.report.json_report import write_json
from taximeter.report.junit import write_junit
from taximeter.report.markdown import write_markdown
from taximeter.report.terminal import print_run
from taximeter.report.transcript import describe_trial

CALLED, RUDE = CheckResult("tool_call: a", 1, "pass", "called"), CheckResult("judge: polite", None, "fail", "rude")
FAILED = trial("fail", "rude", checks=(CALLED, RUDE))
PASSED = trial(checks=(CALLED, replace(RUDE, verdict="pass")))


@pytest.fixture
def written(tmp_path):
    def text(write, finished):
        write(finished, tmp_path / "report")
        return (tmp_path / "report").read_text()

    return text


@pytest.mark.parametrize("verdict", ["pass", "fail"])
def test_a_case_of_several_trials_says_which_check_fails_how_often(written, verdict):
    finished = run(case("a", FAILED, PASSED, FAILED, verdict=verdict))
    for text in (live(finished), written(write_markdown, finished)):
        assert "judge: polite failed in 2 of 3 trials" in text
        assert "tool_call: a" not in text


def test_json_has_checks_endings_findings_and_the_variant(written):
    ended = replace(FAILED, ended_by="user", notes=("gave up",))
    finding = AuditFinding(sabotage="hide", outcome="noticed", cases=(("a", "noticed"),))
    report = json.loads(written(write_json, run(case("a", ended), findings=(finding,), variant="v", group="g")))
    [shown] = report["cases"][0]["trials"]
    assert shown["checks"][1] == {"name": "judge: polite", "turn": None, "verdict": "fail", "reason": "rude"}
    assert (shown["ended_by"], shown["notes"], shown["trace"][0]["role"]) == ("user", ["gave up"], "agent")
    assert (report["variant"], report["group"], report["notes"]) == ("v", "g", ["noticed: hide"])
    assert report["findings"][0]["cases"] == [{"name": "a", "outcome": "noticed"}]


def test_a_transcript_marks_what_the_agent_did_not_do_itself():
    changed = ToolCall("track", {}, "t", "503", True, original_result="on its way")
    search = ToolCall("web_search", {}, "s", by_provider=True)
    unseen = call(api="unseen", cost=None, complete=False, error="use a client that is read")
    calls = [call(tool_calls=(changed,), provider_tool_calls=(search,)), unseen]
    text = stored(run(case("a", trial(calls=calls, ended_by="max_turns", notes=("gave up",)))), case="a")
    for line in (
        "provider_tools=web_search changed_results=track",
        "call web_search (run by the provider): {}\n    result: (unknown)",
        "error (changed by tool_results): 503\n    really returned: on its way",
        "not read: use a client that is read",
        "note: gave up",
    ):
        assert line in text
    assert "the cost of 1 call is unknown: use a client that is read" in live(run(case("a", trial(calls=calls))))


def test_judges_the_user_and_embeddings_have_their_own_lines_of_the_bill():
    calls = [call(), call(agent="judge"), call(agent="lookup", role="judge"), call(role="user"), call(api="embeddings")]
    finished = run(case("a", trial(calls=calls)))
    assert list(finished.cost_by_agent()) == ["main", "judge (agent)", "judge", "user", "embeddings"]
    assert "[cost] embeddings " in live(finished)


def test_a_run_that_asked_for_no_pass_rate_is_measured_and_not_green(written):
    finished = run(case("a", FAILED, PASSED, verdict="pass", measured=True))
    text, summary = live(finished), written(write_markdown, finished)
    assert "[eval] MEASURED a" in text and "[eval] 1 case measured, 1/2 trials passed" in text
    assert summary.startswith("## taximeter MEASURED: 1 case measured")
    assert '<skipped message="measured: rude"' in written(write_junit, finished)
    assert "1/1 passed" in live(run(case("a", PASSED, measured=True)))


def test_graded_calls_were_paid_earlier_and_not_replayed(written):
    finished = run(case("a", trial(calls=[call(replayed=True)])), kind="grade")
    for text in (live(finished), written(write_markdown, finished)):
        assert "paid earlier" in text and "replayed" not in text


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_stdout_is_one_message_and_the_run_goes_on(capsys):
    with Path("/dev/full").open("w") as full:
        stored_run = run(case("a", FAILED), case("b", FAILED))
        print_run(stored_run, stream=full)
    lost = files.OUTPUT_LOST.is_set()
    files.OUTPUT_LOST.clear()
    assert lost and capsys.readouterr().err == "error: cannot write to stdout: No space left on device\n"


def test_a_call_whose_parent_is_missing_or_later_stands_at_the_top():
    asking = call(id="a", parent_id="b", parent_tool_call_id="t", tool_calls=(ToolCall("x", id="t"),) * 2)
    under = call(id="b", parent_id="a", parent_tool_call_id="t", tool_calls=(ToolCall("y", id="t"),))
    tree = CallTree([asking, under])
    assert (tree.top, tree.parent(under)) == ([asking], (asking, 0))
    assert [list(calls) for _, calls in tree.tools(asking)] == [[under], []]


def test_the_simulated_user_speaks_after_the_reply_that_it_answers():
    calls = [call(role="user", text="Hello."), call(text="Which order?"), call(role="user", text="[DONE]")]
    text = describe_trial(replace(trial(calls=calls), turns=(TurnLog("Refund it.", "Which order?"),)))
    assert text.index("Hello.") < text.index("reply: Which order?") < text.index("[DONE]")
