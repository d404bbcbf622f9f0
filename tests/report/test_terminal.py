import io
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import example, given
from report.samples import (
    HOSTILE,
    awkward_text,
    call,
    case,
    live,
    run,
    run_with_text_everywhere,
    stored,
    sums,
    trial,
)

from taximeter.errors import UsageError
from taximeter.records import Cost, DeferredTrace, Message, Stop, Trace, TurnLog
from taximeter.report.terminal import TerminalSink, print_run
from taximeter.report.transcript import describe_trial


class Terminal(io.StringIO):
    def isatty(self):
        return True


def passing(count):
    return [case(f"case {number}", trial()) for number in range(count)]


def test_a_small_run_shows_every_call_and_nothing_else():
    assert live(run(case("uses the calculator for arithmetic", trial()))) == (
        "[trace] stop=tool_use tools=calculator tokens=312+47 cost=$0.000547\n"
        "[trace] stop=end_turn tools=- tokens=406+18 cost=$0.000496\n"
        "[eval] PASS uses the calculator for arithmetic ($0.001043)\n"
        "[eval] 1/1 passed -- total cost $0.001043\n"
    )


def test_a_failure_shows_all_that_led_to_it():
    failed = trial("fail", "expected 43", traceback="Traceback:\nValueError: no\n")
    assert live(run(case("sums", failed, explanation="not luck", diagnosis=("prompt:\n-old\n+new",)))) == (
        "[eval] FAIL sums ($0.001043)\n"
        "  user: What is 6 * 7?\n"
        "  [trace] stop=tool_use tools=calculator tokens=312+47 cost=$0.000547\n"
        '    call calculator: {"expression": "6 * 7"}\n'
        "    result: 42\n"
        "  [trace] stop=end_turn tools=- tokens=406+18 cost=$0.000496\n"
        "  reply: It is 42.\n"
        "  - expected 43\n"
        "  traceback:\n"
        "    | Traceback:\n"
        "    | ValueError: no\n"
        "  gate: not luck\n"
        "  why: prompt:\n"
        "    | -old\n"
        "    | +new\n"
        "\n"
        "[eval] 0/1 passed -- total cost $0.001043 (1 failed)\n"
    )


def test_a_large_run_is_quiet_about_passing_cases_unless_verbose():
    assert live(run(*passing(30))) == "[eval] 30/30 passed -- total cost $0.031290\n"
    assert live(run(*passing(30)), verbose=True).count("[trace]") == 60


def test_crashes_are_counted_and_each_distinct_complaint_is_shown_once():
    crashed = case("crashy", trial(), *[trial("error", "the check raised")] * 3)
    mixed = case("mixed", *[trial()] * 8, trial("fail", "too long"), trial("fail", "too rude"))
    shown = live(run(crashed, mixed))
    assert "1 passed, 3 errors, of 4" in shown
    assert "trial 2: ERROR ($0.001043), and 2 more like it" in shown
    assert [shown.count(complaint) for complaint in ("the check raised", "too long", "too rude")] == [1, 1, 1]
    assert "[flaky]\n  8 passed, 2 failed, of 10; pass rate 80% (95% interval 49% to 94%)" in shown


def test_several_trials_give_pass_k():
    shown = live(run(case("a", *[trial()] * 8, *[trial("fail", "no")] * 2, verdict="pass")))
    assert f"[eval] pass^1=0.800 pass^2={28 / 45:.3f} " in shown
    assert f"[eval] pass@1=0.800 pass@2={44 / 45:.3f} " in shown


def test_known_failing_cases_are_marked_however_they_do():
    known = [case("old", trial("fail", "no"), known_failing=True), case("mended", trial(), known_failing=True)]
    shown = live(run(*known, *passing(20)))
    assert "[eval] FAIL old ($0.001043) [known failing]" in shown
    assert "[eval] PASS mended ($0.001043) [marked known failing, but passes]" in shown
    assert shown.endswith("(1 known failing)\n")


def test_a_stop_is_said_once_and_hides_no_other_error():
    stop = Stop("budget", "the budget of $1 is spent")
    cut = [case(name, trial("error", f"turn 1: {stop.message}")) for name in "ab"]
    shown = live(run(*passing(1), case("own", trial("error", "judge crashed")), *cut, case("never"), stop=stop))
    assert shown.count(stop.message) == 1
    assert re.findall(r"ERROR (\w+)", shown) == ["own"]
    assert "2 cases cut short, 1 case never ran" in shown
    assert "--resume and a higher --budget" in shown
    assert shown.endswith("(1 error, 3 unfinished)\n")


def test_a_red_run_of_passing_cases_does_not_end_like_a_green_one():
    shown = live(run(*passing(1), verdict="fail", notes=("the suite dropped",)))
    assert shown.endswith("note: the suite dropped\n[eval] 1/1 passed -- total cost $0.001043 (the gate is red)\n")


def test_calls_outside_any_trial_are_shown_and_billed():
    shown = live(run(*passing(1), other_calls=Trace([call(attribution="none"), call(model="other")])))
    assert "1 call with no owner and 1 call from abandoned trials ($0.001094)" in shown
    assert re.search(r"\[cost\] total +4 calls +\$0.002137\n\[eval\] 1/1 passed -- total cost \$0.002137", shown)


def test_a_resumed_run_bills_the_trials_it_did_not_hear_of():
    stream = io.StringIO()
    TerminalSink(stream=stream).run_finished(run(case("a", trial(calls=[call(), call(agent="judge", role="judge")]))))
    assert re.search(r"agent judge +1 call +\$0.000547", stream.getvalue())


def test_long_text_is_clipped_and_show_has_it_all():
    finished = run(case("a long one", trial("fail", "no", reply="word " * 1000 + "END")))
    assert "END" not in live(finished)
    assert "`taximeter show abcd1234 'a long one'` has it all" in live(finished)
    assert "END" in stored(finished, case="LONG")


@pytest.mark.parametrize(("name", "message"), [("case", "matches 2 cases"), ("caes 1", "did you mean 'case 1'")])
def test_an_unclear_case_name_is_refused(name, message):
    with pytest.raises(UsageError, match=message):
        stored(run(*passing(2)), case=name)


def test_a_stored_run_prints_as_it_did_live():
    finished = run(*passing(2), case("bad", trial("fail", "no"), trial()), case("odd", trial("error", "down")))
    assert stored(finished) == live(finished)


def test_a_huge_run_reads_few_traces_and_still_names_every_failure():
    reads = []
    deferred = DeferredTrace(lambda: reads.append(1) or sums(), Cost.of(sums()))
    shown = stored(run(*(case(f"c{number}", trial("fail", "no", trace=deferred)) for number in range(600))))
    assert shown.count("[eval] FAIL") == 600
    assert len(reads) < 50


def test_a_traced_program_has_a_total_and_no_verdict():
    asked = call(messages=(Message("user", "hello"),), text="hi")
    assert stored(run(case("session", trial(calls=[asked], turns=())), kind="trace")) == (
        "user: hello\n"
        "[trace] stop=end_turn tools=- tokens=312+47 cost=$0.000547\n"
        "  said: hi\n"
        "[trace] session total: 1 model call, $0.000547\n"
    )


def test_calls_stand_under_their_turn():
    turns = (TurnLog("one", "1"), TurnLog("two", None))
    described = describe_trial(trial("fail", "turn 2: timed out", calls=[call(turn=2)], turns=turns))
    assert [line[:14] for line in described.splitlines()] == [
        "user (turn 1):",
        "reply: 1",
        "user (turn 2):",
        "[trace] stop=e",
        "reply: (none)",
        "- turn 2: time",
    ]


@given(awkward_text)
@example(HOSTILE)
def test_text_cannot_forge_a_line_or_reach_the_terminal(text):
    shown = live(run_with_text_everywhere(text))
    starts = [line.lstrip() for line in shown.splitlines()]
    assert len([line for line in starts if line.startswith("[eval]")]) == 3
    assert not [line for line in starts if line.startswith("::") or "##[" in line]
    assert shown.encode() and not set(shown) & set("\x1b\x9b\r\x00\x07\u202e")


def test_a_stream_that_is_not_utf8_gets_escapes():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    print_run(run(case("café 日", trial())), stream=stream)
    assert b"PASS caf\xe9 \\u65e5" in stream.buffer.getvalue()


def test_a_terminal_gets_progress_and_colour_but_no_markup(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    stream, finished = Terminal(), run(case("[bold]x[/] :smile:", trial("fail", "no")))
    sink, reused = TerminalSink(stream=stream), call()
    sink.run_started(replace(finished, cases=()), {"a": "", "b": ""})
    sink.trials_planned(2)
    sink.call_finished(None, reused, None)
    sink.call_finished(None, reused, None)
    sink.trial_finished(finished.trials[0])
    sink.case_finished(finished.cases[0])
    sink.run_finished(finished)
    assert "running: 1/2 trials, 1 failed, $0.000547 so far" in stream.getvalue()
    assert "\x1b[1;31mFAIL\x1b[0m [bold]x[/] :smile:" in stream.getvalue()


def test_under_no_color_a_terminal_is_plain_and_only_trace_lines_pass_80_columns(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    wide = call(agent="a subagent with a rather long name", cost=None)
    shown = live(run(case("a", trial("fail", "no " * 60, calls=[wide], reply="yes " * 60))), Terminal())
    assert "\x1b" not in shown
    assert [line for line in shown.splitlines() if len(line) > 80] == [
        "  [a subagent with a rather long name:trace] stop=end_turn tools=- tokens=312+47 cost=unknown"
    ]


def test_a_pipe_needs_no_rich_and_may_close_early():
    script = (
        "import os, sys; from taximeter.records import Run; from taximeter.report.terminal import print_run\n"
        "reader, writer = os.pipe(); os.close(reader); os.dup2(writer, 1)\n"
        "print_run(Run()); assert 'rich' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
