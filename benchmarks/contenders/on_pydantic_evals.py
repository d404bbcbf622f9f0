"""The same agent in Pydantic AI, under pydantic-evals. Its tool checks read spans, which stay in memory."""

import sys

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import set_tracer_provider
from pydantic_ai import Agent, RunContext
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, ToolCorrectness
from workload import MAX_TOKENS, MODEL, RESEARCH, RESEARCHER_SYSTEM, SYSTEM, calculator, read_questions, search

set_tracer_provider(TracerProvider())
Agent.instrument_all()

model = AnthropicModel(MODEL, settings={"max_tokens": MAX_TOKENS})
researcher = Agent(model, name="researcher", instructions=RESEARCHER_SYSTEM, tools=[search])
assistant = Agent(model, name="assistant", instructions=SYSTEM, tools=[calculator])


@assistant.tool(description=RESEARCH)
async def research(context: RunContext, question: str) -> str:
    return (await researcher.run(question, usage=context.usage)).output


async def answer(prompt: str) -> str:
    return (await assistant.run(prompt)).output


def as_case(question):
    tools = ToolCorrectness([question.tool], allow_extra=True) if question.tool else ToolCorrectness([])
    return Case(name=question.name, inputs=question.prompt, evaluators=(tools, Contains(question.answer)))


dataset = Dataset(name="benchmark", cases=[as_case(question) for question in read_questions()])
report = dataset.evaluate_sync(answer, max_concurrency=int(sys.argv[1]), progress=False)
print(sum([check.value for check in case.assertions.values()] == [True, True] for case in report.cases), "passed")
