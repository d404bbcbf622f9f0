"""Programs and process pools that an in-process agent starts."""

import asyncio
import multiprocessing
import os
import shlex
import socket
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import pytest
from support import child_agents
from support.agents import CALL_A, greetings
from support.metering import trial

from taximeter import evaluate, meter

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
    pytest.mark.skipif(os.name != "posix", reason="needs fork"),
]

FORK = multiprocessing.get_context("fork") if os.name == "posix" else None
PROGRAM = [sys.executable, "-S", "-P", child_agents.__file__]


def with_subprocess(prompt):
    return subprocess.run([*PROGRAM, prompt], capture_output=True, text=True).stdout


async def blocking_the_loop(prompt):
    return with_subprocess(prompt)


def with_asyncio(prompt):
    async def main():
        await (await asyncio.create_subprocess_exec(*PROGRAM, prompt)).wait()

    asyncio.run(main())


@pytest.mark.parametrize(
    "start",
    [
        with_asyncio,
        lambda prompt: os.system(shlex.join([*PROGRAM, prompt])),
        lambda prompt: os.waitpid(os.posix_spawn(PROGRAM[0], [*PROGRAM, prompt], os.environb), 0),
        lambda prompt: os.spawnv(os.P_WAIT, PROGRAM[0], [*PROGRAM, prompt]),
    ],
)
def test_a_program_is_metered_however_it_is_started(provider, start):
    before = dict(os.environ)
    with meter() as trace:
        start("hello")
    assert ([call.messages[0].text for call in trace], trace.cost.dollars) == (["hello"], CALL_A)
    assert dict(os.environ) == before


def test_each_trial_gets_its_own_programs_calls_and_replays_them(provider, tmp_path):
    for option in ("record", "replay"):
        run = evaluate(blocking_the_loop, greetings(2), **{option: tmp_path})
        prompts = [[call.messages[0].text for call in case.trials[0].trace] for case in run.cases]
        assert (run.verdict, prompts, provider.billed_calls) == ("pass", [["hello 1"], ["hello 2"]], 2)


def test_a_program_keeps_the_base_url_that_its_parent_gave_it(provider, monkeypatch, closed_port):
    environment = dict(os.environ)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{closed_port}")
    with meter() as trace:
        subprocess.run([*PROGRAM, "hi"], env=environment, check=True)
    assert trace.cost.dollars == CALL_A


def test_a_program_that_calls_no_model_keeps_its_status_and_nothing_changes_outside_a_meter(provider):
    commands = ["exit 3", "kill -TERM $$"]
    with meter() as trace:
        statuses = [os.system(command) for command in commands]
    assert (statuses, len(trace)) == ([os.system(command) for command in commands], 0)
    assert subprocess.getoutput("echo $ANTHROPIC_BASE_URL$HTTPS_PROXY") == provider.url


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_pool_that_trials_share_meters_each_job_into_its_own(provider, tmp_path, method):
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:

        def agent(prompt):
            return pool.submit(child_agents.ask, prompt, provider.url).result()

        for option in ("record", "replay"):
            run = evaluate(agent, greetings(3), **{option: tmp_path})
            prompts = [[call.messages[0].text for call in case.trials[0].trace] for case in run.cases]
            assert (prompts, provider.billed_calls) == ([["hello 1"], ["hello 2"], ["hello 3"]], 3)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_process_is_metered(provider, method):
    with meter("worker") as trace:
        child = multiprocessing.get_context(method).Process(target=child_agents.ask, args=["hi"])
        child.start()
        child.join()
    assert [(call.agent, call.cost) for call in trace] == [("worker", CALL_A)]


def test_the_wrapped_functions_can_still_be_given_to_a_pool():
    with meter(), FORK.Pool(1) as pool:
        assert (pool.apply(os.system, ["exit 1"]), pool.apply(socket.gethostbyname, ["127.0.0.1"])) == (
            256,
            "127.0.0.1",
        )


def test_the_cap_holds_across_a_pools_workers(provider):
    with FORK.Pool(3) as pool, trial(budget=str(CALL_A * 2)) as capped:
        pool.map(child_agents.ask, ["hi"] * 9, chunksize=1)
    assert (provider.billed_calls, len(capped.calls()), capped.limits.stop.cause) == (2, 2, "budget")


def measure_and_add_by_hand(prompt):
    from taximeter import record_call

    with meter("inner") as trace:
        child_agents.ask(prompt)
        record_call("ranker", cost="0.5")
        with_subprocess(prompt)
    return [call.agent for call in trace][:2], trace[0].cost


def test_a_childs_own_meter_manual_calls_and_programs_reach_the_parent(provider):
    with meter() as trace, FORK.Pool(1) as pool:
        assert pool.apply(measure_and_add_by_hand, ["hi"]) == (["inner", "inner"], CALL_A)
    assert [(call.agent, call.api) for call in trace] == [("inner", api) for api in ("messages", "manual", "messages")]


def test_a_childs_unseen_call_is_traced_or_refused(provider):
    with FORK.Pool(1) as pool:
        with trial() as live:
            pool.apply(child_agents.connect)
        with trial(budget="1") as capped, pytest.raises(ConnectionRefusedError):
            pool.apply(child_agents.connect)
    assert "child_agents.py" in live.calls()[0].error and "--budget" in capped.problem


def test_a_child_that_is_killed_during_a_call_leaves_it_cut(provider):
    provider.latency = 30
    with trial() as live:
        child = FORK.Process(target=child_agents.ask, args=["hi"])
        child.start()
        while not provider.in_flight:
            time.sleep(0.005)
        child.kill()
        child.join()
    assert [(call.complete, call.rejected) for call in live.calls()] == [(False, False)]


def test_a_program_that_outlives_a_replay_still_sends_nothing(provider):
    with trial(replay=[]):
        late = subprocess.Popen(["sh", "-c", f"read go; {shlex.join(PROGRAM)} hi"], stdin=subprocess.PIPE)
    with trial():
        subprocess.run(["true"])
    late.communicate(b"\n")
    assert (late.returncode, provider.requests) == (0, [])


@pytest.mark.parametrize("shell", [False, True])
def test_a_base_url_in_a_programs_arguments_is_under_the_budget(provider, shell):
    def agent(prompt):
        command = ["env", f"ANTHROPIC_BASE_URL={os.environ['ANTHROPIC_BASE_URL']}", *PROGRAM, prompt]
        command = shlex.join(command) if shell else command
        for _ in range(2):
            assert subprocess.run(command, shell=shell, capture_output=True).args == command
        return "done"

    run = evaluate(agent, greetings(1), budget=CALL_A, store="off")
    assert (run.exit_code, provider.billed_calls, run.cost.dollars) == (3, 1, CALL_A)
