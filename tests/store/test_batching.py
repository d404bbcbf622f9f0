import asyncio
import sqlite3
from contextlib import closing

import anthropic
import pytest
from support.agents import HAIKU, greetings
from support.provider import GREETING

from taximeter import Case, evaluate, expect_max_calls
from taximeter.batching import batched, in_step, lull
from taximeter.records import Call, Run, TrialId
from taximeter.store.database import FILE_NAME, store_directory
from taximeter.store.writer import StoreSink


def committed(condition, *values):
    """As another process would find them after kill -9."""
    with closing(sqlite3.connect(store_directory() / FILE_NAME)) as database:
        return database.execute(f"SELECT count(*) FROM calls WHERE {condition}", values).fetchone()[0]


@pytest.fixture
def start_call():
    sink, run = StoreSink(warn=pytest.fail), Run(kind="eval", suite="suite.yaml")
    sink.run_started(run, {})
    yield lambda: sink.call_started(TrialId("a", 1), Call())
    sink.run_finished(run)


def test_a_call_is_stored_before_it_leaves_and_before_the_agent_has_its_answer(provider):
    at_arrival, at_answer = [], []
    provider.respond = lambda seen: at_arrival.append(committed("1")) or GREETING
    client = anthropic.AsyncAnthropic()

    async def agent(prompt):
        await client.messages.create(model=HAIKU, max_tokens=9, messages=[{"role": "user", "content": prompt}])
        at_answer.append(committed("complete"))
        return GREETING

    assert evaluate(agent, greetings(24), concurrency=12).verdict == "pass"
    for counts in (at_arrival, at_answer):
        assert len(counts) == 24 and all(count >= number for number, count in enumerate(counts, 1))


def test_tasks_that_are_ready_together_share_a_commit(start_call):
    async def task():
        before = await batched(lambda: start_call() or committed("1"))
        return before, committed("1")

    async def main():
        return await asyncio.gather(task(), task(), task())

    assert asyncio.run(main()) == [(0, 3)] * 3


def test_a_blocking_call_on_the_same_loop_commits_at_once_with_what_came_before(start_call):
    async def blocking():
        start_call()
        return committed("1")

    async def main():
        return await asyncio.gather(batched(start_call), blocking())

    assert asyncio.run(main()) == [None, 2]


def test_a_cancelled_task_keeps_its_write(start_call):
    async def main():
        task = asyncio.create_task(batched(start_call))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled(), committed("1")

    assert asyncio.run(main()) == (True, 1)


def test_tasks_in_step_wait_for_each_other_and_keep_their_order():
    events = []

    async def task(name, steps):
        for _ in range(steps):
            await asyncio.sleep(0)
        events.append(f"{name} came")
        await lull()
        events.append(f"{name} went on")

    async def main():
        with in_step():
            await asyncio.gather(task("a", 0), task("b", 3))

    asyncio.run(main())
    assert events == ["a came", "b came", "a went on", "b went on"]


def test_a_task_can_go_last_although_it_came_first():
    events = []

    async def task(name):
        await lull(last=name == "a")
        events.append(name)

    async def main():
        with in_step():
            await asyncio.gather(*map(task, "abc"))

    asyncio.run(main())
    assert events == ["b", "c", "a"]


def test_a_loop_that_is_never_idle_and_a_cancelled_task_hold_nobody_up():
    async def main():
        with in_step():
            cancelled, waiting = asyncio.create_task(lull()), asyncio.create_task(lull())
        await asyncio.sleep(0)
        cancelled.cancel()
        for _ in range(100):
            await asyncio.sleep(0)
        return waiting.done()

    assert asyncio.run(main())


def test_a_request_that_is_waiting_to_leave_when_the_agent_replies_is_checked(provider):
    client, background = anthropic.AsyncAnthropic(), []

    def ask(prompt):
        return client.messages.create(model=HAIKU, max_tokens=9, messages=[{"role": "user", "content": prompt}])

    async def agent(prompt):
        await ask(prompt)
        background.append(asyncio.create_task(ask("Remember that.")))
        await asyncio.sleep(0)
        return GREETING

    run = evaluate(agent, [Case("hello", "Hello!", [expect_max_calls(1)])], concurrency=2)
    assert run.verdict == "fail"
