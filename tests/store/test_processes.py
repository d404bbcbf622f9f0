"""Real processes, killed and racing."""

import pytest
from store.samples import PRICE, SAVED_RESPONSE, query, run_of, store, trial

from taximeter.errors import UsageError
from taximeter.records import TrialId
from taximeter.store.pruning import prune
from taximeter.store.reader import Store
from taximeter.store.resuming import find_resumable

IN_CASE_FOUR = """
sink = strict_sink()
start(sink, Run(suite="suite.yaml"), *[f"case {n}" for n in range(1, 11)])
for n in (1, 2, 3):
    play(sink, trial(f"case {n}", calls=[call()]))
announce(sink, TrialId("case 4", 1), call(id="paid"))
sink.call_started(TrialId("case 4", 1), lost(call(id="in flight")))
print("ready")
input()
"""

ENDLESS = """
sink = strict_sink()
start(sink, Run(suite="suite.yaml"), "sums")
for n in range(1, 100_000):
    play(sink, trial(number=n, calls=tool_use(f"question {n}")))
    print(n)
"""


def kill(process):
    process.kill()
    process.wait()


def test_kill_during_case_four_of_ten_keeps_three_results_and_its_calls(python):
    process = python(IN_CASE_FOUR)
    assert process.stdout.readline() == "ready\n"
    assert Store.open().load().notes == ("This run is still running.",)
    with pytest.raises(UsageError, match="still running in another process"):
        find_resumable(None, "suite.yaml", "eval")

    kill(process)

    run = Store.open().load()
    assert [case.verdict for case in run.cases] == ["pass"] * 3 + ["error"] * 7
    assert [call.id for call in run.cases[3].trials[0].trace] == ["paid", "in flight"]
    assert str(run.cost) == "at least $0.002188"
    assert "did not finish" in run.notes[0]
    left = find_resumable(None, "suite.yaml", "eval")
    assert [each.case for each in left.trials] == ["case 1", "case 2", "case 3"]
    assert [call.id for call in left.other_calls] == ["paid", "in flight"]
    assert left.saved_responses == {TrialId("case 4", 1): [(left.other_calls[0], SAVED_RESPONSE)]}


@pytest.mark.parametrize("heard", [1, 40, 300])
def test_whatever_was_acknowledged_survives_a_kill_at_any_point(python, heard):
    process = python(ENDLESS)
    for _ in range(heard):
        process.stdout.readline()
    kill(process)
    acknowledged = heard + len(process.stdout.read().split())

    run = Store.open().load()
    assert run.cases[0].passes in (acknowledged, acknowledged + 1)
    assert run.cost.dollars == PRICE * sum(call.complete for call in run.calls())
    assert Store.open().runs()[0].cost == run.cost
    assert query("PRAGMA integrity_check") == [("ok",)]


def test_processes_race_to_create_the_store_and_all_write(python):
    code = "print('ready'); input(); store(run_of(*[trial(number=n) for n in range(1, 31)]))"
    processes = [python(code) for _ in range(4)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [process.wait() for process in processes] == [0] * 4
    assert [run.cost.dollars for run in Store.open().runs()] == [60 * PRICE] * 4


def test_of_two_processes_that_resume_at_once_one_is_refused(python):
    store(run_of(trial()))
    code = "from taximeter.store.resuming import *; left = find_resumable(None, 'suite.yaml', 'eval'); print(); input()"
    python(code).stdout.readline()
    with pytest.raises(UsageError, match="still running in another process"):
        find_resumable(None, "suite.yaml", "eval")


def test_pruning_beside_a_writer_takes_nothing_of_its_run(python):
    code = "store(run_of(*[trial(number=n, calls=tool_use(f'question {n}')) for n in range(1, 200)]))\n" + ENDLESS
    process = python(code)
    process.stdout.readline()

    pruned = prune(Store.open())
    kill(process)

    assert (pruned.removed, pruned.running) == (1, 1)
    finished = [each for each in Store.open().load().trials if each.verdict == "pass"]
    assert [each.trace[1].messages[0].text for each in finished] == [f"question {t.number}" for t in finished]
    assert finished[0].trace[0].system == "Be brief."


def test_a_forked_child_leaves_the_store_alone(python):
    code = """
import os
sink, run = strict_sink(), run_of(trial())
start(sink, run)
if os.fork() == 0:
    announce(sink, None, call())
    sys.exit()
os.wait()
play(sink, run.trials[0])
sink.run_finished(run)
"""
    assert python(code).wait() == 0
    assert Store.open().load().cost.calls == 2


def test_a_disk_that_takes_no_more_gives_one_warning_and_keeps_what_was_stored(python):
    code = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))
store(run_of(*[trial(number=n) for n in range(1, 200)]), StoreSink(warn=print))
"""
    process = python(code)
    [warning] = process.stdout.read().splitlines()
    assert process.wait() == 0
    assert "disk" in warning
    assert 0 < Store.open().load().cases[0].passes < 199
