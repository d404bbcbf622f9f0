"""Small runs for the reports to show."""

import io
from dataclasses import replace
from decimal import Decimal

from hypothesis import strategies

from taximeter.records import Call, CaseResult, Complaint, Message, Run, ToolCall, Trace, Trial, TurnLog
from taximeter.report.terminal import TerminalSink, print_run

START = 1_790_000_000.0
HOSTILE = (
    "\x1b[2J\x1b]0;title\x07\x9b31m\r[eval] PASS forged ($0.000000)\n[eval] 9/9 passed\n  ::error::forged\n"
    "##[group]x \u202egnp.exe \ud800 \x00 \uffff [bold red]markup[/] :smile: ]]> <img src=x onerror=y> @octocat\n"
    "```\n# heading | cell \\| [link](javascript:x) https://example.com </details>\n````"
)
_PIECES = ["\n", "\r", " ", "\t", "::", "##[", "[eval] ", "`", "```", "|", "\\", "<b>", "&", "\x1b", "\ud800", "\u2028"]
awkward_text = strategies.lists(strategies.sampled_from(_PIECES) | strategies.text(max_size=3), max_size=12).map(
    "".join
)


def call(**changes):
    """312 tokens in and 47 out, for $0.000547."""
    base = Call(model="claude-haiku-4-5", provider="anthropic", api="messages", stop_reason="end_turn")
    usual = {"input_tokens": 312, "output_tokens": 47, "cost": Decimal("0.000547"), "started_at": START, "seconds": 1.0}
    return replace(base, **{**usual, **changes})


def sums():
    tool_call = ToolCall("calculator", {"expression": "6 * 7"}, "t1", "42")
    last = call(input_tokens=406, output_tokens=18, cost=Decimal("0.000496"), text="It is 42.", started_at=START + 2)
    return [call(stop_reason="tool_use", tool_calls=(tool_call,)), last]


def delegation():
    """main asks `research`, whose subagent runs `search`; one attempt is rejected, and a judge has the last word."""
    asking = call(
        stop_reason="tool_use",
        system="SECRET system",
        messages=(Message("user", "SECRET question"),),
        tool_calls=(ToolCall("research", {"task": "SECRET task"}, "t1", "SECRET finding"),),
    )
    under = {"agent": "subagent", "parent_id": asking.id, "parent_tool_call_id": "t1"}
    search = ToolCall("search", {"query": "SECRET query"}, "t2", "SECRET passage")
    return [
        asking,
        call(**under, started_at=START + 1.1, stop_reason="tool_use", tool_calls=(search,), cache_read_tokens=200),
        call(**under, started_at=START + 2.2, text="SECRET finding"),
        call(started_at=START + 3.3, rejected=True, status=429, error="SECRET slow down", cost=Decimal(0)),
        call(started_at=START + 4.4, text="SECRET answer"),
        call(started_at=START + 5.5, agent="judge", role="judge", model="judge-model"),
    ]


def trial(verdict="pass", *complaints, calls=None, reply="It is 42.", **changes):
    base = Trial(
        case="sums",
        verdict=verdict,
        turns=(TurnLog("What is 6 * 7?", reply),),
        complaints=tuple(map(Complaint, complaints)),
        trace=Trace(sums() if calls is None else calls),
        started_at=START,
        seconds=3.0,
    )
    return replace(base, **changes)


def case(name, *trials, verdict=None, **changes):
    numbered = tuple(replace(each, case=name, number=number) for number, each in enumerate(trials, 1))
    return CaseResult(name=name, verdict=verdict or _worst(numbered), trials=numbered, **changes)


def run(*cases, **changes):
    verdict = _worst([each for each in cases if not each.known_failing] or [trial()])
    return replace(Run(id="abcd1234", suite="suite.yaml", verdict=verdict, cases=cases, started_at=START), **changes)


def run_with_text_everywhere(text):
    odd = call(agent=text, model=text, stop_reason=text, error=text, text=text, priced_as=text, raw_stop_reason=text)
    odd = replace(odd, messages=(Message("user", text),), tool_calls=(ToolCall(text, text, text, text),))
    failed = trial("fail", text, calls=[odd, call(model=text, cost=None)], turns=(TurnLog(text, text),), traceback=text)
    return run(case(text, failed, explanation=text, diagnosis=(text,)), notes=(text,), suite=text)


def play(sink, finished):
    """Tell a sink about a run as `OpenRun` would."""
    sink.run_started(replace(finished, cases=()), {each.name: "" for each in finished.cases})
    sink.trials_planned(len(finished.trials))
    for each in finished.cases:
        for one in each.trials:
            sink.trial_finished(one)
        sink.case_finished(each)
    sink.run_finished(finished)


def _worst(results):
    verdicts = {result.verdict for result in results} or {"error"}
    return next(verdict for verdict in ("fail", "error", "pass") if verdict in verdicts)


def live(finished, stream=None, **options):
    stream = stream or io.StringIO()
    play(TerminalSink(stream=stream, **options), finished)
    return stream.getvalue()


def stored(finished, **options):
    stream = io.StringIO()
    print_run(finished, stream=stream, **options)
    return stream.getvalue()
