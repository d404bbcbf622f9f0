"""No check passes by missing a call that the agent left running when it replied."""

import asyncio
import os
import threading
import time

import httpx
import pytest
from support.agents import HAIKU, _client, ask
from support.processes import run, write_suite
from support.provider import Reply

from taximeter import Case, evaluate, expect_max_calls, expect_max_cost, expect_no_tool_calls, record_call

REFUND = Reply(tools=[("refund", {})], output_tokens=9000, delay=0.1)


@pytest.mark.parametrize(
    ("check", "verdict"),
    [
        (expect_max_calls(1), "fail"),
        (expect_max_cost("0.01"), "fail"),
        (expect_no_tool_calls(), "fail"),
        (expect_max_cost(1), "pass"),
    ],
)
def test_checks_wait_for_a_call_in_the_background(provider, check, verdict):
    sent = threading.Event()
    provider.respond = lambda seen: (sent.set() or REFUND) if seen.prompt == "background" else "Hello."

    def agent(prompt):
        threading.Thread(target=ask, args=["background"]).start()
        sent.wait(10)
        return ask(prompt)

    assert evaluate(agent, [Case("a", "hi", [check])], store="off").verdict == verdict


@pytest.mark.parametrize("concurrency", [1, 4])
def test_checks_wait_for_background_work_that_goes_from_one_call_to_the_next(provider, concurrency):
    provider.respond = lambda seen: REFUND if seen.prompt == "last" else "Hello."
    client, tasks = httpx.AsyncClient(headers={"x-api-key": os.environ["ANTHROPIC_API_KEY"]}), []

    async def send(*prompts):
        for prompt in prompts:
            body = {"model": HAIKU, "max_tokens": 9000, "messages": [{"role": "user", "content": prompt}]}
            await client.post(f"{provider.url}/v1/messages", json=body)

    async def agent(prompt):
        tasks.append(asyncio.create_task(send(*"abcdefgh", "last")))
        await asyncio.sleep(0)
        return "Hello."

    finished = evaluate(agent, [Case("a", "hi", [expect_no_tool_calls()])], concurrency=concurrency, store="off")
    assert (finished.verdict, finished.cost.calls, finished.cost.complete) == ("fail", 9, True)


def test_a_stream_that_is_left_open_counts_as_cut(provider):
    provider.script("Hello.", Reply("Hello.", hold=threading.Event()))
    streams = []

    def agent(prompt):
        reply = ask(prompt)
        body = {"model": HAIKU, "max_tokens": 9, "stream": True, "messages": [{"role": "user", "content": "more"}]}
        headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
        request = _client().build_request("POST", f"{provider.url}/v1/messages", json=body, headers=headers)
        streams.append(_client().send(request, stream=True))
        return reply

    trial = evaluate(agent, [Case("a", "hi", [expect_max_cost(1)])], store="off").trials[0]
    streams[0].close()
    assert trial.verdict == "error" and "no full price" in trial.complaints[0]


@pytest.mark.parametrize(
    ("built_in", "late_reply", "verdict"),
    [([expect_max_calls(1)], "Hello.", "error"), ([], REFUND, "error"), ([], "Hello.", "pass")],
)
def test_a_call_made_while_the_checks_run_means_no_verdict_if_it_may_matter(provider, built_in, late_reply, verdict):
    provider.respond = lambda seen: late_reply if seen.prompt == "background" else "Hello."
    checking = threading.Event()

    def agent(prompt):
        threading.Thread(target=lambda: checking.wait(10) and ask("background")).start()
        return ask(prompt)

    def slow_check(trace, reply):
        checking.set()
        while provider.billed_calls < 2:
            time.sleep(0.01)

    trial = evaluate(agent, [Case("a", "hi", [*built_in, slow_check], timeout=20)], store="off").trials[0]
    assert trial.verdict == verdict
    assert verdict == "pass" or "while its checks ran" in trial.complaints[0]


@pytest.mark.parametrize("unknown", ["price", "tools"])
def test_a_late_call_that_cannot_be_priced_or_read_means_no_verdict(provider, unknown):
    checking, recorded = threading.Event(), threading.Event()

    def background():
        checking.wait(10)
        if unknown == "price":
            record_call("no-such-model", input_tokens=1, output_tokens=1)
        else:
            ask("background", n=2, tools=[{"name": "refund", "input_schema": {"type": "object"}}])
        recorded.set()

    def agent(prompt):
        threading.Thread(target=background).start()
        return ask(prompt)

    def slow_check(trace, reply):
        checking.set()
        recorded.wait(10)

    trial = evaluate(agent, [Case("a", "hi", [slow_check])], store="off").trials[0]
    assert trial.verdict == "error" and "while its checks ran" in trial.complaints[0]


@pytest.mark.parametrize("check", [expect_no_tool_calls(), lambda trace, reply: None])
def test_a_call_that_is_open_when_the_trial_ends_means_no_verdict(provider, check):
    sent, answer = threading.Event(), threading.Event()
    provider.respond = lambda seen: (sent.set() or Reply("Hi.", hold=answer)) if seen.prompt == "late" else "Hello."
    background = threading.Thread(target=ask, args=["late"], daemon=True)

    def teardown():
        background.start()
        sent.wait(10)

    trial = evaluate(ask, [Case("a", "hi", [check], teardown=teardown)], store="off").trials[0]
    answer.set()
    background.join(10)
    assert trial.verdict == "error" and "went on calling" in trial.complaints[0]


def test_an_agent_cannot_replace_the_process():
    trial = evaluate(lambda prompt: os.execlp("false", "false"), [Case("a", "hi", [lambda trace, reply: None])]).trials[
        0
    ]
    assert trial.verdict == "error" and "os.execv(...)" in trial.complaints[0]


def test_an_exit_handler_cannot_spend_after_a_run_with_a_budget(provider, tmp_path):
    write_suite(tmp_path, 1)
    with (tmp_path / "agent.py").open("a") as agent:
        agent.write("import atexit\natexit.register(ask, 'goodbye')\n")
    assert (run("eval", "suite.yaml", "--budget", "1", cwd=tmp_path).returncode, provider.billed_calls) == (0, 1)
