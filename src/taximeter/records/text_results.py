"""Reads tool results that go back to the model as plain text, with no id to pair them by."""

import re
from typing import NamedTuple

from taximeter.records.call import Call
from taximeter.records.messages import Message, ToolCall
from taximeter.records.written_tools import acts_in_code, declared_functions, is_written

_OBSERVATION = re.compile(r"^Observation:\s*", re.MULTILINE)
_ERROR = re.compile(r"^(?:Call id: .*\n)?Error:\n", re.MULTILINE)
_CODE_OUTPUT = re.compile(r"\AExecution logs:\n?|Last output from code snippet:\n(?:None\Z)?")
_RAN_SOMETHING = re.compile(
    r"""\W*(observation|execution (logs|results?|output)|code output|exit ?code|returncode|tool_(response|result))\b""",
    re.IGNORECASE,
)
_QUOTE_MARK = re.compile(r"<<<(?:BEGIN|END)_QUOTED_AGENT_CONTENT>>>")
_RELAYED = "tool returned result:"
_LONG_ID = 8


class FollowUp(NamedTuple):
    """What a request adds, as text, to the conversation of an earlier call."""

    echo: str
    """The model's own turn, as the agent wrote it down."""
    told: str

    def results(self, asker: Call) -> list[Message] | None:
        """A result for each of the call's tools, in their order, or None if the text cannot be shared out."""
        asked = asker.tool_calls
        if error := _ERROR.search(self.told):
            text = self.told[error.end() :].partition("\nNow let's retry")[0]
            # Code can fail at a line that calls no tool.
            is_its_own = len(asked) == 1 and (not is_written(asked[0]) or asked[0].name in text)
            return [Message("tool", text, is_error=True)] if is_its_own else None
        said = self.told if _OBSERVATION.search(self.told) else self.echo.removeprefix(asker.text.strip())
        if not (observation := _OBSERVATION.search(said)):
            return None
        text = said[observation.end() :].strip().removesuffix("\nThought:").strip()
        if acts_in_code(asker):
            printed = _CODE_OUTPUT.sub("", text).strip()
            return [Message("tool", printed)] if printed and len(asked) == 1 and "tools" not in asker.gaps else None
        return [Message("tool", text)] if len(asked) == 1 else self._line_each(asked, text.split("\n"))

    def shows_a_run(self, earlier: Call) -> bool:
        """Whether the agent ran what the model wrote, though its prompt did not say that it would."""
        called = (f"{name}(" in earlier.text for name in declared_functions(earlier.system))
        return not acts_in_code(earlier) and (bool(_RAN_SOMETHING.match(self.told)) or any(called))

    def _line_each(self, asked: tuple[ToolCall, ...], lines: list[str]) -> list[Message] | None:
        """Parallel results are joined by line breaks, in the order in which the echo lists the calls."""
        places = [self.echo.find(repr(each.id)) for each in asked]
        if len(lines) != len(asked) or -1 in places or len(set(places)) < len(places):
            return None
        return [Message("tool", lines[sorted(places).index(place)]) for place in places]


def may_hold_results(call: Call) -> bool:
    """A quick test that spares most new histories a comparison with every open call."""
    marked = (mark in message.text for message in call.messages[-2:] for mark in ("Observation:", "Error:\n", _RELAYED))
    return any(message.role == "assistant" for message in reversed(call.messages)) or any(marked)


def follow_up(earlier: Call, call: Call) -> FollowUp | None:
    """None unless the request is the earlier one with text added to it."""
    before, now = earlier.messages, call.messages
    if not before or len(now) < len(before) or not _same_setting(earlier, call):
        return None
    last, again = before[-1], now[len(before) - 1]
    if again == last:
        return _added(now[len(before) :]) if now[0] == before[0] else None
    # Some agents keep the whole conversation in one message, or merge a result into the message before it.
    if len(now) == len(before) and again.text.startswith(last.text):
        return _added((Message("user", again.text[len(last.text) :]),))
    return None


def follow_up_after_trimming(earlier: Call, call: Call) -> FollowUp | None:
    """For an agent that edits its history: the request's last assistant message repeats the earlier response."""
    if len(call.messages) < 2 or not _same_setting(earlier, call) or (said := call.messages[-2]).role != "assistant":
        return None
    by_id = any(len(asked.id) >= _LONG_ID and asked.id in said.text for asked in earlier.tool_calls)
    by_text = earlier.text.strip() and said.text.startswith(earlier.text.strip())
    return _added(call.messages[-2:]) if (by_id or by_text) and call.messages != earlier.messages else None


def relayed_result(asked: ToolCall, call: Call) -> Message | None:
    """After a handoff, Google's ADK retells the first agent's tool calls to the next as a user's text."""
    for message in reversed(call.messages[-2:]):
        _, found, result = message.text.rpartition(f"`{asked.name}` {_RELAYED}")
        if found and message.role == "user":
            return Message("tool", _QUOTE_MARK.sub("", result.partition("\nFor context:")[0]).strip())
    return None


def _same_setting(earlier: Call, call: Call) -> bool:
    return earlier.turn == call.turn and earlier.system == call.system


def _added(messages: tuple[Message, ...]) -> FollowUp | None:
    if any(message.tool_calls or message.role == "tool" for message in messages):
        return None
    echoes = [message.text for message in messages if message.role == "assistant"]
    told = "\n".join(message.text for message in messages if message.role != "assistant")
    is_answer = echoes or _OBSERVATION.search(told) or _ERROR.search(told)
    return FollowUp("\n".join(echoes), told) if is_answer else None
