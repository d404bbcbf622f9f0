"""smolagents on OpenAI Chat Completions. Results go back as text, and the subagent is a managed agent."""

from smolagents import CodeAgent, LogLevel, OpenAIModel, ToolCallingAgent, tool

FACTS = ["Nimbus Labs was founded by Dara Okonkwo.", "Nimbus Labs makes weather balloons."]
model = OpenAIModel("gpt-5.4-mini")


@tool
def search(query: str) -> str:
    """Search the company's documents.

    Args:
        query: The words to look for.
    """
    return "\n".join(fact for fact in FACTS if any(word in fact.lower() for word in query.lower().split()))


def run(kind: type, prompt: str) -> str:
    description = "Ask the researcher about Nimbus Labs."
    researcher = kind([search], model, name="research", description=description, verbosity_level=LogLevel.OFF)
    return str(kind([], model, managed_agents=[researcher], verbosity_level=LogLevel.OFF).run(prompt))


def with_tool_calls(prompt: str) -> str:
    return run(ToolCallingAgent, prompt)


def with_code(prompt: str) -> str:
    return run(CodeAgent, prompt)
