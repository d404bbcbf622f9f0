"""The same agent in Inspect, with its log on."""

import sys

import workload
from inspect_ai import Task, eval
from inspect_ai.agent import as_tool, react
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageTool
from inspect_ai.scorer import CORRECT, INCORRECT, Score, accuracy, scorer
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import tool

QUESTIONS = {question.name: question for question in workload.read_questions()}


@tool
def calculator():
    async def execute(expression: str) -> str:
        """Evaluate an arithmetic expression.

        Args:
            expression: Whole numbers joined by *.
        """
        return workload.calculator(expression)

    return execute


@tool
def search():
    async def execute(query: str) -> str:
        """Search the documents and return the best passage.

        Args:
            query: The words to look for.
        """
        return workload.search(query)

    return execute


@scorer(metrics=[accuracy()])
def answered():
    async def score(state, target):
        used = [message.function for message in state.messages if isinstance(message, ChatMessageTool)]
        return Score(
            value=CORRECT if QUESTIONS[state.sample_id].is_answered(state.output.completion, used) else INCORRECT
        )

    return score


researcher = react(
    name="research", description=workload.RESEARCH, prompt=workload.RESEARCHER_SYSTEM, tools=[search()], submit=False
)
task = Task(
    dataset=[Sample(question.prompt, id=question.name) for question in QUESTIONS.values()],
    solver=[system_message(workload.SYSTEM), use_tools(calculator(), as_tool(researcher)), generate()],
    scorer=answered(),
)
[log] = eval(
    task,
    model=f"anthropic/{workload.MODEL}",
    max_tokens=workload.MAX_TOKENS,
    max_connections=int(sys.argv[1]),
    display="none",
)
print(round(log.results.scores[0].metrics["accuracy"].value * log.results.completed_samples), "passed")
