"""Collects the calls of one trial, chat or `meter()` block."""

import re
import threading
import time
import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from taximeter.metering.interceptor import Interceptor
from taximeter.metering.limits import RunLimits
from taximeter.metering.matching import Request, RequestKeys, format_1_key, is_format_1_key
from taximeter.metering.outgoing import Outgoing
from taximeter.metering.prompt_overflow import CallsOnDemand, PromptOverflow
from taximeter.metering.provider_errors import ProviderErrors
from taximeter.metering.recording import TrialRecording
from taximeter.metering.resent import RecentBodies
from taximeter.records import Call, CallRole, DeferredTrace, SavedResponse, Sink, Stop, ToolCall, Trace, TrialId
from taximeter.records.tree import TreeBuilder, with_results
from taximeter.redaction import redact, redact_deep
from taximeter.wire.requests import Reading
from taximeter.wire.shapes import ParsedResponse, Prompt

_RECENT_READINGS = 8
_RECENT_SYSTEM_PROMPTS = 32


class InFlight(Protocol):
    """A request that has left, and whose response is not yet whole."""

    def abandon(self) -> None: ...

    @property
    def unread_for(self) -> float: ...

    @property
    def unanswered_for(self) -> float: ...

    @property
    def silent_for(self) -> float: ...


class AgentClock:
    """The agent's own time: it stops for backoff, waits for the budget, and requests that the provider failed."""

    def __init__(self) -> None:
        self._excused = self._excused_until = 0.0
        self._lock = threading.Lock()

    def now(self) -> float:
        return time.monotonic() - self._excused

    def excuse(self, since: float) -> None:
        """Take the time from `since` until now off the clock, once however many calls waited through it."""
        with self._lock:
            now = time.monotonic()
            self._excused += max(0.0, now - max(since, self._excused_until))
            self._excused_until = now

    def charge(self, seconds: float) -> None:
        with self._lock:
            self._excused -= seconds


class TrialMeter:
    """Holds the calls of one attempt at a trial, from its setup until it is closed, and tells the sink of each.

    A chat, a `meter()` block and a run's calls with no owner each have one too. `recording` is the trial's part of a
    cassette, `reusable` is what an earlier attempt paid for, and `ignore` matches text that may differ from either.
    One that may last for days has an `overflow` for its older prompts.
    """

    def __init__(
        self,
        limits: RunLimits,
        sink: Sink | None = None,
        trial_id: TrialId | None = None,
        *,
        recording: TrialRecording | None = None,
        reusable: Sequence[tuple[Call, SavedResponse]] = (),
        ignore: Sequence[re.Pattern[str]] = (),
        overflow: PromptOverflow | None = None,
    ) -> None:
        self.limits, self.sink, self.trial_id, self.recording, self.ignore = limits, sink, trial_id, recording, ignore
        # A strong reference would make a cycle, and keep each trial's calls in memory until the collector came.
        self.errors = ProviderErrors(limits, partial(TrialMeter.halt, weakref.proxy(self)))
        self.clock, self.lock = AgentClock(), threading.RLock()
        self.keys, self.bodies = RequestKeys(ignore), RecentBodies()
        self.interceptors: tuple[Interceptor, ...] = ()
        self.agent_stopped = False
        """The agent has come to a tool that must not run, so only checks may still call a model."""
        self.turn = 1
        self.problem: str | None = None
        """Why a request was refused. It makes the trial an ERROR, whatever the agent did about it."""
        self.calls_ended = 0
        self.closed = False
        self.aborted = False
        """It was ended from outside, so a thread that is still running may spend no more."""
        self._reusable = list(reusable)
        self._in_flight: set[InFlight] = set()
        self._tree, self._overflow = TreeBuilder(), overflow
        self._last_prompts: dict[str, Prompt] = {}
        self._readings: deque[Reading] = deque(maxlen=_RECENT_READINGS)
        self._sensitive: set[str] = set()
        self._edited: dict[str, Prompt] = {}

    @property
    def withholds(self) -> bool:
        return any(interceptor.withholds for interceptor in self.interceptors)

    @property
    def replaying(self) -> bool:
        return bool(self.recording and self.recording.offline)

    @property
    def needs_keys(self) -> bool:
        """Requests are known by their keys only in a recording, or in a run that retries and resumes its trials."""
        return bool(self.recording or self._reusable or self.limits.handles_errors)

    @property
    def in_flight(self) -> list[InFlight]:
        return list(self._in_flight)

    def intercept(self, interceptor: Interceptor) -> None:
        self.interceptors = (*self.interceptors, interceptor)

    def vet(self, parsed: ParsedResponse, call: Call) -> None:
        """Show a whole response to the interceptors, which may end the trial or the agent's part in it."""
        for interceptor in self.interceptors if call.role == "agent" else ():
            if objection := interceptor.objection(parsed, call):
                self.note_problem(objection)
                self.abort()
            elif interceptor.stops_agent(call):
                self.agent_stopped = True

    def has_ended_for(self, role: CallRole) -> bool:
        return self.aborted or (self.agent_stopped and role == "agent")

    def start_turn(self, number: int) -> None:
        self.turn, self.agent_stopped = number, False

    def read_prompt(self, request: Outgoing) -> Prompt:
        prompt = self._shared(request.prompt(tuple(self._readings)))
        if request.endpoint.api and isinstance(request.body, dict):
            self._readings.appendleft(Reading(request.endpoint.api, request.body, prompt))
        return prompt

    def _shared(self, prompt: Prompt) -> Prompt:
        """The prompt built from the objects of the last one like it, so that a resent history takes memory once."""
        if last := self._last_prompts.pop(prompt.system, None):
            same = last.messages
            if prompt.messages[: len(same)] != same:
                same = tuple(old if old == new else new for old, new in zip(same, prompt.messages, strict=False))
            prompt.system, prompt.messages = last.system, same + prompt.messages[len(same) :]
            prompt.tools = last.tools if last.tools == prompt.tools else prompt.tools
        self._last_prompts[prompt.system] = prompt
        for system in list(self._last_prompts)[:-_RECENT_SYSTEM_PROMPTS]:
            self._last_prompts.pop(system, None)
        return prompt

    def place_call(self, call: Call, *, named: bool, agent_id: str | None = None) -> Call:
        with self.lock:
            return self._tree.place(call, named=named, agent_id=agent_id)

    def start_tool(self, tool_call: ToolCall) -> tuple[str | None, str]:
        with self.lock:
            return self._tree.start_tool(tool_call)

    def take_reusable(self, key: str, request: Request) -> tuple[Call, SavedResponse] | None:
        if not self._reusable:
            return None
        with self.lock:
            saved_keys = [saved.request_key for _, saved in self._reusable]
            if key not in saved_keys and any(map(is_format_1_key, saved_keys)):
                key = format_1_key(request, self.ignore)
            return self._reusable.pop(saved_keys.index(key)) if key in saved_keys else None

    def note_secret(self, call_id: str) -> None:
        self._sensitive.add(call_id)

    def note_edit(self, call_id: str, prompt: Prompt) -> None:
        """The trace shows what the model was sent. The tree is still built from what the agent wrote."""
        self._edited[call_id] = prompt

    def started(self, call: Call, request: InFlight) -> None:
        with self.lock:
            self._in_flight.add(request)
            if self.sink:
                self.sink.call_started(self.trial_id, self._redacted(self._as_sent(call)))

    def finished(self, call: Call, saved: SavedResponse | None = None, request: InFlight | None = None) -> None:
        with self.lock:
            self._in_flight.discard(request)
            self.calls_ended += 1
            self._tree.add(call)
            if self._overflow and (old := self._overflow.add(call)):
                self._tree.forget_prompt(old)
            if self.sink:
                self.sink.call_finished(self.trial_id, self._redacted(self._as_sent(call)), saved)

    def calls(self, *, verbatim: bool = False) -> list[Call]:
        """Only checks see them `verbatim`, since one may be looking for a leaked key."""
        with self.lock:
            calls = self._tree.calls()
        if self._overflow:
            calls = [*map(self._overflow.restored, calls)]
        if self._edited:
            calls = with_results(map(self._as_sent, calls))
        for interceptor in self.interceptors:
            calls = [*map(interceptor.marked, calls)]
        # A key in one request's tool result also shows in the earlier call that asked for the tool.
        return [*map(_without_keys, calls)] if self._sensitive and not verbatim else calls

    def call(self, call_id: str, *, verbatim: bool = False) -> Call | None:
        """None until the call has finished."""
        if self.interceptors:  # What they changed in one call shows in another.
            return next((call for call in self.calls(verbatim=verbatim) if call.id == call_id), None)
        with self.lock:
            call = self._tree.call(call_id)
        return call and self._whole(call, verbatim=verbatim)

    def trace(self) -> Trace:
        """The calls so far. Prompts that have left memory are read back one call at a time."""
        if not self._overflow or self.interceptors:
            return Trace(self.calls())
        with self.lock:
            calls = self._tree.calls()
        return DeferredTrace(partial(CallsOnDemand, calls, self._whole), Trace(calls).cost)

    def note_problem(self, message: str) -> None:
        self.problem = self.problem or redact(message)

    def halt(self, stop: Stop) -> None:
        """Stop the whole run, and make this trial an ERROR."""
        self.limits.halt(stop)
        self.note_problem((self.limits.stop or stop).message)

    def excuse_waiting(self) -> None:
        """Excuse the time that an SDK is spending on its own backoff, before it sends a failed request again."""
        if not self._in_flight:
            now = time.monotonic()
            for outage in list(self.errors.outages.values()):
                if now < outage.retry_by:
                    self.clock.excuse(outage.since)

    def abort(self) -> None:
        self.aborted = True

    def close(self) -> None:
        """Calls that are still open count as cut."""
        with self.lock:
            for request in self.in_flight:
                request.abandon()
            self.closed = True
            self._last_prompts.clear()
            self._readings.clear()
            self.keys, self.bodies = RequestKeys(self.ignore), RecentBodies()

    def _whole(self, call: Call, *, verbatim: bool = False) -> Call:
        call = self._overflow.restored(call) if self._overflow else call
        return _without_keys(call) if self._sensitive and not verbatim else call

    def _as_sent(self, call: Call) -> Call:
        if (sent := self._edited.get(call.id)) is None:
            return call
        return replace(
            call, system=sent.system, messages=sent.messages, offered_tools=sent.tools, settings=sent.settings
        )

    def _redacted(self, call: Call) -> Call:
        return _without_keys(call) if call.id in self._sensitive else call


def _without_keys(call: Call) -> Call:
    """A call that this changes is marked, so that no check takes its text for what was said."""
    redacted = redact_deep(call)
    if "redacted" in call.gaps or redacted == call:
        return redacted
    return replace(redacted, gaps=(*call.gaps, "redacted"))
