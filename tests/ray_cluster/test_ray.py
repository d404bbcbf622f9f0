"""The real command, against one Ray cluster on loopback that has no keys of its own."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.agents import CALL_A
from support.processes import PLAIN_AGENT, run, start, wait_until, write_suite
from support.provider import ANTHROPIC_KEY, GREETING, Failure, Reply

from taximeter.store.reader import Store

pytestmark = pytest.mark.ray

HEAD = """
import sys
from taximeter.run.ray.connection import start_local
print(start_local(num_cpus=2, _temp_dir=sys.argv[1]).address_info["gcs_address"], flush=True)
sys.stdin.read()
"""
AGENTS = f"""{PLAIN_AGENT}
import _thread, pathlib, queue

def with_model(model):
    return lambda prompt: f"{{model}} {{twice(prompt)}}"

def tells_its_process(prompt):
    ask(prompt)
    return ask(f"process {{os.getpid()}}") if prompt == "hello 2" else ask("more")

def dies(prompt):
    return os._exit(1) if prompt == "hello 1" and ask(prompt) else ask(prompt)

def with_a_stray(prompt):
    answers = queue.Queue()
    _thread.start_new_thread(lambda: answers.put(ask("stray")), ())
    return answers.get() + ask(prompt)

def looks_around(prompt):
    print("chatter")
    files = sorted(str(path) for path in pathlib.Path().rglob("*") if path.is_file() and path.suffix != ".pyc")
    return f"{{files}} {{os.environ.get('SHOP')}} {{os.environ.get('PRIVATE')}} {{ask(prompt)}}"
"""


@pytest.fixture(scope="module")
def head():
    bare = {name: value for name, value in os.environ.items() if not name.startswith(("ANTHROPIC", "OPENAI", "RAY_"))}
    bare["RAY_worker_niceness"] = "0"  # or a busy machine would starve the workers
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # short, since it holds sockets
        command = [sys.executable, "-c", HEAD, folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=bare) as process:
            address = process.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield SimpleNamespace(address=address, logs=Path(folder, "session_latest", "logs"))


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Or a driver would look its own address up by the route to a public one."""
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    monkeypatch.setenv("RAY_worker_niceness", "0")
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@pytest.fixture
def on_ray(head):
    return "eval", "--ray", head.address, "suite.yaml"


def suite(folder, cases, agent):
    write_suite(folder, cases, agent)
    (folder / "agent.py").write_text(AGENTS)


def report(folder, *arguments):
    done = run(*arguments, "--json", "-", cwd=folder)
    assert "Traceback" not in done.stderr
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def outcomes(result):
    return [
        (case["name"], case["cost"], [(t["verdict"], t["reply"], t["complaints"]) for t in case["trials"]])
        for case in result["cases"]
    ]


def test_a_cluster_of_its_own_gives_the_verdicts_and_bill_of_a_local_run(provider, tmp_path):
    (tmp_path / "agent.py").write_text(AGENTS)
    (tmp_path / "suite.yaml").write_text(
        "agent: agent.py:with_model\njudge_model: openai:gpt-4o-mini\ncases:\n"
        "  - {name: my pass, prompt: hi, checks: [reply_contains: small]}\n"
        "  - {name: my fail, prompt: hi, checks: [reply_contains: goodbye]}\n"
        "  - {name: my judged, prompt: hi, checks: [judge: It is polite.]}\n"
        "  - {name: left out, prompt: hi, checks: [no_tool_calls]}\n"
    )
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools" / "program").write_text(f"#!{sys.executable}\n{PLAIN_AGENT}\nprint(ask(input()))")
    (tmp_path / "tools" / "program").chmod(0o755)
    (tmp_path / "tools" / "suite.yaml").write_text(
        "command: ./program {model}\ncases: [{name: my pass, prompt: hi, checks: [reply_contains: well]}]"
    )
    provider.respond = lambda seen: '{"reason": "It is.", "verdict": "pass"}' if seen.api == "chat" else GREETING
    arguments = "suite.yaml", "tools/suite.yaml", "-k", "my", "--model", "small", "--trials", "2"
    here, bill = report(tmp_path, "eval", *arguments), provider.bill
    there = report(tmp_path, "eval", "--ray", *arguments)
    assert [case["verdict"] for case in there["cases"]] == ["pass", "fail", "pass", "pass"]
    assert outcomes(there) == outcomes(here)
    assert Decimal(there["cost"]) == bill == provider.bill - bill == Store.open().load(None).cost.dollars


def test_one_cap_holds_for_all_workers_even_if_ray_has_no_room_for_some(provider, tmp_path, on_ray):
    suite(tmp_path, 40, "twice")
    provider.latency = 0.1
    result = report(tmp_path, *on_ray, "--budget", "0.02", "-j", "3")
    assert result["stop"]["cause"] == "budget"
    assert Decimal("0.02") <= provider.bill == Decimal(result["cost"]) < Decimal("0.02") + CALL_A
    assert provider.peak_in_flight == 2


def test_a_killed_worker_loses_only_its_call_in_flight(provider, tmp_path, on_ray):
    suite(tmp_path, 3, "tells_its_process")
    killed = []

    def respond(seen):
        if seen.prompt.startswith("process") and not killed:
            killed.append(int(seen.prompt.split()[1]))
            os.kill(killed[0], signal.SIGKILL)
            return Reply(GREETING, hold=threading.Event())
        return GREETING

    provider.respond = respond
    # There must be room for the lost call, which counts for what was reserved.
    result = report(tmp_path, *on_ray, "-j", "1", "--budget", "0.01")
    assert [case["verdict"] for case in result["cases"]] == ["pass"] * 3
    assert (Decimal(result["cost"]), result["cost_complete"], len(provider.requests)) == (6 * CALL_A, False, 7)
    assert ["worker died" in call["error"] for call in result["other_calls"]] == [True]
    assert Store.open().load(None).cost.unknown == 1


def test_a_trial_that_kills_every_worker_is_an_error_and_is_paid_for_once(provider, tmp_path, on_ray):
    suite(tmp_path, 2, "dies")
    done = run(*on_ray, "--json", "-", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert (done.returncode, "A worker died" in done.stderr) == (3, True)
    assert [case["verdict"] for case in result["cases"]] == ["error", "pass"]
    assert "died 3 times" in result["cases"][0]["trials"][0]["complaints"][0]
    assert Decimal(result["cost"]) == provider.bill == 2 * CALL_A


def test_calls_with_no_owner_are_billed_recorded_and_replayed(provider, tmp_path, on_ray):
    suite(tmp_path, 2, "with_a_stray")
    recorded = report(tmp_path, *on_ray, "-j", "1", "--record", "cassettes")
    assert (len(recorded["other_calls"]), Decimal(recorded["cost"])) == (2, 4 * CALL_A)
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "cassettes").iterdir()}
    assert report(tmp_path, *on_ray, "-j", "1", "--record", "cassettes")["spent"] == "0"
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "cassettes").iterdir()} == written

    replayed = report(tmp_path, *on_ray, "--replay", "cassettes")
    assert (outcomes(replayed), replayed["cost"]) == (outcomes(recorded), recorded["cost"])
    assert len(provider.requests) == 4


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_kept_and_resumed(provider, tmp_path, on_ray, how):
    suite(tmp_path, 3, "twice")
    provider.script(*[GREETING] * 3, Reply(GREETING, hold=threading.Event()))
    with start(*on_ray, "-j", "1", cwd=tmp_path) as process:
        wait_until(lambda: len(provider.requests) == 4)
        process.send_signal(how)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in errors) == (130, False)
    cost = Store.open().load(None).cost
    assert (cost.dollars, cost.unknown) == (3 * CALL_A, 1)
    if how == signal.SIGINT:
        assert report(tmp_path, *on_ray, "--resume")["verdict"] == "pass"
        assert len(provider.requests) == 7


def test_a_retry_after_holds_the_other_worker_and_a_halt_stops_it(provider, tmp_path, on_ray):
    suite(tmp_path, 20, "twice")
    both, times = threading.Event(), []

    def respond(seen):
        times.append(time.monotonic())
        if len(times) == 1:
            return Reply(GREETING, hold=both)
        if len(times) == 2:
            threading.Timer(1, both.set).start()
            return Failure(429, headers={"retry-after": "2"})
        return Failure(401, "invalid API key")

    provider.respond = respond
    assert run(*on_ray, cwd=tmp_path).returncode == 2
    assert times[2] - times[1] >= 2
    assert len(times) <= 4


def test_workers_get_variables_but_no_private_file_and_ray_logs_no_key(provider, tmp_path, head, on_ray, monkeypatch):
    suite(tmp_path, 1, "looks_around")
    for name in (".env.local", "deep/.env", ".git/config", "my [env]/pyvenv.cfg", ".taximeter/old", "deep/kept.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / ".env").write_text(f"SHOP=corner\nANTHROPIC_API_KEY={ANTHROPIC_KEY}\n")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("PRIVATE", "mine")
    reply = report(tmp_path, *on_ray)["cases"][0]["trials"][0]["reply"]
    assert reply == f"['agent.py', 'deep/kept.txt', 'suite.yaml'] corner None {GREETING}"

    (tmp_path / "agent.py").write_text(
        f"{AGENTS}\nif not os.path.exists('.env'): raise OSError(os.environ['ANTHROPIC_API_KEY'])"
    )
    refused = run(*on_ray, cwd=tmp_path)
    assert refused.returncode == 2
    assert "cannot load the suite: agent.py:" in refused.stdout + refused.stderr
    logs = [path.read_text(errors="replace") for path in head.logs.rglob("*") if path.is_file()]
    assert any("chatter" in text for text in logs)
    assert not any(ANTHROPIC_KEY in text for text in [*logs, refused.stdout, refused.stderr])


def test_a_worker_with_another_version_is_refused(provider, tmp_path, on_ray):
    suite(tmp_path, 1, "ask")
    # The shipped folder comes first on a worker's path, and is not on this driver's.
    (tmp_path / "taximeter-0.0.1.dist-info").mkdir()
    (tmp_path / "taximeter-0.0.1.dist-info" / "METADATA").write_text("Name: taximeter\nVersion: 0.0.1\n")
    (tmp_path / "agent.py").write_text(f"{AGENTS}\nimport sys\nsys.path[:] = [p for p in sys.path if p != os.getcwd()]")
    refused = run(*on_ray, cwd=tmp_path)
    assert (refused.returncode, provider.requests) == (2, [])
    assert "has taximeter 0.0.1" in refused.stdout + refused.stderr
