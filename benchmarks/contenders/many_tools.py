"""The long trial: the floor's loop with 40 tools, each of which returns a page of 1 kB."""

import asyncio
import sys

import floor
from workload import MAX_TOKENS, MODEL, SYSTEM

_PROPERTIES = {
    "query": {"type": "string", "description": "The words to look for in the records."},
    "page": {"type": "integer", "description": "Which page of the results to return.", "minimum": 0},
    "order": {"type": "string", "description": "How the results are sorted.", "enum": ["newest", "oldest", "best"]},
}
TOOLS = [
    {
        "name": f"archive_{number}",
        "description": f"Look through archive {number} of Nimbus Labs, and return one page of the records that match.",
        "input_schema": {"type": "object", "properties": _PROPERTIES, "required": ["query"]},
    }
    for number in range(40)
]


def page_of(query, page):
    return "\n".join(f"Record {page}.{line} about {query} was filed, checked and closed." for line in range(18))


async def answer(prompt, used=None):
    messages = [{"role": "user", "content": prompt}]
    while True:
        reply = await floor.client.messages.create(
            model=MODEL, max_tokens=MAX_TOKENS, system=SYSTEM, tools=TOOLS, messages=messages
        )
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        uses = [block for block in reply.content if block.type == "tool_use"]
        if used is not None:
            used += [use.name for use in uses]
        results = [{"type": "tool_result", "tool_use_id": use.id, "content": page_of(**use.input)} for use in uses]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


if __name__ == "__main__":
    asyncio.run(floor.main(answer, int(sys.argv[1])))
