"""Whose call is this? The answer travels with the running task or thread."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Literal

from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import CallRole, ToolCall
from taximeter.wire.prices import Pricer

View = list[tuple[TrialMeter, str]]
"""The calls that one `meter()` block has seen, as their meters and ids."""


@dataclass(frozen=True, slots=True, eq=False)
class Scope:
    """Where the calls of the running task or thread belong: their trial's meter, their agent and their role."""

    meter: TrialMeter
    views: tuple[View, ...] = ()
    attribution: Literal["exact", "inferred", "none"] = "exact"
    agent: str | None = None
    role: CallRole = "agent"
    parent_id: str | None = None
    parent_tool_call_id: str | None = None
    provider: str | None = None
    """Set by our own models where the URL does not tell, as for the embedded one."""
    pricer: Pricer | None = None
    stream_usage: bool = True


current_scope: ContextVar[Scope | None] = ContextVar("taximeter_scope", default=None)

_catch_alls: list[Scope] = []


def owner() -> Scope | None:
    """Where a call made here and now belongs, or None when nothing is being metered."""
    scope = current_scope.get()
    if scope and (not scope.meter.closed or (scope.meter.aborted and scope.attribution == "exact")):
        return scope
    # A thread that outlives a replay must still send nothing.
    offline = scope and scope.meter.replaying and scope.attribution != "none"
    return next(iter(_catch_alls[-1:]), scope if offline else None)


def start_over(scope: Scope) -> None:
    """In a forked child, everything belongs to `scope`."""
    current_scope.set(scope)
    _catch_alls[:] = [scope]


def replaying() -> bool:
    scope = owner()
    return bool(scope and scope.meter.replaying)


@contextmanager
def entered(scope: Scope | None) -> Iterator[None]:
    before = current_scope.get()
    current_scope.set(scope)
    try:
        yield
    finally:
        # Not `reset`: a pytest fixture or a generator may leave in another context than it entered.
        current_scope.set(before)


def scope_for(meter: TrialMeter) -> Scope:
    """A fresh scope, whose calls any `meter()` block around it still sees."""
    outer = current_scope.get()
    return Scope(meter, outer.views if outer else ())


@contextmanager
def catching_unowned(scope: Scope) -> Iterator[None]:
    """Send calls that have no owner to `scope`, rather than let them go uncounted."""
    catch_all = replace(scope, attribution="none")
    _catch_alls.append(catch_all)
    try:
        yield
    finally:
        _catch_alls.remove(catch_all)


def catch_unowned_until_exit(scope: Scope) -> None:
    _catch_alls.append(replace(scope, attribution="none"))


def acting_as(agent: str) -> AbstractContextManager[None]:
    return _changed(agent=agent)


def in_role(role: CallRole) -> AbstractContextManager[None]:
    """Calls made inside are a judge's or the simulated user's, and go on the bill under that name."""
    return _changed(role=role, agent=role)


def running_tool(tool_call: ToolCall) -> AbstractContextManager[None]:
    """Calls made inside are this tool's subagent's, and no others are taken for that."""
    if not (scope := owner()):
        return nullcontext()
    parent_id, tool_call_id = scope.meter.start_tool(tool_call)
    return entered(replace(scope, agent=tool_call.name, parent_id=parent_id, parent_tool_call_id=tool_call_id))


def served_by(provider: str | None) -> AbstractContextManager[None]:
    return _changed(provider=provider) if provider else nullcontext()


def _changed(**changes: Any) -> AbstractContextManager[None]:
    scope = owner()
    return entered(scope and replace(scope, **changes))
