"""A tool call as the tree sees it: something that may get a result, and may start a subagent."""

import json
import re
from collections.abc import Iterable
from functools import cached_property
from operator import attrgetter
from typing import Any

from taximeter.records.call import Call, revised
from taximeter.records.written_tools import ends_with_code

# Frameworks return structured output through a tool call that nobody runs.
_OUTPUT_TOOL = re.compile(r"final_(result|answer)|json_tool_call|set_model_response")
_HANDOFF_TOOL = "transfer_to_agent"
_AGENT_TOOLS = ("Agent", "Task")
_WORD = re.compile(r"\w{3,}")
_IN_BACKGROUND = re.compile(r"\bin (the )?background\b", re.IGNORECASE)
_LAUNCHED = r"(launched|started|spawned|queued|dispatched|running)"
_WORK = r"((sub)?agent|task|job|worker)"
_LAUNCH_NOTICE = re.compile(
    rf"^\W*(status\W+)?{_LAUNCHED}\b|\b{_WORK}\b.{{0,40}}\b{_LAUNCHED}\b|\b{_WORK}[_ ]?id\b", re.IGNORECASE
)
_NOTICE_CHARS = 300
_FEWEST_TASK_WORDS = 2
_outline = attrgetter("name", "description")


class AskedTool:
    """One tool call of a finished model call. It lives until it can neither get a result nor start a subagent."""

    def __init__(self, call: Call, index: int) -> None:
        self.call, self.index, self.tool_call = call, index, call.tool_calls[index]
        self.claimed = False
        """A subagent's call has been placed under it."""
        self.run_by_us = False
        """The built-in agent runs it, and marks its subagent's calls itself."""
        self.result = ""
        self.asker = agent_of(call)
        self._is_output = _is_output(call, self.tool_call.name)
        self.ends_its_agent = ends_with_code(call)

    @property
    def may_start_agent(self) -> bool:
        return not (self.run_by_us or self._is_output)

    @property
    def is_handoff(self) -> bool:
        return self.tool_call.name == _HANDOFF_TOOL

    @property
    def agent_name(self) -> str:
        """The Claude Agent SDK starts every subagent with one tool, and names it in an argument."""
        kind = self._named.get("subagent_type") if self.tool_call.name in _AGENT_TOOLS else None
        return kind if kind and isinstance(kind, str) else self.tool_call.name

    @property
    def says_background(self) -> bool:
        flags = (value is True for name, value in self._named.items() if "background" in name)
        return any(flags) or bool(_IN_BACKGROUND.search(self.result[:_NOTICE_CHARS]))

    @property
    def launched(self) -> bool:
        """Its result only says that work has begun."""
        return self.says_background or bool(_LAUNCH_NOTICE.search(self.result[:_NOTICE_CHARS]))

    @cached_property
    def values(self) -> list[object]:
        arguments = self.tool_call.arguments
        return list(arguments.values()) if isinstance(arguments, dict) else [arguments]

    def claim(self) -> None:
        self.claimed = True

    def start(self) -> None:
        self.run_by_us = True

    def answer(self, result: str) -> None:
        self.result = result

    def forget_prompt(self) -> None:
        self.call = without_prompt(self.call)

    def share_in(self, task: set[str]) -> float:
        """How much of its arguments the task repeats."""
        return len(self._words & task) / len(self._words) if self._words else 0.0

    def gave(self, task: str) -> bool:
        """The task holds its longest argument word for word. One that holds its result too is a later step."""
        is_later = len(self.result) > len(self._task) / 2 and self.result in task and self.result not in self._task
        return bool(self._task) and self._task in task and not is_later

    def wrote(self, task: str) -> bool:
        """Most of the task is its argument, and the model did not just copy that from what it was sent."""
        is_most = self.gave(task) and 2 * len(self._task) > len(task)
        return is_most and not any(self._task in message.text for message in self.call.messages)

    @property
    def _named(self) -> dict[str, Any]:
        return self.tool_call.arguments if isinstance(self.tool_call.arguments, dict) else {}

    @cached_property
    def _task(self) -> str:
        longest = max((value.strip() for value in self.values if isinstance(value, str)), key=len, default="")
        return longest if len(longest.split(maxsplit=_FEWEST_TASK_WORDS)) >= _FEWEST_TASK_WORDS else ""

    @cached_property
    def _words(self) -> set[str]:
        return words(map(str, self.values))


def words(texts: Iterable[str]) -> set[str]:
    return set(_WORD.findall(" ".join(texts).lower()))


def without_prompt(call: Call) -> Call:
    return revised(call, system="", messages=(), offered_tools=())


def agent_of(call: Call) -> int:
    """Stands for the system prompt and the tools, which may be forgotten later."""
    return hash((call.system, *map(_outline, call.offered_tools)))


def _is_output(call: Call, name: str) -> bool:
    # DSPy's output tool has a name that a real tool could have, so its prompt decides.
    if _OUTPUT_TOOL.match(name) or (name == "submit" and "answer is ready, call `submit`" in call.system):
        return True
    match call.settings:
        case {"tool_choice": dict(choice)} | {"toolConfig": {"toolChoice": dict(choice)}}:
            return json.dumps(name) in json.dumps(choice)
        case {"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [only]}}}:
            return bool(only == name)
    return False
