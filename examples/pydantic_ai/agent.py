"""Pydantic AI on OpenAI Responses. The subagent is a second agent, run from a tool."""

from pydantic_ai import Agent

MODEL = "openai-responses:gpt-5.4-mini"
FACTS = ["Nimbus Labs was founded by Dara Okonkwo.", "Nimbus Labs makes weather balloons."]

assistant = Agent(MODEL, instructions="Pass questions about the company to the researcher.")
researcher = Agent(MODEL, instructions="Answer from the documents that you find.")


@researcher.tool_plain
def search(query: str) -> str:
    """Search the company's documents."""
    return "\n".join(fact for fact in FACTS if any(word in fact.lower() for word in query.lower().split()))


@assistant.tool_plain
async def research(question: str) -> str:
    """Ask the researcher about Nimbus Labs."""
    return (await researcher.run(question)).output


async def answer(prompt: str) -> str:
    return (await assistant.run(prompt)).output
