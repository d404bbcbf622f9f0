"""Keeps "this tool was not called" from holding only because its name is misspelt."""

import re
from collections.abc import Collection, Sequence
from os.path import commonprefix

from taximeter.errors import NoVerdictError
from taximeter.evals.checks.base import calls_of
from taximeter.models.fixes import valid_names
from taximeter.records import Call, Trace

_SHORTEST_WITH_A_SLIP = 4


def renamed(names: Collection[str], trace: Trace) -> dict[str, str]:
    """The built-in agent offers `orders.find` as `orders_find`. This maps such traced names back to those given."""
    aliases = {traced: name for name in names if (traced := valid_names([name]).get(name, name)) not in names}
    known = _tools_of(calls_of(trace, None)) if aliases else {}
    return {traced: name for traced, name in aliases.items() if traced in known and name not in known}


def refuse_misspelt(names: Collection[str], trace: Trace, agent: str | None) -> None:
    """No verdict if no agent had a tool of one of these names, but `agent` had one that is a slip away from it."""
    known = {*_tools_of(calls_of(trace, None)), *renamed(names, trace).values()}
    for name in names:
        if name in known:
            continue
        for tool in _tools_of(calls_of(trace, agent)):
            # A check that names both knows them apart.
            if tool not in names and _is_slip(name, tool):
                raise NoVerdictError(f"no tool named {name!r} was offered; did you mean {tool!r}?")


def _tools_of(calls: Sequence[Call]) -> dict[str, None]:
    """A saved transcript may lack the list of tools, so those that were called count too."""
    return {tool.name: None for call in calls for tool in call.offered_tools} | {
        tool_call.name: None for tool_call in Trace(calls).tool_calls
    }


def _is_slip(name: str, tool: str) -> bool:
    """Far stricter than a likeness ratio, to which get_user and set_user are nearly the same."""
    words = _words(name)
    typed, real = "".join(words), "".join(_words(tool))
    if typed == real:
        return True
    if max(len(typed), len(real)) < _SHORTEST_WITH_A_SLIP or re.findall(r"\d+", typed) != re.findall(r"\d+", real):
        return False
    at = len(commonprefix([typed, real]))  # noqa: RUF071 (of texts, not of paths)
    typed, real = typed[at:], real[at:]
    if typed[1:] == real or typed == real[1:] or typed[1::-1] + typed[2:] == real:
        return True
    # Another first letter makes another word.
    return typed[1:] == real[1:] and at not in {len("".join(words[:n])) for n in range(len(words))}


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
