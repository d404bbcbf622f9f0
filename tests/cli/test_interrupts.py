import json
import signal
import threading

import pytest
from support.agents import CALL_A, greetings, one_call, two_calls
from support.processes import run, start, wait_until, write_suite
from support.provider import GREETING, Reply

from taximeter import Case, UsageError, evaluate, expect_reply_contains
from taximeter.store.reader import Store


def stop_at(provider, folder, request, how, *flags):
    """Start an eval, and signal it while the server is holding its `request`th request."""
    never = threading.Event()
    provider.respond = lambda seen: Reply(GREETING, hold=never if len(provider.requests) >= request else None)
    with start("eval", "suite.yaml", *flags, cwd=folder) as process:
        wait_until(lambda: len(provider.requests) >= request)
        process.send_signal(how)
        printed, errors = process.communicate(timeout=60)
    provider.respond = lambda seen: GREETING
    assert "Traceback" not in errors
    return process.returncode, printed


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_stopping_during_case_4_keeps_3_results_and_its_finished_call(provider, tmp_path, how, code):
    write_suite(tmp_path, 10, "twice")
    assert stop_at(provider, tmp_path, 8, how, "-j", "1")[0] == code
    stored = Store.open().load(None)
    assert [case.verdict for case in stored.cases[:4]] == ["pass", "pass", "pass", "error"]
    assert (stored.cost.dollars, stored.cost.unknown) == (7 * CALL_A, 1)

    report = json.loads(run("eval", "./suite.yaml", "--resume", "--json", "-", cwd=tmp_path).stdout)
    assert (report["verdict"], report["cost"], report["cost_complete"]) == ("pass", "0.01094", False)
    assert len(provider.requests) == 21
    assert Store.open().load(None).cost.dollars == 20 * CALL_A


def test_killed_again_and_again_it_buys_only_what_was_in_flight(provider, tmp_path):
    write_suite(tmp_path, 30, "twice")
    for restarts, request in enumerate((1, 9, 22, 37, 55)):
        target = max(request, len(provider.requests) + 1)
        stop_at(provider, tmp_path, target, signal.SIGKILL, "-j", "4", *(["--resume"] if restarts else []))
    assert run("eval", "suite.yaml", "--resume", cwd=tmp_path).returncode == 0
    cost = Store.open().load(None).cost
    assert cost.dollars == 60 * CALL_A
    assert len(provider.requests) - 60 <= cost.unknown <= 5 * 4


def test_an_interrupted_run_still_writes_its_reports(provider, tmp_path):
    write_suite(tmp_path, 3)
    _, printed = stop_at(provider, tmp_path, 2, signal.SIGINT, "-j", "1", "--json", "out.json")
    assert "--resume" in printed
    assert json.loads((tmp_path / "out.json").read_text())["verdict"] == "error"


def test_resume_runs_an_edited_case_again_and_keeps_its_old_calls_in_the_bill(provider):
    evaluate(one_call, greetings(2))
    run = evaluate(one_call, [greetings(1)[0], Case("case 2", "other", [expect_reply_contains("nope")])], resume=True)
    assert [case.verdict for case in run.cases] == ["pass", "fail"]
    assert "1 case changed" in run.notes[1]
    assert run.cost.dollars == Store.open().load(None).cost.dollars == provider.bill == 3 * CALL_A


def test_resume_does_not_mix_two_agents(provider):
    evaluate(one_call, greetings(2), name="same")
    assert [len(trial.trace) for trial in evaluate(two_calls, greetings(2), name="same", resume=True).trials] == [2, 2]


def test_resume_with_nothing_stored_is_refused_rather_than_paid_for(provider):
    with pytest.raises(UsageError, match="no stored run"):
        evaluate(one_call, greetings(1), resume=True)
