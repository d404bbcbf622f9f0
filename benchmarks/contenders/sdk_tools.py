"""The tools as the Messages API takes them."""

from workload import RESEARCH


def _tool(name, description, parameter, meaning):
    properties = {parameter: {"type": "string", "description": meaning}}
    schema = {"type": "object", "properties": properties, "required": [parameter]}
    return {"name": name, "description": description, "input_schema": schema}


ASSISTANT_TOOLS = [
    _tool("calculator", "Evaluate an arithmetic expression.", "expression", "Whole numbers joined by *."),
    _tool("research", RESEARCH, "question", "The question."),
]
RESEARCHER_TOOLS = [
    _tool("search", "Search the documents and return the best passage.", "query", "The words to look for.")
]
