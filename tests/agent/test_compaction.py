import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.agents import assistant
from support.provider import Reply

from taximeter import Message, ToolCall, meter
from taximeter.agent.compaction import _split
from taximeter.models.protocol import HistoryEntry


def by_size(seen, reply):
    return Reply(reply.text, reply.tools, input_tokens=len(str(seen.body)) // 4)


@pytest.mark.parametrize("model", ["anthropic:claude-haiku-4-5", "openai:gpt-4o-mini"])
def test_past_the_threshold_older_turns_fold_and_tokens_drop(provider, model):
    provider.respond = lambda seen: by_size(seen, Reply("word " * 200 if seen.tools else "SUMMARY"))
    agent = assistant(model, compact_at=1200)
    with meter() as trace:
        for number in range(6):
            agent.send(f"turn {number}")
    at = [call.agent for call in trace].index("compactor")
    assert trace[at + 1].input_tokens < trace[at - 1].input_tokens
    assert "turn 0" in trace[at].messages[0].text
    assert "SUMMARY" in trace[at + 1].messages[0].text
    assert trace.cost.dollars == provider.bill


def test_one_long_tool_loop_is_compacted_too_and_keeps_its_prompt(provider):
    step = Reply(tools=[("calculator", {"expression": "1*1"})], input_tokens=5000)
    provider.respond = lambda seen: "SUMMARY" if not seen.tools else step if len(provider.requests) < 6 else "done"
    with meter() as trace:
        assert assistant(compact_at=1000).send("the task") == "done"
    assert "compactor" in trace.cost_by_agent()
    assert any("the task" in message.text for message in trace[-1].messages)


@given(st.lists(st.lists(st.integers(1, 3), max_size=3), min_size=1, max_size=5), st.integers(1, 400))
def test_a_cut_never_parts_a_call_from_its_result(turns, threshold):
    messages = []
    for rounds in turns:
        messages.append(Message("user", "ask"))
        for width in rounds:
            calls = tuple(ToolCall("tool", id=f"{len(messages)}.{n}") for n in range(width))
            messages += [
                Message("assistant", tool_calls=calls),
                *(Message("tool", "ok", tool_call_id=c.id) for c in calls),
            ]
        messages.append(Message("assistant", "answer"))
    _, kept = _split([HistoryEntry(message) for message in messages[:-1]], threshold)
    asked = [call.id for entry in kept for call in entry.message.tool_calls]
    assert asked == [entry.message.tool_call_id for entry in kept if entry.message.role == "tool"]
    assert kept[0].message.role == "user"
