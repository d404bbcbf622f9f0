"""AutoGen on OpenAI Chat Completions, streamed. The subagent is an `AgentTool`."""

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.tools import AgentTool
from autogen_ext.models.openai import OpenAIChatCompletionClient

# AutoGen must be told about a model that is newer than its own list.
MODEL_INFO = {
    "family": "gpt-5",
    "function_calling": True,
    "json_output": True,
    "structured_output": True,
    "vision": True,
}
FACTS = ["Nimbus Labs was founded by Dara Okonkwo.", "Nimbus Labs makes weather balloons."]


def search(query: str) -> str:
    """Search the company's documents."""
    return "\n".join(fact for fact in FACTS if any(word in fact.lower() for word in query.lower().split()))


class Assistant:
    """AutoGen's agents keep their history, so each trial gets a new instance."""

    def __init__(self) -> None:
        model = OpenAIChatCompletionClient(model="gpt-5.4-mini", model_info=MODEL_INFO, parallel_tool_calls=False)
        researcher = AssistantAgent(
            "research",
            model,
            description="Ask the researcher about Nimbus Labs.",
            system_message="Answer from the documents that you find.",
            tools=[search],
            max_tool_iterations=5,
        )
        self.assistant = AssistantAgent(
            "assistant",
            model,
            system_message="Pass questions about the company to the researcher.",
            tools=[AgentTool(researcher, return_value_as_last_message=True)],
            max_tool_iterations=5,
            model_client_stream=True,
        )

    async def __call__(self, prompt: str) -> str:
        result = await self.assistant.run(task=prompt)
        return result.messages[-1].to_text()
