"""A Python child's end of the relay. Its trial's meter, recording and budget stay in the parent."""

from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, cast

from taximeter.metering.exchange import Exchange, begin
from taximeter.metering.limits import RunLimits
from taximeter.metering.manual import record_call
from taximeter.metering.recording import Answer, TrialRecording
from taximeter.metering.scope import Scope, entered
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import MAIN, Call, SavedResponse, Sink, ToolCall, TrialId

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")

# What a child's own `meter()` blocks, agents and tools may change about a scope.
_LOCAL_FIELDS = ("agent", "role", "parent_id", "parent_tool_call_id", "provider", "pricer", "stream_usage")


@dataclass(frozen=True, slots=True)
class ScopeReference:
    """Names a scope in the parent, and says how to reach the parent's relay. It can be pickled."""

    address: str
    authkey: bytes
    number: int
    replaying: bool
    must_be_metered: bool
    """There is a replay or a budget, so no request may leave if the parent is gone."""


class ChildMeter(TrialMeter):
    """Stands in for the parent's meter, for one child process or one job of a pool.

    It keeps only the calls that a `meter()` block in the child asks about.
    """

    def __init__(self, reference: ScopeReference) -> None:
        recording = TrialRecording(offline=True) if reference.replaying else None
        super().__init__(RunLimits(), _ManualCalls(self), recording=recording)
        self.reference = reference

    def begin(self, scope: Scope, method: str, url: str, headers: Mapping[str, str], content: bytes) -> Exchange | None:
        connection, state = self.ask(scope, begin, method, url, dict(headers), content)
        if connection and state:
            return cast(Exchange, _RelayedExchange(scope, connection, state))
        if connection:
            connection.close()
        return None

    def start_tool(self, tool_call: ToolCall) -> tuple[str | None, str]:
        return in_parent(_start_tool, Scope(self), tool_call) or super().start_tool(tool_call)

    def ask(self, scope: Scope, function: Callable[..., Any], *arguments: Any) -> tuple["Connection | None", Any]:
        """Have the parent call `function` with its own scope. Each question has a connection, so threads share none."""
        from multiprocessing.connection import Client

        plain = Scope(self)
        changes = {name: value for name in _LOCAL_FIELDS if (value := getattr(scope, name)) != getattr(plain, name)}
        try:
            connection = Client(self.reference.address, authkey=self.reference.authkey)
            connection.send((self.reference.number, changes, bool(scope.views), function, arguments))
            return connection, connection.recv()
        except (OSError, EOFError):
            if self.reference.must_be_metered:
                raise ConnectionRefusedError("taximeter: the run that started this process has ended") from None
            return None, None


def in_parent(function: Callable[..., T], scope: Scope, *arguments: Any) -> T | None:
    """Call `function(scope, *arguments)` in the process that has the scope's meter. None if the scope has ended."""
    if not isinstance(scope.meter, ChildMeter):
        return function(scope, *arguments)
    connection, reply = scope.meter.ask(scope, function, *arguments)
    if connection:
        connection.close()
    if reply is None:
        return None
    _keep(scope, reply.calls)
    return cast(T, reply.value)


@dataclass(frozen=True, slots=True)
class RelayReply:
    """What a function or a method of an exchange returned in the parent, and how things then stand."""

    value: Any
    calls: list[Call]
    """Those that have just finished, if the child asked for them."""
    answer: Answer | None = None
    rewrites: bool = False


class _RelayedExchange:
    """Has the interface of the `Exchange` that it stands for. If the parent goes, the response passes as it is."""

    parsed = None

    def __init__(self, scope: Scope, connection: "Connection", reply: RelayReply) -> None:
        self._scope, self._connection = scope, connection
        self.edited_body: bytes | None = reply.value
        self.answer, self.rewrites = reply.answer, reply.rewrites

    def hold(self, *, blocks_loop: bool = False) -> float:
        if (delay := self._call("hold", blocks_loop=blocks_loop)) is None:
            raise ConnectionRefusedError("taximeter: the run that started this process has ended")
        return float(delay)

    def refuse(self, reason: str) -> None:
        self._call("refuse", reason)

    def respond(self, status: int, headers: Mapping[str, str]) -> None:
        self._call("respond", status, dict(headers))

    def expect_chunk(self) -> None:
        self._call("expect_chunk")

    @property
    def awaits_usage(self) -> bool:
        return bool(self._call("awaits_usage"))

    def feed(self, chunk: bytes) -> bytes:
        passed: bytes | None = self._call("feed", chunk)
        return chunk if passed is None else passed

    def finish(self) -> bytes:
        return self._last_call("finish") or b""

    def fail(self, reason: str, *, sent: bool) -> None:
        self._last_call("fail", reason, sent=sent)

    def abandon(self) -> None:
        self._last_call("abandon")

    def _last_call(self, method: str, *arguments: Any, **options: Any) -> Any:
        with closing(self._connection):
            return self._call(method, *arguments, **options)

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        with suppress(OSError, EOFError):
            self._connection.send((method, arguments, options))
            reply: RelayReply = self._connection.recv()
            self.answer, self.rewrites = reply.answer, reply.rewrites
            _keep(self._scope, reply.calls)
            return reply.value
        return None


def _keep(scope: Scope, calls: list[Call]) -> None:
    for call in calls:
        scope.meter.finished(scope.meter.place_call(call, named=True))
        for view in scope.views:
            view.append((scope.meter, call.id))


class _ManualCalls(Sink):
    """Passes on what `record_call` adds in the child."""

    def __init__(self, meter: ChildMeter) -> None:
        self._meter = meter

    def call_finished(self, trial_id: TrialId | None, call: Call, saved_response: SavedResponse | None) -> None:
        if call.api == "manual":
            in_parent(_record_again, Scope(self._meter), call)


def _start_tool(scope: Scope, tool_call: ToolCall) -> tuple[str | None, str]:
    return scope.meter.start_tool(tool_call)


def _record_again(scope: Scope, call: Call) -> None:
    with entered(scope):
        record_call(
            call.model,
            input_tokens=call.input_tokens,
            output_tokens=call.output_tokens,
            cache_read_tokens=call.cache_read_tokens or 0,
            cache_write_tokens=call.cache_write_tokens or 0,
            cost=None if call.rates else call.cost,  # The run may have prices of its own.
            text=call.text,
            tools=call.tool_calls,
            stop_reason=call.stop_reason,
            agent=None if call.agent == MAIN else call.agent,
            seconds=call.seconds,
        )
