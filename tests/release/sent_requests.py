"""What the built-in agent, the compactor, the judge and the simulated user send. Cassettes hold it word for word."""

import json
import os
import re
from typing import Literal
from unittest import mock

from support.provider import FakeProvider, Reply

from taximeter import Agent, Case, ToolCall, Turn, evaluate, expect_judge, expect_max_calls, knowledge

MODELS = ("anthropic:claude-haiku-4-5", "openai:gpt-4o-mini")
CLOUD_MODELS = ("gemini:gemini-2.5-flash", "bedrock:global.anthropic.claude-haiku-4-5-20251001-v1:0")
VERDICT = Reply('{"reason": "It is.", "verdict": "pass"}')


def stock(item: str, size: Literal["S", "L"] = "S", shops: list[int] | None = None) -> dict:
    """Say how many of an item are in stock.

    Args:
        item: What to count.
    """
    if item == "ghosts":
        raise ValueError("no such item")
    return {"item": item, "left": 17, "shop": "caf\u00e9"}


def plain_agent(provider, model):
    agent = Agent(model)
    agent.send("Hello")
    agent.send("Again", on_text=lambda text: None)


def agent_with_tools(provider, model):
    example = ("Any pens?", [ToolCall("stock", {"item": "pens"}, result="4")], "4 pens.")
    agent = Agent(model, system="Help.", tools=[stock], examples=[("Hi", "Hello."), example], settings={"top_p": 0.5})
    calls = [("stock", {"item": "mugs"}), ("stock", {"item": "ghosts"}), ("stock", {}), ("stok", {})]
    provider.script(Reply("Looking.", tools=calls), Reply("17 mugs."))
    agent.send("Any mugs?")


def judge_of_a_subagent(provider, model):
    search = knowledge({"hours.md": "The shop opens at nine.", "staff.md": "Ada runs the shop."})
    researcher = Agent(system="Search.", tools=[search]).as_tool("research", "Ask the researcher.")
    provider.script(
        Reply("Hello."),
        Reply("Asking.", tools=[("research", {"question": "When does it open?"})]),
        Reply(tools=[("search", {"query": "shop opens"}), ("search", {"query": "zebra"})]),
        Reply("At nine."),
        Reply("It opens at <b>nine</b>."),
        VERDICT,
    )
    case = Case("hours", turns=[Turn("Hi"), Turn("When do you open?")], checks=[expect_judge("It is polite", model)])
    assert evaluate(Agent(model, tools=[researcher]), [case], store="off").verdict == "pass"


def compactor(provider, model):
    agent = Agent(model, system="Help.", tools=[stock], compact_at=1000)
    provider.script(
        Reply("Looking.", tools=[("stock", {"item": "mugs"})]),
        Reply("17 mugs.", input_tokens=2000),
        Reply("There are 17 mugs."),
        Reply("No hats."),
    )
    agent.send("Any mugs?")
    agent.send("Any hats?")


def default_models(provider, model):
    provider.script(Reply("Hello."), VERDICT)
    assert evaluate(Agent(model), [Case("greets", "Hi", [expect_judge("It is polite")])], store="off").verdict == "pass"


def judge_with_context(provider, model):
    provider.script(Reply("Hello."), VERDICT)
    examples = [{"prompt": "Hi", "reply": "Go away.", "verdict": "fail", "reason": "It is rude."}]
    case = Case("greets", "Hi", [expect_judge("It is polite", model, context="Be kind.", examples=examples)])
    assert evaluate(Agent(model), [case], store="off").verdict == "pass"


def simulated_user(provider, model):
    provider.script("A mug, please.", "Done.", "[DONE]", "DONE: I have a mug.")
    user = {"goal": "Get a mug", "knows": {"colour": "red"}, "persona": "terse", "model": model}
    case = Case("buys", user=user, checks=[expect_max_calls(1)])
    assert evaluate(Agent(model), [case], store="off").verdict == "pass"


SCENARIOS = {
    f"{scenario.__name__} on {model}": (scenario, model)
    for scenarios, models in (
        ((plain_agent, agent_with_tools, judge_of_a_subagent, compactor), MODELS),
        ((judge_with_context, simulated_user), MODELS[:1]),
        ((plain_agent, agent_with_tools), CLOUD_MODELS),
    )
    for scenario in scenarios
    for model in models
} | {"default_models": (default_models, None)}


def requests_of(name):
    """The path and body of each request, with the provider's random ids numbered."""
    scenario, model = SCENARIOS[name]
    with FakeProvider() as provider, mock.patch.dict(os.environ, provider.environment):
        scenario(provider, model)
    text, ids = json.dumps([{"path": seen.path, "body": seen.body} for seen in provider.requests]), {}
    return json.loads(re.sub(r"(?<=_)[0-9a-f]{24}\b", lambda found: str(ids.setdefault(found[0], len(ids))), text))
