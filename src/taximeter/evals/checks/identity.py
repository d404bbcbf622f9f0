"""Tells whether a case still asks and expects what it did when a baseline or a run was saved."""

import ast
import contextlib
import dataclasses
import hashlib
import inspect
import json
import linecache
import re
from decimal import Decimal
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType
from typing import Any
from weakref import WeakKeyDictionary

from taximeter.evals.cases import Case, scene_of
from taximeter.evals.checks import context, judge, limits, logic, matching, reply, reply_json, tools
from taximeter.evals.checks.base import AsyncCheck, SyncCheck
from taximeter.records import decimal_text

# Saved baselines hold digests of these labels and of the classes' field names. Rename a class, but never its label.
_LABELS: dict[type, str] = {
    context.Compaction: "Compaction",
    context.NotInContext: "NotInContext",
    judge.Judge: "Judge",
    limits.MaxCalls: "MaxCalls",
    limits.MaxCost: "MaxCost",
    limits.MaxSeconds: "MaxSeconds",
    limits.MaxTokens: "MaxTokens",
    limits.MinCacheShare: "MinCacheShare",
    logic.AnyOf: "AnyOf",
    logic.Not: "Not",
    matching.Unquoted: "Unquoted",
    matching.Wanted: "Wanted",
    reply.ReplyContains: "ReplyContains",
    reply.ReplyLacks: "ReplyLacks",
    reply.ReplyMatches: "ReplyMatches",
    reply.ReplyNumber: "ReplyNumber",
    reply_json.ReplyJson: "ReplyJson",
    tools.NoRepeatedCalls: "NoRepeatedCalls",
    tools.NoToolCalls: "NoToolCalls",
    tools.NoToolErrors: "NoToolErrors",
    tools.ToolCalled: "ToolCalled",
    tools.ToolCalls: "ToolCalls",
    tools.ToolOrder: "ToolOrder",
}
_Path = tuple[int, ...]
"""The ids of the objects that enclose a value, to stop at a cycle."""

# As first seen, so that a check which keeps notes in its closure does not change while it runs.
_functions: WeakKeyDictionary[FunctionType, str] = WeakKeyDictionary()


def fingerprint(case: Case) -> str:
    """Changes with the prompts, the checks and the scene only. The same on any machine and Python version."""
    turns = [[turn.prompt, _describe(turn.checks, ())] for turn in case.conversation]
    # A case without a scene keeps the fingerprint that it had before there were any.
    scene = [_describe(given, ())] if (given := scene_of(case)) else []
    return _digest([turns, _describe(case.checks, ()), *scene])


def _digest(description: object) -> str:
    return hashlib.sha256(json.dumps(description).encode()).hexdigest()[:12]


def _describe(value: Any, path: _Path) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Decimal):
        return decimal_text(value)
    if isinstance(value, re.Pattern):
        return {"pattern": str(value.pattern), "flags": int(value.flags)}
    if id(value) in path:
        return "cycle"
    path = (*path, id(value))
    if isinstance(value, list | tuple):
        return [_describe(item, path) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((_describe(item, path) for item in value), key=json.dumps)
    if isinstance(value, dict):
        return {"items": sorted((_describe(item, path) for item in value.items()), key=lambda i: json.dumps(i[0]))}
    if label := _LABELS.get(type(value)):
        # Unset fields are left out, so that a new option does not outdate every baseline.
        fields = ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {label: {name: _describe(item, path) for name, item in fields if item is not None}}
    if isinstance(value, SyncCheck | AsyncCheck):
        raise TypeError(f"the built-in check {type(value).__name__} needs a label in {__name__}._LABELS")
    return _describe_code(value, path)


def _describe_code(value: Any, path: _Path) -> Any:
    if isinstance(value, FunctionType):
        if value not in _functions:
            captured = [_content(cell) for cell in value.__closure__ or ()]
            bound = _describe([captured, value.__defaults__, value.__kwdefaults__], path)
            _functions[value] = _digest([_source(value.__code__, value.__globals__), bound])
        return _functions[value]
    if isinstance(value, partial):
        return _describe([value.func, value.args, value.keywords], path)
    if isinstance(value, MethodType):
        return _describe([value.__func__, _settings(value.__self__)], path)
    if callable(value) and isinstance(call := type(value).__call__, FunctionType):
        return _describe([call, _settings(value)], path)
    if wrapped := inspect.getattr_static(value, "__wrapped__", None):
        return _describe(wrapped, path)
    return {"object": None}


def _content(cell: Any) -> object:
    with contextlib.suppress(ValueError):
        return cell.cell_contents
    return None


def _settings(instance: object) -> dict[str, object]:
    """An object's public attributes. Private ones are taken for its working state."""
    return {name: item for name, item in getattr(instance, "__dict__", {}).items() if not name.startswith("_")}


def _source(code: CodeType, module_globals: dict[str, Any]) -> object:
    """The source and not the bytecode, which differs between Python versions."""
    text = "".join(linecache.getlines(code.co_filename, module_globals))
    found = _definitions(text).get((code.co_name, code.co_firstlineno))
    return found or [code.co_name, code.co_names, [c for c in code.co_consts if isinstance(c, str | int | float)]]


@lru_cache(maxsize=32)
def _definitions(text: str) -> dict[tuple[str, int], list[str]]:
    """The lines of each function in a file, by its name and first line, less indentation, blank lines and comments."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return {}
    lines = text.encode(errors="replace").split(b"\n")
    definitions: dict[tuple[str, int], list[str]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            key = (node.name, min(part.lineno for part in (node, *node.decorator_list)))
        elif isinstance(node, ast.Lambda):
            key = ("<lambda>", node.lineno)
        else:
            continue
        own = lines[node.lineno - 1 : node.end_lineno]
        own[-1] = own[-1][: node.end_col_offset]
        own[0] = own[0][node.col_offset :]
        stripped = (line.decode(errors="replace").strip() for line in own)
        definitions.setdefault(key, []).extend(line for line in stripped if line and not line.startswith("#"))
    return definitions
