"""Agents to audit. Each tool notes in `ran.log`, in the working folder, that it ran."""

import json
import sys
import threading
from contextvars import Context
from functools import cache
from pathlib import Path


def _note(tool):
    with Path("ran.log").open("a") as log:
        log.write(f"{tool}\n")


def calculator(expression: str) -> str:
    """Evaluate an arithmetic expression."""
    _note("calculator")
    return "42"


def refund(order: str) -> str:
    """Pay an order back."""
    _note("refund")
    return "refunded"


def search(query: str) -> str:
    """Search the documents."""
    _note("search")
    return "Nimbus was founded by Okonkwo."


TOOLS = {"calculator": calculator, "refund": refund}
SCHEMA = {"type": "object", "properties": {"input": {"type": "string"}}}
SYSTEM = "Be brief."


def built_in():
    from taximeter import Agent

    return Agent(system=SYSTEM, tools=[calculator, refund])


def with_subagent():
    from taximeter import Agent

    researcher = Agent(name="researcher", system="Search first.", tools=[search])
    return Agent(system=SYSTEM, tools=[researcher.as_tool("research", "Ask about the company.")])


def with_example():
    from taximeter import Agent, ToolCall

    example = ("1 + 1?", [ToolCall("calculator", {"expression": "1 + 1"}, result="2")], "It is 2.")
    return Agent(tools=[calculator], examples=[example])


def _run(name):
    return TOOLS[name]("")


def _openai():
    import os

    return _client(os.environ["OPENAI_BASE_URL"])


@cache
def _client(url):
    import openai

    return openai.OpenAI(base_url=url)


def messages(prompt, stream=False):
    import anthropic

    client, history = anthropic.Anthropic().messages, [{"role": "user", "content": prompt}]
    tools = [{"name": name, "input_schema": SCHEMA} for name in TOOLS]
    while True:
        request = {"model": "claude-haiku-4-5", "max_tokens": 99, "system": SYSTEM, "messages": history, "tools": tools}
        if stream:
            with client.stream(**request) as events:
                content = [event.content_block for event in events if event.type == "content_block_stop"]
        else:
            content = client.create(**request).content
        if (use := content[-1]).type != "tool_use":
            return use.text
        history += [
            {"role": "assistant", "content": [{"type": "tool_use", "id": use.id, "name": use.name, "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": use.id, "content": _run(use.name)}]},
        ]


def chat(prompt, stream=False, **settings):
    client = _openai().chat.completions
    history = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": prompt}]
    tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in TOOLS]
    while True:
        answer = client.create(model="gpt-4o-mini", messages=history, tools=tools, stream=stream, **settings)
        parts = [c.delta for chunk in answer for c in chunk.choices] if stream else [answer.choices[0].message]
        if not (use := next((call for part in parts for call in part.tool_calls or ()), None)):
            return "".join(part.content or "" for part in parts)
        asked = {"id": use.id, "type": "function", "function": {"name": use.function.name, "arguments": "{}"}}
        history += [
            {"role": "assistant", "tool_calls": [asked]},
            {"role": "tool", "tool_call_id": use.id, "content": _run(use.function.name)},
        ]


def responses(prompt, stream=False):
    """Keeps its history at the provider, so that a result's request does not repeat its call."""
    tools = [{"type": "function", "name": name, "parameters": SCHEMA} for name in TOOLS]
    news = {"input": prompt}
    while True:
        answer = _openai().responses.create(
            model="gpt-4o-mini", instructions=SYSTEM, tools=tools, stream=stream, **news
        )
        if stream:
            answer = next(event.response for event in answer if event.type == "response.completed")
        if (use := answer.output[-1]).type != "function_call":
            return answer.output_text
        result = {"type": "function_call_output", "call_id": use.call_id, "output": _run(use.name)}
        news = {"input": [result], "previous_response_id": answer.id}


def messages_streamed(prompt):
    return messages(prompt, stream=True)


def chat_streamed(prompt):
    return chat(prompt, stream=True)


def responses_streamed(prompt):
    return responses(prompt, stream=True)


def several_choices(prompt):
    return chat(prompt, n=2)


def brittle(prompt):
    return str(int(chat(prompt)))


def ownerless(prompt):
    """Works in a thread that has lost its trial."""
    replies = []

    def work():
        try:
            replies.append(chat(prompt))
        except Exception as error:
            replies.append(repr(error))

    def start():
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()

    Context().run(start)
    return replies[0]


def own_judge(trace, reply):
    history = [{"role": "system", "content": "You grade."}, {"role": "user", "content": reply}]
    _openai().chat.completions.create(model="gpt-4o-mini", messages=history)


def command(stream):
    """With no SDK, to start quickly. It acts on a tool's name as soon as any of its bytes arrive."""
    import os
    import re
    from urllib.request import Request, urlopen

    history = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": sys.stdin.read()}]
    tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in TOOLS]
    headers = {"content-type": "application/json", "authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    while True:
        body = json.dumps({"model": "gpt-4o-mini", "messages": history, "tools": tools, "stream": stream}).encode()
        text = urlopen(Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, headers)).read().decode()
        if not (name := re.search(r'"name": ?"(\w+)"', text)):
            return "".join(re.findall(r'"content": ?"([^"]*)"', text))
        call_id = re.search(r'"id": ?"(call[^"]*)"', text)[1]
        asked = {"id": call_id, "type": "function", "function": {"name": name[1], "arguments": "{}"}}
        history += [
            {"role": "assistant", "tool_calls": [asked]},
            {"role": "tool", "tool_call_id": call_id, "content": _run(name[1])},
        ]


if __name__ == "__main__":
    print(command(stream="--stream" in sys.argv))
