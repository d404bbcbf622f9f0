"""The floor's agent, on the SDK's blocking client."""

from anthropic import Anthropic
from sdk_tools import ASSISTANT_TOOLS, RESEARCHER_TOOLS
from workload import MAX_TOKENS, MODEL, RESEARCHER_SYSTEM, SYSTEM, calculator, search

client = Anthropic()


def answer(prompt, system=SYSTEM, tools=ASSISTANT_TOOLS):
    messages = [{"role": "user", "content": prompt}]
    while True:
        reply = client.messages.create(
            model=MODEL, max_tokens=MAX_TOKENS, system=system, tools=tools, messages=messages
        )
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        uses = [block for block in reply.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": use.id, "content": run_tool(use)} for use in uses]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def run_tool(use):
    if use.name == "research":
        return answer(use.input["question"], RESEARCHER_SYSTEM, RESEARCHER_TOOLS)
    return {"calculator": calculator, "search": search}[use.name](**use.input)
