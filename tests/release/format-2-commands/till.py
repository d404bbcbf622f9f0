"""The agent of the runs in `store/`."""

from taximeter import Agent, ScriptedModel, ToolCall


def stock() -> str:
    """Say how many mugs are in stock."""
    return "17 in stock"


agent = Agent(
    ScriptedModel([ToolCall("stock"), "17 mugs."], name="claude-haiku-4-5"), system="Be brief.", tools=[stock]
)
