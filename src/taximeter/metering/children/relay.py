"""The parent's end of the relay: it runs the pipeline for the requests that Python children send."""

import os
import threading
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any

from taximeter.concurrency import start_daemon
from taximeter.metering.child_meter import ChildMeter, RelayReply, ScopeReference
from taximeter.metering.children.lifetimes import what_outlives
from taximeter.metering.exchange import Exchange, begin
from taximeter.metering.scope import Scope, View, entered, owner
from taximeter.records import Call

if TYPE_CHECKING:
    from multiprocessing.connection import Connection


class Relay:
    """Listens on a private socket, from when a metered scope first starts a Python child until this process ends."""

    def __init__(self) -> None:
        from multiprocessing.connection import Listener

        self._authkey = os.urandom(32)
        self._listener = Listener(backlog=128, authkey=self._authkey)
        self._numbers = count()
        self._open: dict[Scope, int] = {}
        self._scopes: dict[int, Scope] = {}
        self._lock = threading.Lock()
        start_daemon(self._accept)

    def reference_to(self, scope: Scope) -> ScopeReference:
        with self._lock:
            if (number := self._open.get(scope)) is None:
                self._forget_ended()
                number = self._open[scope] = next(self._numbers)
                self._scopes[number] = scope
        meter = scope.meter
        is_strict = meter.replaying or meter.limits.budget is not None
        return ScopeReference(self._listener.address, self._authkey, number, meter.replaying, is_strict)

    def close_in_child(self) -> None:
        """A fork's copy of the socket would keep it open, with nobody to answer, after the parent has gone."""
        self._listener.close()

    def _forget_ended(self) -> None:
        for scope in [scope for scope in self._open if scope.meter.closed]:
            number = self._open.pop(scope)
            if remnant := what_outlives(scope):
                self._scopes[number] = remnant
            else:
                del self._scopes[number]

    def _accept(self) -> None:
        from multiprocessing import AuthenticationError

        while True:
            try:
                connection = self._listener.accept()
            except (AuthenticationError, EOFError, ConnectionError):
                continue
            except OSError:
                self._listener.close()  # Children then get an error, and do not wait for ever.
                return
            start_daemon(lambda connection=connection: self._serve(connection))  # type: ignore[misc]

    def _serve(self, connection: "Connection") -> None:
        with connection, suppress(OSError, EOFError):
            number, changes, wants_calls, function, arguments = connection.recv()
            with entered(self._scopes.get(number)):
                scope = owner()
            if scope is None:
                connection.send(None)
                return
            view: View = []
            scope = replace(scope, **changes, views=(*scope.views, view) if wants_calls else scope.views)
            value = function(scope, *arguments)
            if function is not begin:
                connection.send(RelayReply(value, _take_finished(view)))
            elif value is None:
                connection.send(None)
            else:
                _serve_exchange(connection, value, view)


def _serve_exchange(connection: "Connection", exchange: Exchange, view: View) -> None:
    value: Any = exchange.edited_body
    calls: list[Call] = []
    try:
        while True:
            connection.send(RelayReply(value, calls, exchange.answer, exchange.rewrites))
            method, arguments, options = connection.recv()
            member = getattr(exchange, method)
            value = member(*arguments, **options) if callable(member) else member
            calls = _take_finished(view) if method in ("finish", "fail", "abandon") else []
    finally:
        exchange.abandon()  # The child may have been killed in the middle of the call.


def _take_finished(view: View) -> list[Call]:
    return [call for meter, call_id in view if (call := meter.call(call_id, verbatim=True))]


_relay: Relay | None = None
_starting = threading.Lock()


def reference_to(scope: Scope) -> ScopeReference:
    """What a child needs in order to be metered into `scope`. A grandchild talks to the same relay as its parent."""
    global _relay
    if isinstance(scope.meter, ChildMeter):
        return scope.meter.reference
    with _starting:
        _relay = _relay or Relay()
    return _relay.reference_to(scope)


def forget_after_fork() -> None:
    global _relay, _starting
    if _relay:
        _relay.close_in_child()
    _relay, _starting = None, threading.Lock()
