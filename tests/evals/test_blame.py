"""Whose fault is it? Only the agent's own may turn a build red, and none may leave it green by accident."""

import asyncio
import contextlib
import http.server
import os
import queue
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

import httpx2
import pytest
from support.agents import HAIKU, ask, greetings, one_call, post
from support.provider import ANTHROPIC_KEY, GREETING, Failure, Reply

from taximeter import (
    Agent,
    Case,
    UsageError,
    evaluate,
    expect_any_of,
    expect_max_cost,
    expect_min_cache_share,
    expect_no_tool_calls,
    expect_not_in_context,
)
from taximeter.evals.checks.identity import fingerprint
from taximeter.evals.gate.baseline_file import Baseline, baseline_text
from taximeter.metering import admission, backoff
from taximeter.records import Call, Run
from taximeter.run import timeouts
from taximeter.run.notes import unchecked_calls

HELLO = {"messages": [{"role": "user", "content": "hi"}]}


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(backoff, "_LONGEST_PAUSE", 0.002)


@pytest.fixture
def old_worker():
    """`ask`, by way of a thread that was started before any trial."""
    jobs = queue.SimpleQueue()

    def serve():
        while job := jobs.get():
            try:
                job[0].set_result(ask(job[1]))
            except Exception as error:
                job[0].set_exception(error)

    def ask_there(prompt):
        jobs.put((answer := Future(), prompt))
        return answer.result()

    threading.Thread(target=serve, daemon=True).start()
    yield ask_there
    jobs.put(None)


@contextlib.contextmanager
def gateway(monkeypatch, status, headers, body=b""):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        yield
        server.shutdown()


def test_an_exit_in_a_subtask_fails_its_trial_and_no_more(provider):
    async def leave():
        sys.exit(0)

    async def agent(prompt):
        return await asyncio.gather(leave()) if prompt == "hello 1" else await asyncio.to_thread(ask, prompt)

    assert [case.verdict for case in evaluate(agent, greetings(2)).cases] == ["fail", "pass"]


@pytest.mark.parametrize(
    ("answer", "check", "verdict"),
    [
        (Reply("hm", [("delete_all", {})]), expect_no_tool_calls(), "error"),
        (GREETING, expect_max_cost(1), "error"),
        (GREETING, expect_not_in_context("secret"), "error"),
        (GREETING, expect_any_of(expect_min_cache_share(0.5), expect_no_tool_calls()), "error"),
        (GREETING, expect_no_tool_calls(), "pass"),
    ],
)
def test_a_call_that_no_check_saw_cannot_make_a_run_green(provider, old_worker, answer, check, verdict):
    provider.script(GREETING, answer)
    run = evaluate(lambda prompt: ask(prompt) + old_worker(prompt), [Case("one", "hi", [check])])
    assert run.verdict == verdict and "no check saw 1 call" in run.notes[-1]


def test_a_call_with_no_owner_whose_tools_are_not_known_cannot_make_a_run_green():
    run, cases = Run(verdict="pass"), [Case("a", "hi", [expect_no_tool_calls()])]
    for gaps, doubts in [((), 0), (("tools",), 1)]:
        assert len(unchecked_calls(run, cases, [Call(api="messages", gaps=gaps)], limits_cost=False)[0]) == doubts


def test_a_cost_cannot_rise_unseen_through_a_call_with_no_owner(provider, old_worker, tmp_path):
    (case,), path = greetings(1), tmp_path / "baseline.json"
    before = evaluate(one_call, [case], trials=4)
    path.write_text(baseline_text(Baseline.from_run(before, {case.name: fingerprint(case)})))
    run = evaluate(lambda prompt: ask(prompt) + old_worker(prompt), [case], baseline=path, max_cost_rise=0.2, trials=1)
    assert (run.verdict, run.cases[0].before.passed) == ("error", 4)


def test_an_outage_of_a_call_with_no_owner_is_not_the_agents_failure(provider, old_worker):
    provider.script(GREETING, Failure(529))
    assert evaluate(lambda prompt: ask(prompt) + old_worker(prompt), greetings(1)).verdict == "pass"


def test_a_provider_that_hangs_stops_the_run(provider, monkeypatch):
    monkeypatch.setattr(timeouts, "_HUNG_SECONDS", 0)
    provider.respond = lambda seen: Reply(hold=threading.Event())
    run = evaluate(one_call, greetings(5, timeout=1), concurrency=1)
    assert (run.exit_code, run.stop.cause, len(run.trials)) == (3, "provider", 1)


def test_a_bad_key_on_a_free_endpoint_counts_only_if_the_agent_stumbles_on_it(provider):
    def agent(prompt):
        provider.keys = set()
        counted = post(HELLO, "/v1/messages/count_tokens")
        provider.keys = None
        return ask(prompt) if prompt == "hello 1" else counted.raise_for_status()

    run = evaluate(agent, greetings(3), concurrency=1)
    assert ([case.verdict for case in run.cases], run.exit_code) == (["pass", "error", "error"], 2)


def test_a_wrong_base_url_is_wrong_usage(provider, monkeypatch):
    with gateway(monkeypatch, 404, {}, b"404 page not found"):
        run = evaluate(one_call, greetings(3), concurrency=1)
    assert run.exit_code == 2 and "check the base URL" in run.stop.message


def test_a_redirected_call_is_priced_and_replays(provider, monkeypatch, tmp_path):
    def agent(prompt):
        url, headers = f"{os.environ['ANTHROPIC_BASE_URL']}/old/v1/messages", {"x-api-key": ANTHROPIC_KEY}
        response = httpx2.post(
            url, json={"model": HAIKU, "max_tokens": 9, **HELLO}, headers=headers, follow_redirects=True, verify=False
        )
        return response.raise_for_status().text

    provider.keys = None
    with gateway(monkeypatch, 307, {"location": f"{provider.url}/v1/messages"}):
        runs = [evaluate(agent, greetings(1), **{mode: tmp_path / "cassettes"}) for mode in ("record", "replay")]
    assert [(run.verdict, str(run.cost)) for run in runs] == [("pass", "$0.000547")] * 2
    assert provider.billed_calls == 1


def test_a_stream_that_a_gateway_ends_early_is_no_pass(provider, monkeypatch):
    half = b'data: {"choices": [{"index": 0, "delta": {"content": "Hel"}}]}\n\n'
    with gateway(monkeypatch, 200, {"content-type": "text/event-stream"}, half):
        run = evaluate(lambda prompt: post({**HELLO, "stream": True}, "/v1/chat/completions").text, greetings(1))
    assert run.exit_code == 3


def test_a_twin_that_succeeds_does_not_hide_an_outage(provider):
    async def respond(seen):
        first_of_two = len(provider.requests) == 1
        while len(provider.requests) < 2:
            await asyncio.sleep(0.001)
        return Failure(529) if first_of_two else Reply(GREETING, delay=0.05)

    def agent(prompt):
        with ThreadPoolExecutor(2) as pool:
            return " ".join(pool.map(ask, [prompt] * 2))

    provider.respond = respond
    assert evaluate(agent, greetings(1)).verdict == "pass"


def test_an_agent_with_a_fallback_is_not_paid_for_again_and_again(provider):
    def agent(prompt):
        with contextlib.suppress(Exception):
            return ask(prompt, model="claude-sonnet-4-5")
        return ask(f"{prompt} at {time.time()}")

    provider.respond = lambda seen: GREETING if seen.model == HAIKU else Failure(529)
    assert (evaluate(agent, greetings(1)).verdict, provider.billed_calls) == ("error", 3)


def test_a_deadline_that_passes_while_we_hold_the_request_is_not_the_agents_failure(provider):
    async def agent(prompt):
        return await asyncio.wait_for(Agent("openai:gpt-4o-mini").send_async(prompt), 0.5 if "2" in prompt else None)

    evaluate(agent, greetings(1))  # imports the SDK, which takes longer than the deadline
    provider.script(Failure(429, headers={"retry-after": "1"}))

    async def staggered(prompt):
        while "2" in prompt and len(provider.requests) < 2:
            await asyncio.sleep(0.05)
        return await agent(prompt)

    assert evaluate(staggered, greetings(2)).verdict == "pass"


def test_an_agent_that_blocks_the_shared_loop_is_told_so_and_fails_no_other_trial(provider):
    async def agent(prompt):
        await asyncio.sleep(0.05)  # Every trial's clock has started by then.
        time.sleep(0.4)
        await asyncio.sleep(0.2)
        return ask(prompt)

    run = evaluate(agent, greetings(3, timeout=0.9))
    assert run.exit_code == 3 and any("must not block" in text for trial in run.trials for text in trial.complaints)


def test_a_blocking_helper_in_an_async_agent_does_not_deadlock_on_the_budget(provider, monkeypatch):
    monkeypatch.setattr(admission, "_BLOCKED_SECONDS", 0.3)
    provider.latency = 0.2

    async def agent(prompt):
        if prompt == "hello 1":
            return await Agent("openai:gpt-4o-mini").send_async(prompt)
        while not provider.requests:
            await asyncio.sleep(0.001)
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(ask, prompt).result(timeout=30)

    assert evaluate(agent, greetings(2), budget=5).verdict == "pass"


def test_a_key_with_a_newline_works_and_one_with_an_invisible_character_is_named(provider, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", f"{ANTHROPIC_KEY}\n")
    assert evaluate(Agent(), greetings(1)).verdict == "pass"
    monkeypatch.setenv("ANTHROPIC_API_KEY", f"{ANTHROPIC_KEY}\u200b")
    with pytest.raises(UsageError, match="invisible"):
        evaluate(Agent(), greetings(1))
