"""The OpenAI Agents SDK on Responses, streamed. The subagent is an agent used as a tool."""

from agents import Agent, Runner, function_tool

MODEL = "gpt-5.4-mini"
FACTS = ["Nimbus Labs was founded by Dara Okonkwo.", "Nimbus Labs makes weather balloons."]


@function_tool
def search(query: str) -> str:
    """Search the company's documents."""
    return "\n".join(fact for fact in FACTS if any(word in fact.lower() for word in query.lower().split()))


researcher = Agent("Researcher", model=MODEL, instructions="Answer from the documents that you find.", tools=[search])
assistant = Agent(
    "Assistant",
    model=MODEL,
    instructions="Pass questions about the company to the researcher.",
    tools=[researcher.as_tool("research", "Ask the researcher about Nimbus Labs.")],
)


async def answer(prompt: str, history: list[dict]) -> str:
    result = Runner.run_streamed(assistant, [*history, {"role": "user", "content": prompt}])
    async for _event in result.stream_events():
        pass
    return result.final_output
