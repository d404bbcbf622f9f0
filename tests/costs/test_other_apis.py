"""The built-in agent on each API that the fake provider caches for, with thinking and several turns."""

import pytest
from support.provider import Reply
from support.provider_caching import PromptCache
from support.spender import POLICY

from taximeter import Agent, meter
from taximeter.costs.analysis import CostAnalysis
from taximeter.costs.savings import Savings


def lookup(page: int) -> str:
    """Reads a page."""
    return f"{page} ".ljust(2000, "r")


@pytest.mark.parametrize(
    ("model", "thinking"),
    [
        ("anthropic:claude-sonnet-4-5", "Let me think. " * 60),
        ("anthropic:claude-sonnet-4-6", "Let me think. " * 60),
        ("bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0", ""),
        ("openai:gpt-5.6-sol", ""),
    ],
    ids=["thinking dropped", "thinking kept", "converse", "responses"],
)
def test_reads_are_predicted_and_results_sized(provider, model, thinking):
    provider.cache = PromptCache()
    agent = Agent(model, system=POLICY, tools=[lookup])
    with meter() as trace:
        for page in (1, 2):
            provider.script(
                Reply(tools=[("lookup", {"page": page})], thinking=thinking), Reply("Done.", thinking=thinking)
            )
            agent.send(f"What is on page {page}?")
    agent.close()
    analysis = CostAnalysis([("chat", trace)])
    savings = Savings(analysis)
    assert [read.predicted for read in savings.cache_reads] == [call.cache_read_tokens for call in trace]
    assert (savings.findings, savings.notes) == ([], [])
    context = analysis.contexts()[trace[-1].id]
    assert context["result:lookup"] == pytest.approx(1000, rel=0.03)
    assert context["system"] == pytest.approx(len(POLICY) / 4, rel=0.03)
