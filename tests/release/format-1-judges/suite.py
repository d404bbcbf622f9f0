"""A judge on a turn with two models, and on a turn with none. The cassettes were recorded by the first release."""

from support.agents import ask

from taximeter import Case, expect_judge


def agent(prompt):
    if prompt == "ping":
        return "pong"
    ask(f"Route this: {prompt}", system="You are a router.")
    return ask(prompt, system="You help.")


cases = [
    Case("two models", "Hello!", [expect_judge("It is polite")]),
    Case("no model", "ping", [expect_judge("It is polite")], unmetered=True),
]
