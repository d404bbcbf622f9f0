"""CrewAI on Anthropic Messages. The subagent is a second agent, kicked off from a tool."""

from crewai import Agent, Crew, Task
from crewai.tools import tool

MODEL = "anthropic/claude-haiku-4-5"
FACTS = ["Nimbus Labs was founded by Dara Okonkwo.", "Nimbus Labs makes weather balloons."]


@tool
def search(query: str) -> str:
    """Search the company's documents."""
    return "\n".join(fact for fact in FACTS if any(word in fact.lower() for word in query.lower().split()))


@tool
def research(question: str) -> str:
    """Ask the researcher about Nimbus Labs."""
    researcher = Agent(
        role="Researcher",
        goal="Answer from the documents that you find.",
        backstory="You keep the company's archive.",
        llm=MODEL,
        tools=[search],
    )
    return researcher.kickoff(question).raw


def answer(prompt: str) -> str:
    assistant = Agent(
        role="Assistant",
        goal="Pass questions about the company to the researcher.",
        backstory="You work at the front desk.",
        llm=MODEL,
        tools=[research],
    )
    task = Task(description=prompt, expected_output="A short reply.", agent=assistant)
    return Crew(agents=[assistant], tasks=[task]).kickoff().raw
