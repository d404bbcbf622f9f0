"""What every contender shares: the model, the prompts, the tools and the cases."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

MODEL = "claude-haiku-4-5"
MAX_TOKENS = 500
SYSTEM = (
    "You are the assistant of Nimbus Labs. Use the calculator tool for all arithmetic. "
    "Use the research tool for every question about the company, its people or its products. "
    "Greetings and small talk need no tool: just reply. Keep your answers short."
)
RESEARCHER_SYSTEM = (
    "You answer questions about the company Nimbus Labs. Always search its documents first, once. "
    "Then answer in one sentence, using only what you found. If that does not hold the answer, say so."
)
RESEARCH = "Answer a question about Nimbus Labs from its documents."
DOCUMENTS = (
    "The headquarters of Nimbus Labs is in Lisbon.",
    "Nimbus Labs was founded in 2019 by Dara Okonkwo, a former meteorologist.",
    "Customers have 30 days to get a full refund.",
)


def calculator(expression: str) -> str:
    """Evaluate an arithmetic expression.

    Args:
        expression: Whole numbers joined by *.
    """
    return str(math.prod(int(factor) for factor in expression.split("*")))


def search(query: str) -> str:
    """Search the documents and return the best passage.

    Args:
        query: The words to look for.
    """
    words = set(query.lower().split())
    return max(DOCUMENTS, key=lambda document: len(words.intersection(document.lower().split())))


@dataclass(frozen=True)
class Question:
    name: str
    prompt: str
    tool: str | None
    """The tool that must be called; with None, no tool may be."""
    answer: str
    calls: int

    def is_answered(self, reply: str, tools: list[str]) -> bool:
        return self.answer in reply and (self.tool in tools if self.tool else not tools)


def questions(count: int) -> list[Question]:
    """The demo's three cases in turn. No two prompts are alike, so nothing is saved by caching or sharing them."""
    return [_question(number) for number in range(count)]


def long_questions(count: int, calls: int) -> list[Question]:
    """The server answers each with one tool call after another."""
    prompts = (f"Read {calls - 1} pages about order {number}." for number in range(count))
    return [Question(prompt, prompt, "archive_0", f"read {calls - 1} pages", calls) for prompt in prompts]


def _question(number: int) -> Question:
    name = f"case {number}"
    if number % 3 == 0:
        return Question(name, f"What is {number + 6} * 7?", "calculator", str((number + 6) * 7), calls=2)
    if number % 3 == 1:
        return Question(name, f"Question {number}: who founded Nimbus Labs?", "research", "Okonkwo", calls=4)
    return Question(name, f"Hello from visitor {number}! How are you today?", None, "Hello", calls=1)


def write_questions(folder: Path, asked: list[Question]) -> None:
    (folder / "questions.json").write_text(json.dumps([vars(question) for question in asked]))


def read_questions() -> list[Question]:
    return [Question(**row) for row in json.loads(Path("questions.json").read_text())]
