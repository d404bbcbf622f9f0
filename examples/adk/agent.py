"""Google ADK on Gemini. The subagent is a second agent, offered as a tool."""

from google.adk.agents import Agent
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool

MODEL = "gemini-3.5-flash"
FACTS = ["Nimbus Labs was founded by Dara Okonkwo.", "Nimbus Labs makes weather balloons."]


def search(query: str) -> str:
    """Search the company's documents."""
    return "\n".join(fact for fact in FACTS if any(word in fact.lower() for word in query.lower().split()))


researcher = Agent(
    name="research",
    model=MODEL,
    description="Ask the researcher about Nimbus Labs.",
    instruction="Answer from the documents that you find.",
    tools=[search],
)
assistant = Agent(
    name="assistant",
    model=MODEL,
    instruction="Pass questions about the company to the researcher.",
    tools=[AgentTool(researcher)],
)


async def answer(prompt: str) -> str:
    events = await InMemoryRunner(assistant).run_debug(prompt, quiet=True)
    return "".join(part.text or "" for part in events[-1].content.parts)
