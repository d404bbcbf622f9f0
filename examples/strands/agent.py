"""Strands on Bedrock's Converse, streamed through boto3. The subagent is a second agent, run from a tool."""

from strands import Agent, tool
from strands.models import BedrockModel

FACTS = ["Nimbus Labs was founded by Dara Okonkwo.", "Nimbus Labs makes weather balloons."]
model = BedrockModel(model_id="global.anthropic.claude-haiku-4-5-20251001-v1:0")


@tool
def search(query: str) -> str:
    """Search the company's documents."""
    return "\n".join(fact for fact in FACTS if any(word in fact.lower() for word in query.lower().split()))


@tool
def research(question: str) -> str:
    """Ask the researcher about Nimbus Labs."""
    instructions = "Answer from the documents that you find."
    return str(Agent(model, tools=[search], system_prompt=instructions, callback_handler=None)(question))


def answer(prompt: str) -> str:
    instructions = "Pass questions about the company to the researcher."
    return str(Agent(model, tools=[research], system_prompt=instructions, callback_handler=None)(prompt))
