"""The floor: a bare asyncio loop on the anthropic SDK, which keeps nothing. taximeter meters `answer` as it is."""

import asyncio
import sys

from anthropic import AsyncAnthropic
from sdk_tools import ASSISTANT_TOOLS, RESEARCHER_TOOLS
from workload import MAX_TOKENS, MODEL, RESEARCHER_SYSTEM, SYSTEM, calculator, read_questions, search

client = AsyncAnthropic()


async def answer(prompt, system=SYSTEM, tools=ASSISTANT_TOOLS, used=None):
    messages = [{"role": "user", "content": prompt}]
    while True:
        reply = await client.messages.create(
            model=MODEL, max_tokens=MAX_TOKENS, system=system, tools=tools, messages=messages
        )
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        uses = [block for block in reply.content if block.type == "tool_use"]
        if used is not None:
            used += [use.name for use in uses]
        results = [{"type": "tool_result", "tool_use_id": use.id, "content": await run_tool(use)} for use in uses]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


async def run_tool(use):
    if use.name == "research":
        return await answer(use.input["question"], RESEARCHER_SYSTEM, RESEARCHER_TOOLS)
    return {"calculator": calculator, "search": search}[use.name](**use.input)


async def main(agent, concurrency):
    slots = asyncio.Semaphore(concurrency)

    async def passes(question):
        async with slots:
            used = []
            return question.is_answered(await agent(question.prompt, used=used), used)

    print(sum(await asyncio.gather(*map(passes, read_questions()))), "passed")


if __name__ == "__main__":
    asyncio.run(main(answer, int(sys.argv[1])))
