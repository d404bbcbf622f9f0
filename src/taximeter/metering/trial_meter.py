"""Collects the calls of one trial, chat or `meter()` block."""

import mmap
import re
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from taximeter.metering.limits import RunLimits
from taximeter.metering.recording import TrialRecording
from taximeter.records import Call, SavedResponse, Sink, ToolCall, TrialId
from taximeter.records.tree import TreeBuilder, with_results
from taximeter.redaction import redact, redact_deep
from taximeter.wire.shapes import Api, Fault, ParsedResponse, Prompt


class Interceptor(Protocol):
    """Lets an audit tamper with a trial's traffic."""

    withholds: bool
    """Hold each response back until `objection` has seen all of it."""

    def edit(self, api: Api, body: dict[str, Any], call: Call) -> dict[str, Any]: ...

    def objection(self, parsed: ParsedResponse) -> str | None:
        """Why the agent must not see this response, which ends the trial."""


class InFlight(Protocol):
    def abandon(self) -> None: ...

    @property
    def stalled(self) -> bool: ...

    @property
    def unanswered_for(self) -> float: ...


@dataclass(slots=True)
class RequestResult:
    """What came of one request that was sent."""

    key: str
    host: str
    sent_at: float
    fault: Fault | None
    retry_after: float | None


@dataclass(frozen=True, slots=True)
class Outage:
    message: str
    since: float
    noted_at: float
    retry_by: float
    """An SDK that means to retry will have done so by then."""


@dataclass(eq=False)
class TrialMeter:
    limits: RunLimits
    sink: Sink | None = None
    trial_id: TrialId | None = None
    recording: TrialRecording | None = None
    reusable: list[tuple[Call, SavedResponse]] = field(default_factory=list)
    """Paid for by an earlier attempt at this trial."""
    ignore: Sequence[re.Pattern[str]] = ()
    interceptor: Interceptor | None = None

    turn: int = 1
    problem: str | None = None
    """Why the pipeline refused a request. It makes the trial an ERROR, whatever the agent did about it."""
    outages: dict[str, Outage] = field(default_factory=dict)
    """Requests that the provider failed and has not since answered, by key."""
    free_failure: RequestResult | None = None
    """Of the last request to a free endpoint. Agents often shrug one off, so it counts only if they then crash."""
    forked_calls: mmap.mmap | None = None
    """How many calls forked children have made, in memory shared with them."""
    forked_views: Sequence[list[tuple["TrialMeter", str]]] = ()
    """The `meter()` blocks around the fork."""
    failed_requests: int = 0
    bought: int = 0
    excused_seconds: float = 0.0
    """Time that was not the agent's own: backoff, waits for the budget, and attempts that the provider failed."""
    closed: bool = False
    aborted: bool = False
    """It was ended from outside, so a thread that is still running may spend no more."""
    in_flight: set[InFlight] = field(default_factory=set)
    lock: threading.RLock = field(default_factory=threading.RLock)

    _tree: TreeBuilder = field(default_factory=TreeBuilder)
    _last_prompts: dict[str, Prompt] = field(default_factory=dict)
    _sensitive: set[str] = field(default_factory=set)
    _tampered: dict[str, Prompt] = field(default_factory=dict)
    _excused_until: float = 0.0
    _forked: int = 0

    @property
    def withholds(self) -> bool:
        return bool(self.interceptor and self.interceptor.withholds)

    def shared(self, prompt: Prompt) -> Prompt:
        """The prompt built from the objects of the last one like it, so that a resent history takes memory once."""
        if last := self._last_prompts.get(prompt.system):
            same = tuple(old if old == new else new for old, new in zip(last.messages, prompt.messages, strict=False))
            tools = last.tools if last.tools == prompt.tools else prompt.tools
            prompt = Prompt(prompt.model, last.system, same + prompt.messages[len(same) :], tools, prompt.settings)
        self._last_prompts[prompt.system] = prompt
        return prompt

    def place_call(self, call: Call, *, named: bool) -> Call:
        with self.lock:
            return self._tree.place(call, named=named)

    def start_tool(self, tool_call: ToolCall) -> tuple[str | None, str]:
        with self.lock:
            return self._tree.start_tool(tool_call)

    def take_reusable(self, key: str) -> tuple[Call, SavedResponse] | None:
        if not self.reusable:
            return None
        with self.lock:
            index = next(
                (i for i, (_, saved_response) in enumerate(self.reusable) if saved_response.request_key == key), None
            )
            return None if index is None else self.reusable.pop(index)

    def holds_secret(self, call_id: str) -> None:
        self._sensitive.add(call_id)

    def tampered(self, call_id: str, prompt: Prompt) -> None:
        """The trace shows what the model was sent. The tree is still built from what the agent wrote."""
        self._tampered[call_id] = prompt

    def started(self, call: Call) -> None:
        if self.sink:
            self.sink.call_started(self.trial_id, self._redacted(self._as_sent(call)))

    def finished(self, call: Call, saved_response: SavedResponse | None = None) -> None:
        with self.lock:
            self._tree.add(call)
            if self.sink:
                self.sink.call_finished(self.trial_id, self._redacted(self._as_sent(call)), saved_response)

    def calls(self, *, verbatim: bool = False) -> list[Call]:
        """Only checks see them `verbatim`, since one may be looking for a leaked key."""
        with self.lock:
            self._add_forked_calls()
            calls = self._tree.calls()
        if self._tampered:
            calls = with_results(map(self._as_sent, calls))
        # A key in one request's tool result also shows in the earlier call that asked for the tool.
        return [redact_deep(call) for call in calls] if self._sensitive and not verbatim else calls

    def note_problem(self, message: str) -> None:
        self.problem = self.problem or redact(message)

    def excuse(self, since: float) -> None:
        """Take the time from `since` until now off the agent's clock, once however many calls waited through it."""
        with self.lock:
            now = time.monotonic()
            self.excused_seconds += max(0.0, now - max(since, self._excused_until))
            self._excused_until = now

    def excuse_waiting(self) -> None:
        """Excuse the time that an SDK is spending on its own backoff, before it sends a failed request again."""
        if not self.in_flight:
            now = time.monotonic()
            for outage in list(self.outages.values()):
                if now < outage.retry_by:
                    self.excuse(outage.since)

    def close(self) -> None:
        """Calls that are still open count as cut."""
        with self.lock:
            for exchange in list(self.in_flight):
                exchange.abandon()
            self._add_forked_calls()
            self.closed = True
            self._last_prompts.clear()

    def _as_sent(self, call: Call) -> Call:
        if (sent := self._tampered.get(call.id)) is None:
            return call
        return replace(
            call, system=sent.system, messages=sent.messages, offered_tools=sent.tools, settings=sent.settings
        )

    def _add_forked_calls(self) -> None:
        while self.forked_calls and not self.closed and self._forked < int.from_bytes(self.forked_calls[:]):
            self._forked += 1
            call = Call(
                turn=self.turn, status=None, complete=False, error="made in a forked process", started_at=time.time()
            )
            self.finished(self._tree.place(call, named=True))
            for view in self.forked_views:
                view.append((self, call.id))

    def _redacted(self, call: Call) -> Call:
        return redact_deep(call) if call.id in self._sensitive else call
