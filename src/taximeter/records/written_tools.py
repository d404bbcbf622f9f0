"""Finds the tool calls that a model writes in its text, as code or in the ReAct format, when it is asked to."""

import ast
import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from taximeter.records.call import Call, Gap
from taximeter.records.messages import ToolCall

_WRITTEN_ID = "text#"
_FINAL_ANSWER = "final_answer"
_DECLARATION = re.compile(r"^[ \t]*(?:async )?def (\w+)\((.*)", re.MULTILINE)
_PARAMETER = re.compile(r"(?:^|,)\s*(\w+)\s*(?=[:=,)])")
_BRACKETS = re.compile(r"\[[^\[\]]*\]")
# A stop sequence cuts the closing mark off.
_CODE_TAG = re.compile(r"<code>(.*?)(?:</code>|\Z)", re.DOTALL)
_CODE_FENCE = re.compile(r"```(?:python|py)?[ \t]*\n(.*?)(?:```|\Z)", re.DOTALL)
_ACTION = re.compile(r"^Action: *(\S.*)\n+Action Input:", re.MULTILINE)
# These formats are recognised but not read: DSPy's fields, and the tags of models that have no tool API.
_OTHER_FORMAT = re.compile("next_tool_name|## tool_calls ##|<tool_calls?>|<function_calls>")
_INDIRECT = ("eval", "exec", "globals", "locals", "vars")
_MAY_NOT_RUN_ONCE = (ast.IfExp, ast.BoolOp, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SIMPLE_STATEMENTS = (ast.Expr, ast.Assign, ast.AnnAssign, ast.AugAssign)


def with_written_tools(call: Call) -> Call:
    """The call with the tools that its text calls, and with a gap for what the text does not show."""
    if call.tool_calls or not call.text or call.role != "agent":
        return call
    if "Action Input:" in call.text and _prompt_has(call, "Action Input:"):
        found = list(_actions(call.text))
        is_whole = len(found) == 1
    elif acts_in_code(call):
        code = _Code(_code_in(call.text), declared_functions(call.system))
        found, is_whole = code.tool_calls, code.is_whole
    else:
        found, is_whole = [], not any(_prompt_has(call, mark) for mark in _OTHER_FORMAT.findall(call.text))
    if is_whole and not found:
        return call
    # The results stay unknown until a later request is seen to hold them.
    gaps: list[Gap] = [] if is_whole else ["tools"]
    gaps += ["results"] if found else []
    numbered = tuple(replace(asked, id=f"{_WRITTEN_ID}{number}") for number, asked in enumerate(found, start=1))
    return replace(call, tool_calls=numbered, gaps=tuple(dict.fromkeys((*call.gaps, *gaps))))


def is_written(tool_call: ToolCall) -> bool:
    return tool_call.id.startswith(_WRITTEN_ID)


def acts_in_code(call: Call) -> bool:
    """Its prompt declares functions, and shows that the code which the model writes is run and not just read."""
    if "def " not in call.system or call.offered_tools:
        return False
    declared = declared_functions(call.system)
    return _FINAL_ANSWER in declared or (bool(declared) and "Observation:" in call.system)


def ends_with_code(call: Call) -> bool:
    """Its code gives the final answer too, so no later request will tell when its tools have returned."""
    return f"{_FINAL_ANSWER}(" in call.text and acts_in_code(call)


@lru_cache(maxsize=16)
def declared_functions(system: str) -> dict[str, list[str]]:
    """The parameters of each Python function that a system prompt declares."""
    return {name: _PARAMETER.findall(_BRACKETS.sub("", rest)) for name, rest in _DECLARATION.findall(system)}


class _Code:
    """The tool calls in one block of code. It is not `is_whole` if what they were depends on running it."""

    def __init__(self, source: str, declared: dict[str, list[str]]) -> None:
        self.tool_calls: list[ToolCall] = []
        self.is_whole = True
        self._tools = {name: parameters for name, parameters in declared.items() if name != _FINAL_ANSWER}
        self._constants: dict[str, Any] = {}
        try:
            for statement in ast.parse(source).body:
                self._read(statement, runs_once=isinstance(statement, _SIMPLE_STATEMENTS))
                if self._is_last(statement):
                    break
                self._note_constant(statement)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            self.is_whole = not any(f"{name}(" in source for name in self._tools)

    def _read(self, node: ast.AST, *, runs_once: bool) -> None:
        match node:
            case ast.Call(func=ast.Name(id=name)) if runs_once and name in self._tools:
                for argument in (*node.args, *node.keywords):
                    self._read(argument, runs_once=True)
                self.tool_calls.append(ToolCall(name, self._arguments(node, self._tools[name])))
            case ast.Name(id=name) if name in self._tools or name in _INDIRECT:
                self.is_whole = False
            case ast.Name(id=name, ctx=ast.Store()):
                self._constants.pop(name, None)
            case _:
                children = list(ast.iter_child_nodes(node))
                for child in reversed(children) if isinstance(node, ast.Assign) else children:  # the value runs first
                    self._read(child, runs_once=runs_once and not isinstance(node, _MAY_NOT_RUN_ONCE))

    def _arguments(self, node: ast.Call, parameters: list[str]) -> dict[str, Any]:
        """Those that the code spells out. One that it computes is left out."""
        given = [*zip(parameters, node.args, strict=False), *((each.arg, each.value) for each in node.keywords)]
        known = {name: value for name, written in given if name for value in self._value(written)}
        if len(known) < len(node.args) + len(node.keywords):
            self.is_whole = False
        return known

    def _value(self, node: ast.expr) -> list[Any]:
        """The value as JSON data in a list, which is empty if it is not known."""
        if isinstance(node, ast.Name):
            return [self._constants[node.id]] if node.id in self._constants else []
        try:
            return [json.loads(json.dumps(ast.literal_eval(node), allow_nan=False))]
        except (ValueError, TypeError):
            return []

    def _note_constant(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant() as constant):
                self._constants.update((name, value) for value in self._value(constant))

    @staticmethod
    def _is_last(statement: ast.stmt) -> bool:
        match statement:
            case ast.Expr(value=ast.Call(func=ast.Name(id=name))):
                return name == _FINAL_ANSWER
        return False


def _code_in(text: str) -> str:
    """With no marks around it, the whole text is run. With structured output, the code is a field."""
    if isinstance(fields := _json_at(text), dict) and isinstance(fields.get("code"), str):
        text = fields["code"]
    blocks = _CODE_TAG.findall(text) or _CODE_FENCE.findall(text) or [text]
    return "\n".join(textwrap.dedent(block).strip() for block in blocks)


def _actions(text: str) -> Iterator[ToolCall]:
    """What follows an observation that the model made up is never run."""
    asked = text.partition("\nObservation:")[0]
    if action := _ACTION.search(asked):
        written = asked[action.end() :].strip().strip("`").strip()
        arguments = _json_at(written)
        yield ToolCall(action[1].strip(), written if arguments is None else arguments)


def _json_at(text: str) -> Any:
    try:
        return json.JSONDecoder().raw_decode(text)[0] if text.startswith(("{", '"')) else None
    except (ValueError, RecursionError):
        return None


def _prompt_has(call: Call, mark: str) -> bool:
    """A prompt that teaches the format is the system prompt, or else a first message that lists tools."""
    first = call.messages[0].text if call.messages and not call.system else ""
    return mark in call.system or (mark in first and "tools" in first)
