"""Reads a JSONL file of transcripts as the calls and turns that a run would have traced."""

import hashlib
import json
import re
import reprlib
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from taximeter.errors import UsageError, did_you_mean
from taximeter.grade.entries import LogEntry, read_entries, refuse_deep
from taximeter.grade.pricing import price, with_usage
from taximeter.grade.transcript import PastFailure, Transcript
from taximeter.metering.calls import answered
from taximeter.records import Call, Complaint, Message, ToolCall, Trace, TurnLog
from taximeter.textfiles import decode_json, numbered_lines, read_text
from taximeter.wire.lenient_json import Json, as_text
from taximeter.wire.prices import Pricer
from taximeter.wire.requests import read_request
from taximeter.wire.shapes import ParsedResponse

_ONE_DOCUMENT = re.compile(r"\s*(?:\{\s*\n|\[(?!.*\n\[))", re.DOTALL)


def read_transcripts(path: Path, pricer: Pricer) -> list[Transcript]:
    """The whole file is read first, so that a bad line is found before any judge is paid."""
    transcripts, copies = [], Counter[str]()
    for origin, line in _lines(path):
        try:
            transcripts.append(_transcript(line, origin, pricer, copies))
        except UsageError as error:
            raise UsageError(f"{origin}: {error}") from None
    if not transcripts:
        raise UsageError(f"{path}:1: the file has no transcripts")
    return transcripts


def _lines(path: Path) -> Iterator[tuple[str, Any]]:
    """A file that is one JSON list, or one object over many lines, is read as well."""
    text = read_text(path)
    if _ONE_DOCUMENT.match(text):
        document = decode_json(text, str(path))
        items = document if isinstance(document, list) else [document]
        return ((f"{path}, item {number}", item) for number, item in enumerate(items, 1))
    return ((f"{path}:{number}", decode_json(line, str(path), number)) for number, line in numbered_lines(text))


def _transcript(line: Any, origin: str, pricer: Pricer, copies: Counter[str]) -> Transcript:
    if not isinstance(line, dict):
        raise UsageError(f"each line must be one JSON object that holds 'messages', got {reprlib.repr(line)}")
    if "messages" not in line:
        near = next((key for key in line if did_you_mean(key, ["messages"])), None)
        raise UsageError("this line has no 'messages'" + (f"; is {near!r} meant to be that?" if near else ""))
    refuse_deep(line)
    # The same line gives the same ids whenever it is graded, so `taximeter cost` counts its calls once.
    # Two lines that are alike were still paid for twice.
    digest = hashlib.sha256(json.dumps(line, sort_keys=True).encode()).hexdigest()
    copies[digest] += 1
    conversation = _LineReader(line, pricer, f"{digest} {copies[digest]}")
    turns = tuple(turn for turn in conversation.turns if turn.reply is not None)
    past_failure = (
        None if conversation.calls else PastFailure("error", (Complaint(f"{origin} has no assistant message"),))
    )
    return Transcript(
        name=_name(line.get("name")),
        origin=origin,
        turns=turns,
        trace=Trace(conversation.calls),
        past_failure=past_failure,
        unanswered=tuple(conversation.turns[len(turns) :]),
    )


def _name(name: Any) -> str | None:
    if isinstance(name, bool | dict | list):
        raise UsageError(f"'name' must be the name of a case, got {reprlib.repr(name)}")
    return None if name is None else str(name).strip() or None


class _LineReader:
    """Builds the calls and turns of one line. Its `identity` is what their ids are made from."""

    def __init__(self, line: Json, pricer: Pricer, identity: str) -> None:
        self._identity = identity
        self.calls: list[Call] = []
        self.turns: list[TurnLog] = []
        self._line, self._pricer, self._now = line, pricer, time.time()
        self._api, entries = read_entries(line["messages"])
        given = {"system": line.get("system") or line.get("instructions"), "tools": line.get("tools")}
        request = read_request("messages", {**given, "functions": line.get("functions")})
        self._system, self._tools = request.system, request.tools
        self._history: list[Message] = []
        answers = [entry for entry in entries if any(message.role == "assistant" for message in entry.messages)]
        # A line's usage may be its total or its last call's. On the last call alone it is a lower bound either way.
        if answers and not any(entry.raw.get("usage") for entry in answers):
            answers[-1].raw["usage"] = line.get("usage")
        for entry in entries:
            for message in entry.messages:
                self._add(message, entry)

    def _add(self, message: Message, entry: LogEntry) -> None:
        if message.role == "system" and not self._history:
            self._system = "\n\n".join(dict.fromkeys(filter(None, (self._system, message.text))))
            return
        if message.role == "assistant":
            self._answer(message, entry.raw)
        elif message.role == "tool":
            self._pair(message, entry.number)
        elif message.role == "user" and entry.messages[0].role != "tool":  # text beside results is a framework's
            self._ask(message.text)
        self._history.append(message)

    def _ask(self, prompt: str) -> None:
        if self.turns and self.turns[-1].reply is None:
            self.turns[-1] = TurnLog(f"{self.turns[-1].prompt}\n\n{prompt}", None)
        else:
            self.turns.append(TurnLog(prompt, None))

    def _answer(self, message: Message, raw: Json) -> None:
        parsed = ParsedResponse(
            model=as_text(raw.get("model")) or as_text(self._line.get("model")),
            message=message,
            stop_reason=as_text(raw.get("stop_reason")) or ("tool_use" if message.tool_calls else "end_turn"),
        )
        parsed = with_usage(parsed, raw.get("usage"), raw.get("service_tier") or self._line.get("service_tier"))
        asked = Call(
            id=hashlib.sha256(f"{self._identity} {len(self.calls)}".encode()).hexdigest()[:16],
            turn=len(self.turns) or 1,
            api=self._api,
            started_at=self._now,
            system=self._system,
            messages=tuple(self._history),
            offered_tools=self._tools,
        )
        cost = price(self._pricer, parsed, self._now)
        self.calls.append(answered(asked, parsed, cost, replayed=True))
        if self.turns:
            self.turns[-1] = TurnLog(self.turns[-1].prompt, message.text)

    def _pair(self, result: Message, number: int) -> None:
        """With the nearest call that still waits, because ids may repeat or be missing."""
        for position in reversed(range(len(self.calls))):
            tool_calls = list(self.calls[position].tool_calls)
            for index, asked in enumerate(tool_calls):
                if _is_answered_by(asked, result):
                    tool_calls[index] = replace(asked, result=result.text, is_error=result.is_error)
                    self.calls[position] = replace(self.calls[position], tool_calls=tuple(tool_calls))
                    return
        raise UsageError(
            f"message {number} is a tool's result ({result.tool_call_id!r}) that no earlier call waits for"
        )


def _is_answered_by(asked: ToolCall, result: Message) -> bool:
    return asked.result is None and (not asked.id or result.tool_call_id in (asked.id, asked.name, ""))
