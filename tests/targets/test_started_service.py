import json
import shlex
import signal
import socket
import sys
from decimal import Decimal
from pathlib import Path

import pytest
from support import processes
from typer.testing import CliRunner

from taximeter import UsageError
from taximeter.cli.app import build_app
from taximeter.targets.service.instances import InstancePool

SERVER = shlex.join([sys.executable, "-S", str(Path(processes.__file__).with_name("chat_service.py"))]) + " {port}"
SEND = {"post": "/chat", "json": {"message": "{prompt}"}, "reply": "$.answer"}
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they look for processes in /proc")


@pytest.fixture(autouse=True)
def echoing(provider):
    provider.respond = lambda seen: f"re {seen.prompt}"


def suite(*prompts, start=SERVER, **keys):
    cases = [{"name": f"case {n}", "prompt": p, "checks": [{"reply_contains": p}]} for n, p in enumerate(prompts)]
    return {"service": {"start": start, "send": SEND}, "cases": cases, **keys}


def started():
    return Path("pids").read_text().split()


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def test_every_call_is_billed_to_its_trial_and_replays_at_another_concurrency(evaluate, provider):
    given = suite("a", "follow up", start=f"{SERVER} warm", checks=[{"max_calls": 2}])
    run = evaluate(given, "-j", "1", "--record", "cassettes")
    assert run.code == 0, run.output
    assert [[call["text"] for call in t["trace"]] for t in run.trials] == [["re a"], ["re follow up", "re afterwards"]]
    assert (Decimal(run.report["cost"]), provider.billed_calls, len(started())) == (provider.bill, 4, 1)

    replay = evaluate(given, "-j", "2", "--replay", "cassettes")
    assert (replay.code, provider.billed_calls, len(started())) == (0, 4, 3), replay.output
    assert not any(map(is_running, started()))


@pytest.mark.parametrize(("shop", "instances"), [("'same'", 1), ("str(next(numbers))", 2)])
def test_an_instance_is_reused_only_with_the_same_environment(evaluate, shop, instances):
    Path(f"world{instances}.py").write_text(f"numbers = iter(range(9))\ndef make(): return {{'SHOP': {shop}}}")
    run = evaluate(suite("a", "b", fixture=f"world{instances}.py:make"), "-j", "1")
    assert (len({trial["reply"].split()[-1] for trial in run.trials}), len(started())) == (instances, instances)


def test_one_that_dies_or_hangs_is_replaced_and_its_start_is_not_timed(evaluate):
    given = suite("die", "hang", "a", start=f"[ -e pids ] || sleep 0.6; {SERVER}")
    given["cases"][0]["timeout"], given["cases"][1]["timeout"] = 0.55, 0.2
    run = evaluate(given, "-j", "1")
    assert [trial["verdict"] for trial in run.trials] == ["fail", "fail", "pass"]
    assert "the service exited with code 7" in run.output
    assert "out of cheese" in run.output
    assert (len(started()), any(map(is_running, started()))) == (3, False)


def test_one_that_cannot_start_stops_the_run_with_its_log(evaluate):
    run = evaluate(suite("a", start="echo no module | tr o O; : {port}; exit 4"))
    assert (run.code, "exited with code 4" in run.output, "nO mOdule" in run.output) == (2, True, True)


@pytest.mark.parametrize("listens", [True, False])
def test_a_port_that_is_taken_meanwhile_is_given_up(evaluate, monkeypatch, listens):
    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        if listens:
            other.listen()
        taken, free_port = [other.getsockname()[1]], InstancePool._free_port
        monkeypatch.setattr(InstancePool, "_free_port", lambda pool: taken.pop() if taken else free_port(pool))
        assert (evaluate(suite("a", timeout=10)).code, taken) == (0, [])


def test_flags_reach_the_start_command(evaluate):
    given = suite("a", start=f"SHOP={{model}}/{{tone}} {SERVER}")
    given["cases"][0]["checks"] = [{"reply_contains": "m; x/$HOME"}]
    Path("suite.json").write_text(json.dumps(given))
    comparing = ["compare", "suite.json", "--model", "m; x", "--trials", "1", "--set", "tone=$HOME,b"]
    CliRunner().invoke(build_app(), [*comparing, "--json", "out.json"], catch_exceptions=False)
    assert [variant["pass_rate"] for variant in json.loads(Path("out.json").read_text())["variants"]] == [1, 0]
    with pytest.raises(UsageError, match="--model cannot reach the service"):
        evaluate(suite("a"), "--model", "m")


def test_a_chat_talks_to_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("suite.json").write_text(json.dumps(suite("a")))
    result = CliRunner().invoke(build_app(), ["chat", "suite.json"], input="hello\n", catch_exceptions=False)
    assert (result.exit_code, "re hello" in result.output, is_running(*started())) == (0, True, False)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_taximeter(tmp_path, monkeypatch, ending):
    monkeypatch.chdir(tmp_path)
    Path("suite.json").write_text(json.dumps(suite("hang", start=f"sleep 60 & echo $! >> pids; {SERVER}")))
    with processes.start("eval", "suite.json", cwd=tmp_path) as taximeter:
        processes.wait_until(Path("hanging").exists)
        taximeter.send_signal(ending)
        taximeter.communicate(timeout=30)
    assert len(started()) == 2
    processes.wait_until(lambda: not any(map(is_running, started())), 10)
