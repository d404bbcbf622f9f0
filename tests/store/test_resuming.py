import time
from dataclasses import replace

import pytest
from store.samples import PRICE, SAVED_RESPONSE, announce, call, play, query, run_of, start, store, strict_sink, trial

from taximeter.errors import UsageError
from taximeter.records import Cost, Run, Stop, TrialId
from taximeter.store.reader import Store
from taximeter.store.resuming import find_resumable
from taximeter.store.writer import StoreSink


def resumable():
    return find_resumable(None, "suite.yaml", "eval")


def test_the_total_covers_every_leg_and_a_reused_call_counts_once():
    done, paid = [trial(name, calls=[call()]) for name in "abc"], call()
    first = store(run_of(*done, trial("d", 1, "error", [paid]), stop=Stop("budget", "spent"), seconds=7.0))

    left = resumable()
    assert (left.run.id, left.run.started_at, left.run.seconds) == (first.id, first.started_at, 7.0)
    assert (left.trials, left.other_calls, left.saved_responses) == (
        done,
        [paid],
        {TrialId("d", 1): [(paid, SAVED_RESPONSE)]},
    )
    assert left.fingerprints["d"] == "print of d"

    sink, second = strict_sink(), run_of(*left.trials, trial("d", calls=[paid]), id=first.id)
    start(sink, second)
    assert Store.open().runs()[0].verdict is None
    play(sink, second.trials[-1])
    sink.run_finished(second)

    assert Store.open().load() == second
    assert [str(row.cost) for row in Store.open().runs()] == ["$0.002188"]
    assert query("SELECT * FROM saved_responses") == []


def test_a_call_that_is_announced_again_is_not_lost_again():
    paid = call()
    run = store(run_of(trial(verdict="error", calls=[paid])))
    sink = strict_sink()
    start(sink, run)
    sink.call_started(TrialId("sums", 1), replace(paid, cost=None, complete=False))
    assert list(Store.open().load().calls()) == [paid]


def test_only_the_latest_run_of_the_suite_and_kind_is_offered():
    store(run_of(trial()))
    latest = store(run_of(trial()))
    store(run_of(trial(), kind="baseline"))
    store(run_of(trial(), suite="other.yaml"))
    assert resumable().run.id == resumable().run.id == latest.id
    assert find_resumable(None, "third.yaml", "eval") is None


def test_edited_and_removed_cases_are_set_aside_but_stay_on_the_bill():
    run = store(run_of(trial("kept"), trial("edited"), trial("edited", 2, "error"), trial("removed")))
    left, sink = resumable(), strict_sink()

    sink.run_started(left.run, {"edited": "another print", "kept": "print of kept"})

    loaded = Store.open().load()
    assert [(case.name, len(case.trials)) for case in loaded.cases] == [("edited", 0), ("kept", 1)]
    assert [each.id for each in loaded.other_calls] == [each.id for each in list(run.calls())[2:]]
    assert loaded.cost == run.cost
    assert left.trials[0].trace == run.cases[1].trials[0].trace
    assert query("SELECT * FROM saved_responses") == []


def test_trials_that_a_resumed_run_no_longer_wants_stay_on_the_bill():
    run = store(run_of(trial(number=1), trial(number=2)))
    sink, fewer = strict_sink(), run_of(run.trials[0], id=run.id)
    start(sink, fewer)
    sink.run_finished(fewer)
    loaded = Store.open().load()
    assert (loaded.cases, loaded.other_calls, loaded.cost) == (fewer.cases, run.trials[1].trace, run.cost)


def test_a_resumed_run_that_stops_early_loses_no_earlier_trial():
    run = store(run_of(trial("a"), trial("b")))
    sink = strict_sink()
    start(sink, run)
    sink.run_finished(Run(id=run.id, stop=Stop("interrupted", "Ctrl-C")))
    assert Store.open().load().trials == run.trials


@pytest.mark.parametrize(("kind", "keep_text"), [("chat", True), ("trace", True), ("audit", True), ("eval", False)])
def test_saved_responses_are_kept_only_where_they_can_be_used(kind, keep_text):
    store(run_of(trial(verdict="error"), kind=kind), strict_sink(keep_text=keep_text))
    assert query("SELECT * FROM saved_responses") == []


def test_a_verdict_drops_the_saved_responses_of_abandoned_attempts_too():
    sink = strict_sink()
    start(sink, Run(), "sums")
    announce(sink, TrialId("sums", 1), call())
    play(sink, trial(verdict="fail"))
    announce(sink, TrialId("sums", 1), call())
    assert query("SELECT * FROM saved_responses") == []
    assert Store.open().load().other_calls.cost == Cost(2 * PRICE, 2 * PRICE, 2, 0)


def test_a_run_that_is_being_written_cannot_be_resumed_or_written_twice():
    sink, run, warnings = strict_sink(), Run(suite="suite.yaml"), []
    start(sink, run, "sums")
    with pytest.raises(UsageError, match="still running"):
        resumable()
    start(StoreSink(warn=warnings.append), run, "sums")
    assert ["being written" in warning for warning in warnings] == [True]


def test_a_killed_leg_lasts_until_the_last_thing_it_stored():
    began = time.time() - 100
    sink = strict_sink()
    start(sink, Run(suite="suite.yaml", started_at=began), "sums")
    announce(sink, TrialId("sums", 1), call(started_at=began + 3, seconds=2.0))
    del sink
    assert resumable().run.seconds == pytest.approx(5)


def test_each_variant_is_resumed_on_its_own():
    plain, small = store(run_of(trial())), store(run_of(trial(), variant="small", group="g"))
    store(run_of(trial(), variant="large", group="g"))
    assert find_resumable(None, "suite.yaml", "eval").run.id == plain.id
    found = find_resumable(None, "suite.yaml", "eval", "small").run
    assert (found.id, found.variant, found.group) == (small.id, "small", "g")
