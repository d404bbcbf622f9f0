"""The agent that the files beside it were recorded from, on the model `local`."""

from taximeter import Agent, ToolCall


def stock(item: str) -> str:
    """Say how many of an item are in stock."""
    return "17 in stock"


agent = Agent(
    "local",
    system="You answer questions about a shop's stock, briefly. Use the stock tool.",
    tools=[stock],
    examples=[("How many pens are left?", [ToolCall("stock", {"item": "pens"}, result="4 in stock")], "4 pens.")],
    max_tokens=60,
    max_steps=3,
)
