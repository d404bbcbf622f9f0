"""Small agents and clients for tests that need someone to make the calls."""

import os
from decimal import Decimal
from functools import cache

import httpx2

from taximeter import Agent, Case, expect_no_tool_calls, expect_reply_contains, expect_tool_call, knowledge

HAIKU = "claude-haiku-4-5"
CALL_A = Decimal("0.000547")
"""312 tokens in and 47 out, which is what the fake provider bills by default."""


@cache
def _client():
    return httpx2.Client(
        verify=False, limits=httpx2.Limits(max_keepalive_connections=0)
    )  # plain HTTP needs no CA store


def post(body, path="/v1/messages"):
    url, key = os.environ["ANTHROPIC_BASE_URL"] + path, os.environ["ANTHROPIC_API_KEY"]
    return _client().post(url, json={"model": HAIKU, "max_tokens": 99, **body}, headers={"x-api-key": key})


def ask(prompt, **body):
    """One call with no SDK, and so no retry."""
    response = post({"messages": [{"role": "user", "content": prompt}], **body}).raise_for_status()
    return "".join(block.get("text", "") for block in response.json()["content"])


def one_call(prompt):
    return ask(prompt)


def two_calls(prompt):
    return ask(f"then {ask(prompt)}")


def calculator(expression: str) -> str:
    """Multiply two numbers."""
    left, right = expression.split("*")
    return str(int(left) * int(right))


def assistant(model=f"anthropic:{HAIKU}", **options):
    researcher = Agent(name="researcher", system="Search.", tools=[knowledge(["Nimbus Labs was founded by Okonkwo."])])
    return Agent(model, system="Help.", tools=[calculator, researcher.as_tool("research", "Ask.")], **options)


ASSISTANT_CASES = [
    Case("sum", "What is 6 * 7?", [expect_tool_call("calculator"), expect_reply_contains("42")]),
    Case("research", "Who founded Nimbus Labs?", [expect_tool_call("research"), expect_reply_contains("Okonkwo")]),
    Case("greeting", "Hello!", [expect_no_tool_calls()]),
]


def greetings(count, **options):
    return [Case(f"case {n}", f"hello {n}", [expect_no_tool_calls()], **options) for n in range(1, count + 1)]
