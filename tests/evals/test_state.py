"""A fixture gives each trial its own world."""

import asyncio
import contextlib
import sqlite3
import sys
import threading
import time

import pytest
from support.agents import ask
from support.provider import Reply

from taximeter import Agent, Case, UsageError, evaluate, expect_no_tool_calls, expect_not


def shop():
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE refunds (id TEXT)")
    yield database
    database.close()


def refunded(trace, reply, state, order="A-200"):
    rows = state.execute("SELECT id FROM refunds").fetchall()
    return None if rows == [(order,)] else f"the refunds are {rows}"


def refunder(prompt, state):
    state.execute("INSERT INTO refunds VALUES (?)", (prompt,))
    return ask(prompt)


class Refunder:
    def __init__(self, state):
        self.send = lambda prompt: refunder(prompt, state)


def built_in(state):
    def refund(order: str) -> str:
        """Refund an order."""
        state.execute("INSERT INTO refunds VALUES (?)", (order,))
        return "done"

    return Agent(tools=[refund])


@pytest.mark.parametrize("agent", [refunder, Refunder, built_in])
def test_each_of_eight_trials_at_once_has_its_own_sqlite_connection(provider, agent):
    def respond(seen):
        first = len(seen.body["messages"]) == 1 and "tools" in seen.body
        return Reply(tools=[("refund", {"order": "A-200"})]) if first else "Done."

    provider.respond = respond
    run = evaluate(agent, [Case("refund", "A-200", [refunded], fixture=shop)], trials=8)
    assert [(trial.verdict, trial.complaints) for trial in run.trials] == [("pass", ())] * 8


def test_args_reach_the_fixture_and_the_check(provider):
    case = {
        "name": "refund",
        "prompt": "B-1",
        "fixture": {"function": lambda rows: {"rows": rows}, "args": {"rows": 3}},
        "checks": [{"python": {"function": lambda t, r, state, n: f"{state} {n}", "args": {"n": 4}}}],
    }
    assert evaluate(lambda prompt: ask(prompt), [case]).trials[0].complaints == ("{'rows': 3} 4",)


def crashing(prompt):
    raise RuntimeError("no")


@pytest.mark.parametrize("agent", [crashing, lambda prompt: time.sleep(1), lambda prompt: sys.exit(1)])
@pytest.mark.parametrize("form", ["generator", "async", "context manager"])
def test_it_is_cleaned_up_whatever_the_agent_does(agent, form):
    cleaned = []

    def generator():
        yield {}
        cleaned.append(True)

    async def asynchronous():
        yield {}
        await asyncio.sleep(0)
        cleaned.append(True)

    fixture = {"generator": generator, "async": asynchronous, "context manager": contextlib.contextmanager(generator)}
    run = evaluate(agent, [Case("a", "hi", [expect_no_tool_calls()], fixture=fixture[form], timeout=0.05)])
    assert (run.verdict, cleaned) == ("fail", [True])


def test_a_fixture_that_outlasts_the_timeout_is_cleaned_up_once_it_is_made():
    cleaned = threading.Event()

    def slow():
        time.sleep(0.2)
        yield {}
        cleaned.set()

    [trial] = evaluate(crashing, [Case("a", "hi", [expect_no_tool_calls()], fixture=slow, timeout=0.05)]).trials
    assert (trial.verdict, trial.complaints, cleaned.is_set()) == (
        "error",
        ("the fixture timed out after 0.05 s",),
        True,
    )


def test_a_fixture_that_raises_is_an_error_and_the_teardown_still_runs():
    done = []
    case = Case("a", "hi", [expect_no_tool_calls()], fixture=lambda: 1 / 0, teardown=lambda: done.append(1))
    [trial] = evaluate(crashing, [case]).trials
    assert (trial.verdict, done) == ("error", [1])
    assert trial.complaints[0].startswith("the fixture raised ZeroDivisionError")


def test_what_needs_state_is_refused_without_a_fixture(provider):
    with pytest.raises(UsageError, match="has no `fixture`"):
        evaluate(lambda prompt: ask(prompt), [Case("a", "hi", [expect_not(refunded)])])
    with pytest.raises(UsageError, match="'b' has no `fixture`, but refunder takes `state`"):
        evaluate(refunder, [Case("a", "hi", [refunded], fixture=shop), Case("b", "hi", [expect_no_tool_calls()])])
    assert provider.requests == []


def test_with_no_fixture_a_prompt_may_still_be_called_state(provider):
    assert evaluate(lambda state: ask(state), [Case("a", "hi", [expect_no_tool_calls()])]).verdict == "pass"
