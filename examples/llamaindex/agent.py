"""LlamaIndex on OpenAI Chat Completions, streamed. The subagent searches a vector index, so it pays for embeddings."""

from llama_index.core import Document, VectorStoreIndex
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.embeddings.openai import OpenAIEmbedding
from llama_index.llms.openai import OpenAI

FACTS = ["Nimbus Labs was founded by Dara Okonkwo.", "Nimbus Labs makes weather balloons."]

llm = OpenAI(model="gpt-5.4-mini")
embeddings = OpenAIEmbedding(model="text-embedding-3-small")
index = VectorStoreIndex.from_documents([Document(text="\n".join(FACTS))], embed_model=embeddings)


async def search(query: str) -> str:
    """Search the company's documents."""
    return "\n".join(found.text for found in await index.as_retriever().aretrieve(query))


researcher = FunctionAgent(llm=llm, tools=[search], system_prompt="Answer from the documents that you find.")


async def research(question: str) -> str:
    """Ask the researcher about Nimbus Labs."""
    return str(await researcher.run(question))


instructions = "Pass questions about the company to the researcher."
assistant = FunctionAgent(llm=llm, tools=[research], system_prompt=instructions)


async def answer(prompt: str) -> str:
    return str(await assistant.run(prompt))
