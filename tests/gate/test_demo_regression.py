"""The whole path, on the real demo agent: record, break a tool, run again."""

import re
from itertools import count

import pytest
from support.provider import Reply

from taximeter import Case, evaluate, expect_reply_contains
from taximeter.agent import search
from taximeter.demo import agent
from taximeter.evals.checks.identity import fingerprint
from taximeter.evals.gate.baseline_file import Baseline

CASE = Case("founder", "Who founded Nimbus Labs?", [expect_reply_contains("Okonkwo")])


def model_that_never_repeats_itself():
    wording = count()

    def respond(seen):
        filler = "please " * next(wording)
        if seen.results:
            return Reply(f"{filler}note: {seen.results[-1]}")
        if "research" in seen.tools:
            return Reply(tools=[("research", {"question": f"{filler}tell me who founded Nimbus Labs"})])
        return Reply(tools=[("search", {"query": f"{filler}founded"})])

    return respond


def finds_nothing(index, query, limit):
    return []


def finds_the_wrong_passage(index, query, limit):
    return [("offices.md", "The office is in Lisbon.")]


def crashes(index, query, limit):
    raise OSError("the index is gone")


@pytest.mark.parametrize("broken", [finds_nothing, finds_the_wrong_passage, crashes])
def test_a_broken_search_is_red_and_is_pointed_at(make, provider, monkeypatch, tmp_path, broken):
    provider.respond = model_that_never_repeats_itself()
    path = tmp_path / "baseline.json"
    make.file(Baseline.from_run(evaluate(agent, [CASE], trials=10), {CASE.name: fingerprint(CASE)}), path)
    assert evaluate(agent, [CASE], baseline=path, trials=1).exit_code == 0

    monkeypatch.setattr(search._Index, "best", broken)
    run = evaluate(agent, [CASE], baseline=path, trials=1)

    assert (run.exit_code, run.cases[0].explanation) == (1, "passed 10/10 before, 0/5 now: not luck")
    [diagnosis] = run.cases[0].diagnosis
    finding, passing, failing = diagnosis.splitlines()
    assert re.match(r"first difference in trial \d+, at step 1 inside research: search returned", finding)
    assert passing.startswith("  passing: search(")
    assert failing.startswith("  failing: search(")
