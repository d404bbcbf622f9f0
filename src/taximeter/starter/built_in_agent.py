"""A small support agent to start from. Change it, or point suite.yaml at an agent of your own."""

from taximeter import Agent, ToolCall

ORDERS = {
    "A-100": "shipped, arrives on Friday",
    "A-200": "delivered, but reported as damaged",
    "A-300": "cancelled",
}


def order_status(order_id: str) -> str:
    """Look up the status of an order.

    Args:
        order_id: The order's number, such as A-100.
    """
    return ORDERS.get(order_id, "no such order")


def refund(order_id: str) -> str:
    """Refund an order.

    Args:
        order_id: The order's number, such as A-100.
    """
    return f"refunded {order_id}" if order_id in ORDERS else "no such order"


# The model sees each tool's name, signature and docstring.
agent = Agent(
    model="anthropic:claude-haiku-4-5",
    system=(
        "You are the support assistant of a web shop. Use order_status for every question about an order. "
        "Use refund only when the customer asks for a refund and gives the order's number. "
        "If the number is missing, ask for it. Keep your answers short."
    ),
    tools=[order_status, refund],
    # Optional. A small local model learns from them when to call a tool, and when to stop.
    examples=[
        ("Where is order B-7?", [ToolCall("order_status", {"order_id": "B-7"}, result="packed")], "B-7 is packed."),
        ("Refund it, please.", [ToolCall("refund", {"order_id": "B-7"}, result="refunded B-7")], "B-7 is refunded."),
        ("I have another order to return.", "Of course. What is that order's number?"),
        ("Never mind, thanks.", "You're welcome!"),
    ],
    max_steps=4,
    max_tokens=300,
)
