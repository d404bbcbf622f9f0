"""Records to store, and a stand-in for `OpenRun` that announces them in the same order."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from decimal import Decimal

from taximeter.records import (
    Call,
    CaseResult,
    Message,
    Run,
    SavedResponse,
    ToolCall,
    ToolSpec,
    Trace,
    Trial,
    TrialId,
    TurnLog,
)
from taximeter.store.database import store_directory
from taximeter.store.writer import StoreSink

PRICE = Decimal("0.000547")
TOOLS = (ToolSpec("calculator", "Evaluate.", {"type": "object", "properties": {"expression": {"type": "string"}}}),)
SAVED_RESPONSE = SavedResponse("request-key", "application/json", b'{"content": "42"}\x00\xff')


def strict_sink(directory=None, **options):
    """A warning fails the test: `SystemExit` is one of the few things that the sink lets through."""

    def warn(message):
        raise SystemExit(message)

    return StoreSink(directory, warn=warn, **options)


def call(prompt="What is 6 * 7?", **changes):
    usual = {
        "model": "claude-haiku-4-5",
        "provider": "anthropic",
        "api": "messages",
        "stop_reason": "end_turn",
        "text": "42",
        "input_tokens": 312,
        "output_tokens": 47,
        "cost": PRICE,
        "rates": {"input": Decimal(1), "output": Decimal(5), "cache_read": Decimal("0.10")},
        "usage": {"input_tokens": 312, "output_tokens": 47},
        "system": "Be brief.",
        "messages": (Message("user", prompt),),
        "offered_tools": TOOLS,
        "settings": {"model": "claude-haiku-4-5", "max_tokens": 1024},
    }
    return Call(**usual | changes)


def lost(call):
    unknown = {"cost": None, "usage": None, "input_tokens": None, "output_tokens": None, "status": None}
    return replace(call, **unknown, text="", tool_calls=(), stop_reason=None, complete=False, error="lost", rates={})


def tool_use(prompt="What is 6 * 7?", **changes):
    """Two calls: one asks for the calculator, the next is told its result."""
    asked = ToolCall("calculator", {"expression": "6 * 7"}, "tool_1")
    first = call(prompt, text="", stop_reason="tool_use", tool_calls=(replace(asked, result="42"),), **changes)
    told = (Message("assistant", tool_calls=(asked,)), Message("tool", "42", tool_call_id="tool_1"))
    return [first, call(messages=first.messages + told, **changes)]


def trial(case="sums", number=1, verdict="pass", calls=None, **changes):
    trace = Trace(tool_use() if calls is None else calls)
    usual = {"turns": (TurnLog("What is 6 * 7?", "42"),), "trace": trace}
    return Trial(case=case, number=number, verdict=verdict, **usual | changes)


def run_of(*trials, **changes):
    cases = []
    for name in dict.fromkeys(each.case for each in trials):
        own = tuple(each for each in trials if each.case == name)
        cases.append(CaseResult(name=name, verdict=own[-1].verdict, trials=own))
    return Run(**{"suite": "suite.yaml", "verdict": "pass", "cases": tuple(cases)} | changes)


def start(sink, run, *names):
    names = names or [case.name for case in run.cases]
    sink.run_started(replace(run, cases=()), {name: f"print of {name}" for name in names})


def announce(sink, trial_id, call, saved_response=SAVED_RESPONSE):
    without_results = tuple(replace(each, result=None, is_error=False) for each in call.tool_calls)
    sink.call_started(trial_id, lost(call))
    sink.call_finished(trial_id, replace(call, tool_calls=without_results), saved_response)


def play(sink, trial):
    for each in trial.trace:
        announce(sink, TrialId(trial.case, trial.number), each)
    sink.trial_finished(trial)


def store(run, sink=None):
    sink = sink or strict_sink()
    start(sink, run)
    for case in run.cases:
        for each in case.trials:
            play(sink, each)
        sink.case_finished(case)
    for each in run.other_calls:
        announce(sink, None, each)
    sink.run_finished(run)
    return run


def query(sql):
    with closing(sqlite3.connect(store_directory() / "runs.db", isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()
