"""A trial as lines of text: its turns, calls, tools, replies and complaints."""

import json
from collections.abc import Sequence

from taximeter.records import Call, ToolCall, Trial, TurnLog
from taximeter.records.call import is_retrieval, is_unread
from taximeter.report.lines import trace_line
from taximeter.report.text import clip, labelled, one_line
from taximeter.report.verdicts import remarks
from taximeter.wording import counted

_CHARACTERS, _LINES = 500, 8
_FIRST_CALLS, _LAST_CALLS = 8, 12
_TRACEBACK_LINES = 20


class TranscriptPrinter:
    """Writes trials out, and remembers whether it left anything out."""

    def __init__(self, *, whole_text: bool = False, every_call: bool = False) -> None:
        self._whole_text = whole_text
        self._every_call = every_call or whole_text
        self.clipped = False

    def lines(self, trial: Trial, indent: str = "") -> list[str]:
        return [
            *self.conversation(trial, indent),
            *(line for remark in remarks(trial) for line in self._text("note:", remark, indent)),
            *self.complaints(trial, indent),
            *self._traceback(trial, indent),
        ]

    def conversation(self, trial: Trial, indent: str = "") -> list[str]:
        calls = list(trial.trace)
        if not trial.turns:
            return self._calls(calls, None, indent)
        by_turn: dict[int, list[Call]] = {}
        for call in calls:
            by_turn.setdefault(min(max(call.turn, 1), len(trial.turns)), []).append(call)
        lines = []
        for number, turn in enumerate(trial.turns, 1):
            lines += self._text("user:" if len(trial.turns) == 1 else f"user (turn {number}):", turn.prompt, indent)
            before, after = _around_the_reply(by_turn.get(number, []))
            lines += self._calls(before, turn, indent)
            missing = "(unknown)" if any("reply" in call.gaps for call in before[-1:]) else "(none)"
            lines += self._text("reply:", missing if turn.reply is None else turn.reply or "(empty)", indent)
            lines += self._calls(after, turn, indent)
        return lines

    def complaints(self, trial: Trial, indent: str = "") -> list[str]:
        return [line for complaint in trial.complaints for line in self._text("-", complaint, indent, room=4)]

    def _calls(self, calls: Sequence[Call], turn: TurnLog | None, indent: str) -> list[str]:
        hidden = len(calls) - _FIRST_CALLS - _LAST_CALLS
        if self._every_call or hidden < 2:
            return [line for call in calls for line in self._call(call, turn, indent)]
        self.clipped = True
        return [
            *self._calls(calls[:_FIRST_CALLS], turn, indent),
            f"{indent}... {counted(hidden, 'more call')}",
            *self._calls(calls[-_LAST_CALLS:], turn, indent),
        ]

    def _call(self, call: Call, turn: TurnLog | None, indent: str) -> list[str]:
        if is_retrieval(call):
            return [indent + trace_line(call)]
        lines = []
        # A traced program has no turns, so its prompts are read from what it sent.
        if turn is None and not call.rejected and call.messages and call.messages[-1].role == "user":
            lines += self._text("user:", call.messages[-1].text, indent)
        lines.append(indent + trace_line(call))
        if is_unread(call) and call.api and call.error:
            lines += self._text("not read:", call.error, f"{indent}  ", room=2)
        for tool_call in call.provider_tool_calls:
            lines += self._tool(tool_call, call, f"{indent}  ")
        said = call.text.strip()
        if said and (turn is None or said != (turn.reply or "").strip()):
            lines += self._text("said:", said, f"{indent}  ")
        for tool_call in call.tool_calls:
            lines += self._tool(tool_call, call, f"{indent}  ")
        return lines

    def _tool(self, tool_call: ToolCall, call: Call, indent: str) -> list[str]:
        name, arguments = one_line(tool_call.name, 64), tool_call.arguments
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False, default=str)
        missing = "(unknown)" if tool_call.by_provider or "results" in call.gaps else "(never sent to the model)"
        result = missing if tool_call.result is None else tool_call.result or "(empty)"
        lines = self._text(
            f"call {name}{' (run by the provider)' if tool_call.by_provider else ''}:", arguments, indent
        )
        label = "error" if tool_call.is_error else "result"
        if tool_call.original_result is None:
            return [*lines, *self._text(f"{label}:", result, indent)]
        return [
            *lines,
            *self._text(f"{label} (changed by tool_results):", result, indent),
            *self._text("really returned:", tool_call.original_result or "(empty)", indent),
        ]

    def _traceback(self, trial: Trial, indent: str) -> list[str]:
        if not trial.traceback:
            return []
        lines = trial.traceback.rstrip().split("\n")
        if not self._whole_text and len(lines) > _TRACEBACK_LINES:
            self.clipped = True
            lines = [f"... {counted(len(lines) - _TRACEBACK_LINES, 'earlier line')}", *lines[-_TRACEBACK_LINES:]]
        return labelled("traceback:", "\n".join(["", *map(self._shortened, lines)]), indent)

    def _text(self, label: str, text: str, indent: str, room: int = 1) -> list[str]:
        return labelled(label, self._shortened(text, room), indent)

    def _shortened(self, text: str, room: int = 1) -> str:
        shown = text if self._whole_text else clip(text, _CHARACTERS * room, _LINES * room)
        self.clipped |= shown != text
        return shown


def _around_the_reply(calls: list[Call]) -> tuple[list[Call], list[Call]]:
    """A turn's calls before and after its reply, which the simulated user answers."""
    last = max((index for index, call in enumerate(calls) if call.role == "agent"), default=len(calls))
    cut = next((index for index in range(last, len(calls)) if calls[index].role == "user"), len(calls))
    return calls[:cut], calls[cut:]


def describe_trial(trial: Trial) -> str:
    """What happened in a trial and what was wrong with it, as plain text."""
    return "\n".join(TranscriptPrinter().lines(trial))
