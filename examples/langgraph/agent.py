"""LangGraph on Anthropic Messages, streamed. The subagent is a second graph, called from a tool."""

from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic

FACTS = ["Nimbus Labs was founded by Dara Okonkwo.", "Nimbus Labs makes weather balloons."]


def search(query: str) -> str:
    """Search the company's documents."""
    return "\n".join(fact for fact in FACTS if any(word in fact.lower() for word in query.lower().split()))


model = ChatAnthropic(model="claude-haiku-4-5", max_tokens=1024, streaming=True)
researcher = create_agent(model, [search], system_prompt="Answer from the documents that you find.")


def research(question: str) -> str:
    """Ask the researcher about Nimbus Labs."""
    return researcher.invoke({"messages": [("user", question)]})["messages"][-1].text


assistant = create_agent(model, [research], system_prompt="Pass questions about the company to the researcher.")


def answer(prompt: str, history: list[dict]) -> str:
    return assistant.invoke({"messages": [*history, ("user", prompt)]})["messages"][-1].text
