"""DSPy on Anthropic Messages. The subagent is a second `ReAct` module, run from a tool."""

import dspy

FACTS = ["Nimbus Labs was founded by Dara Okonkwo.", "Nimbus Labs makes weather balloons."]

# With its cache on, DSPy answers a repeated prompt from disk, and every trial after the first would call no model.
dspy.configure(lm=dspy.LM("anthropic/claude-haiku-4-5", cache=False))


def search(query: str) -> str:
    """Search the company's documents."""
    return "\n".join(fact for fact in FACTS if any(word in fact.lower() for word in query.lower().split()))


researcher = dspy.ReAct(dspy.Signature("question -> answer", "Answer from the documents that you find."), [search])


def research(question: str) -> str:
    """Ask the researcher about Nimbus Labs."""
    return researcher(question=question).answer


instructions = "Pass questions about the company to the researcher."
assistant = dspy.ReAct(dspy.Signature("question -> answer", instructions), [research])


def answer(prompt: str) -> str:
    return assistant(question=prompt).answer
