"""An embedding that reports no tokens has no known cost, but its size bounds that."""

import os
from decimal import Decimal

import httpx2
import pytest
from support.agents import CALL_A, ask, greetings

from taximeter import Case, evaluate, expect_max_cost

MODEL = "models/gemini-embedding-001"


def rag(prompt, **fields):
    url, key = os.environ["GOOGLE_GEMINI_BASE_URL"], os.environ["GEMINI_API_KEY"]
    body = {"requests": [{"model": MODEL, "content": {"parts": [{"text": prompt}]}, **fields}]}
    sent = httpx2.post(f"{url}/v1beta/{MODEL}:batchEmbedContents", json=body, headers={"x-goog-api-key": key})
    sent.raise_for_status()
    return ask("hi")


def test_it_passes_under_a_budget_and_a_cost_limit_and_again_in_a_replay(provider, tmp_path):
    cases = [Case(f"case {n}", "hi", [expect_max_cost("0.001")]) for n in range(3)]
    run = evaluate(rag, cases, budget="0.01", record=tmp_path / "cassettes")
    assert (run.exit_code, str(run.cost)) == (0, f"at least ${3 * CALL_A}")
    assert run.trials[0].checks[0].reason.endswith("saw at least $0.000547 and at most $0.000550")
    assert evaluate(rag, cases, replay=tmp_path / "cassettes").exit_code == 0


@pytest.mark.parametrize("agent", [lambda prompt: rag("x" * 9000), lambda prompt: rag("x", title="x" * 9000)])
def test_a_limit_between_the_two_bounds_gives_no_verdict(provider, agent):
    assert evaluate(agent, [Case("a", "hi", [expect_max_cost("0.001")])], store="off").verdict == "error"


def test_its_bound_uses_up_the_budget(provider):
    run = evaluate(lambda prompt: rag("x" * 100_000), greetings(9), budget=Decimal("0.04"), store="off")
    assert run.stop.cause == "budget"
    assert 0 < sum(seen.api == "embeddings" for seen in provider.requests) <= 3  # Each may have cost $0.015.
