"""Runs agent.py's prompt and tools on taximeter's own Agent, for a --model that its SDK cannot call."""

from collections.abc import Callable

from taximeter import Agent, ToolCall


def built_in_agent(model: str, system: str, run_tool: Callable[[str, str], str]) -> Agent:
    """A tool that you add to agent.py needs a function here too. The model sees its signature and docstring."""

    def order_status(order_id: str) -> str:
        """Look up the status of an order."""
        return run_tool("order_status", order_id)

    def refund(order_id: str) -> str:
        """Refund an order."""
        return run_tool("refund", order_id)

    # A small local model learns from these when to call a tool, and when to stop.
    looked_up = ToolCall("order_status", {"order_id": "B-7"}, result="packed")
    refunded = ToolCall("refund", {"order_id": "B-7"}, result="refunded B-7")
    return Agent(
        model,
        system=system,
        tools=[order_status, refund],
        examples=[
            ("Where is order B-7?", [looked_up], "B-7 is packed."),
            ("Refund it, please.", [refunded], "B-7 is refunded."),
            ("I have another order to return.", "Of course. What is that order's number?"),
            ("Never mind, thanks.", "You're welcome!"),
        ],
        max_steps=4,
        max_tokens=300,
    )
