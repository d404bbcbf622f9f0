"""The released defaults that no signature shows. Those that one does show are in `interface.json`."""

import asyncio
import itertools
import time

import pytest

from taximeter import Case, evaluate, expect_reply_contains


def cases(count, **options):
    return [Case(f"case {n}", "Hi", [expect_reply_contains("yes")], unmetered=True, **options) for n in range(count)]


@pytest.mark.parametrize(("options", "expected"), [({}, 8), ({"setup": lambda: None}, 1)])
def test_eight_trials_run_at_once_or_one_with_setup(options, expected):
    running, counts, full = set(), [], asyncio.Event()

    async def agent(prompt):
        running.add(token := object())
        counts.append(len(running))
        if len(running) >= expected and not full.is_set():
            await asyncio.sleep(0.1)  # time for one too many to start
            full.set()
        await asyncio.wait_for(full.wait(), 10)
        running.remove(token)
        return "yes"

    assert evaluate(agent, cases(expected + 2, **options)).verdict == "pass"
    assert max(counts) == expected


def test_a_trial_may_take_ten_minutes(monkeypatch):
    clock = time.monotonic

    async def agent(prompt):
        monkeypatch.setattr(time, "monotonic", lambda: clock() + 3600)
        await asyncio.sleep(7200)

    [trial] = evaluate(agent, cases(1)).trials
    assert " 600 s" in trial.complaints[0]


def test_a_case_runs_once_and_is_stored_with_its_text(tmp_path):
    assert len(evaluate(lambda prompt: "yes, quite so", cases(1)).trials) == 1
    assert any(b"yes, quite so" in file.read_bytes() for file in (tmp_path / ".taximeter").glob("runs.db*"))


def test_every_trial_must_pass():
    replies = itertools.chain(["no"], itertools.repeat("yes"))
    assert evaluate(lambda prompt: next(replies), cases(1), trials=20).verdict == "fail"
