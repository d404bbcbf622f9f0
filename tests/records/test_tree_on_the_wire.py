"""What the tree works out reaches the checks, from real requests."""

import anthropic
import pytest
from support.provider import Reply

from taximeter import expect_no_tool_calls, meter
from taximeter.errors import NoVerdictError

CODE_AGENT = "Your tools:\ndef refund(order: str):\ndef final_answer(answer: str):"


def ask(system, messages, **options):
    with anthropic.Anthropic() as client:
        client.messages.create(model="claude-haiku-4-5", max_tokens=99, system=system, messages=messages, **options)


def trace_of_code(provider, system, code):
    provider.script(f"<code>\n{code}\n</code>")
    with meter() as trace:
        ask(system, [{"role": "user", "content": "Order A is late."}])
    return trace


def test_no_tool_calls_passes_on_code_only_if_it_is_sure_to_call_nothing(provider):
    check = expect_no_tool_calls()
    assert not check(trace_of_code(provider, "You teach Python.", "refund('A')"), "")
    assert not check(trace_of_code(provider, CODE_AGENT, "final_answer('Sorry')"), "")
    assert "refund" in check(trace_of_code(provider, CODE_AGENT, "refund('A')"), "")
    with pytest.raises(NoVerdictError, match="tools that the trace does not list"):
        check(trace_of_code(provider, CODE_AGENT, "if late:\n    refund('A')"), "")


def test_a_clients_header_keeps_a_subagents_calls_together(provider):
    provider.script(Reply(tools=[("Agent", {"prompt": "Find the founder", "subagent_type": "researcher"})]))
    with meter() as trace:
        ask("main", [{"role": "user", "content": "Who?"}])
        for system, agent_id in (("researcher", "a1"), ("main", "a1")):
            ask(system, [{"role": "user", "content": "Go"}], extra_headers={"x-claude-code-agent-id": agent_id})
    assert [call.agent for call in trace] == ["main", "researcher", "researcher"]
