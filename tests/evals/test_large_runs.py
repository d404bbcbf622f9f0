"""A large run does not hold its calls in memory, and gives them all back."""

import gc
import weakref

from support.agents import greetings, one_call

from taximeter import evaluate
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import DeferredTrace
from taximeter.run import trace_overflow


def test_each_trace_is_read_back_from_the_file_in_any_order(provider, monkeypatch):
    monkeypatch.setattr(trace_overflow, "_CALLS_IN_MEMORY", 2)
    monkeypatch.setattr(trace_overflow, "_CALLS_ON_A_PAGE", 3)
    provider.respond = lambda seen: f"You said {seen.prompt}"
    run = evaluate(one_call, greetings(19), store="off")
    trials = [*run.trials[::2], *reversed(run.trials[1::2])]
    assert sum(isinstance(trial.trace, DeferredTrace) for trial in trials) == 17
    assert [call.text for trial in trials for call in trial.trace] == [f"You said {t.turns[0].prompt}" for t in trials]
    assert len({trial.turns[0].prompt for trial in trials}) == 19


def test_a_finished_trials_calls_are_freed_without_the_collector(provider, monkeypatch):
    meters, close = [], TrialMeter.close
    monkeypatch.setattr(TrialMeter, "close", lambda meter: meters.append(weakref.ref(meter)) or close(meter))
    gc.disable()
    try:
        evaluate(one_call, greetings(12), concurrency=1)
        alive = [meter() for meter in meters if meter() and meter().trial_id]
    finally:
        gc.enable()
    assert len(meters) >= 12 and len(alive) <= 2  # An idle thread may still hold the last one that it served.
