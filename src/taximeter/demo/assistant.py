"""An assistant with a calculator, and a researcher that it hands company questions to.

A hosted model needs only the system prompts. The examples are for the small local model, which learns from
them when to call a tool. None of them holds a question of the suite, or an answer to one.
"""

from pathlib import Path

from taximeter import Agent, ToolCall, knowledge
from taximeter.demo.arithmetic import calculator

DOCUMENTS = Path(__file__).with_name("documents")

WHERE = "Where is the headquarters of Nimbus Labs?"
LISBON = "The headquarters of Nimbus Labs is in Lisbon."
HOW_LONG = "How long do customers have to get a refund?"
THIRTY_DAYS = "Customers have 30 days to get a full refund."


def searched(query: str, document: str) -> list[ToolCall]:
    text = (DOCUMENTS / document).read_text(encoding="utf-8").strip()
    return [ToolCall("search", {"query": query}, result=f"[{document}] {text}")]


researcher = Agent(
    name="subagent",
    system=(
        "You answer questions about the company Nimbus Labs. Always search its documents first, once. "
        "Then answer in one sentence, using only what you found. If that does not hold the answer, say so."
    ),
    # One hit, because a small model recites all that it is given.
    tools=[knowledge(DOCUMENTS, results=1)],
    examples=[
        (WHERE, searched("where headquarters", "offices.md"), LISBON),
        (
            "Who designed the logo of Nimbus Labs?",
            [ToolCall("search", {"query": "who designed logo"}, result="No document matches this query.")],
            "The documents do not say.",
        ),
        (HOW_LONG, searched("how long customers get refund", "refunds.md"), THIRTY_DAYS),
    ],
    max_tokens=300,
    max_steps=4,
)

agent = Agent(
    system=(
        "You are the assistant of Nimbus Labs. Use the calculator tool for all arithmetic. "
        "Use the research tool for every question about the company, its people or its products. "
        "Greetings and small talk need no tool: just reply. Keep your answers short."
    ),
    tools=[calculator, researcher.as_tool("research", "Answer a question about Nimbus Labs from its documents.")],
    examples=[
        ("Good morning!", "Good morning! What can I do for you?"),
        ("What is 18 + 25?", [ToolCall("calculator", {"expression": "18 + 25"}, result="43")], "18 + 25 is 43."),
        (WHERE, [ToolCall("research", {"question": WHERE}, result=LISBON)], LISBON),
        ("Are you having a nice week?", "I am, thank you for asking!"),
        ("Divide 960 by 12.", [ToolCall("calculator", {"expression": "960 / 12"}, result="80")], "960 / 12 is 80."),
        ("Thanks, that helps.", "You're welcome!"),
        (HOW_LONG, [ToolCall("research", {"question": HOW_LONG}, result=THIRTY_DAYS)], THIRTY_DAYS),
        ("Hey, what's new with you?", "Not much, I'm happy to be here. How can I help?"),
    ],
    max_tokens=500,
    max_steps=6,
)
