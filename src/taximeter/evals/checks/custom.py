"""Calls a user's own check and holds it to the contract."""

import reprlib
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from typing import NamedTuple

from taximeter.concurrency import call_either
from taximeter.errors import NoVerdictError
from taximeter.evals.cases import Check
from taximeter.evals.checks.arguments import name_of, state_parameter
from taximeter.evals.checks.base import Finding, quoted
from taximeter.evals.checks.evidence import Need
from taximeter.evals.checks.trial_trace import WatchedTrace
from taximeter.metering.scope import in_role
from taximeter.records import Complaint, Trace


class _Missing(Enum):
    NO_STATE = "no state"


NO_STATE = _Missing.NO_STATE
"""The trial has no fixture. It is not None, which a fixture may give."""

# A context variable reaches the parts of a combination, also when a user's own check calls one.
_state: ContextVar[object] = ContextVar("taximeter_check_state", default=NO_STATE)


@contextmanager
def using_state(state: object) -> Iterator[None]:
    token = _state.set(state)
    try:
        yield
    finally:
        _state.reset(token)


class FunctionAnswer(NamedTuple):
    complaint: Complaint | None
    """In the function's own words."""
    finding: Finding


async def ask(check: Check, trace: Trace, reply: str) -> FunctionAnswer:
    """A function cannot declare what it needs, so one that looks at the calls is taken to need all that was said.

    Usage is left out: an unknown price or count is None, which a function cannot mistake for zero.
    """
    watched = WatchedTrace(trace)
    complaint = await _call(check, watched, reply)
    needs = Need.REPLY | Need.CONTENT if watched.was_read else Need.REPLY
    saw, call_id = (f"it complain {quoted(complaint)}", complaint.call_id) if complaint else ("it pass", None)
    return FunctionAnswer(complaint, Finding(not complaint, f"{name_of(check)} to pass", saw, call_id, needs=needs))


async def _call(check: Check, trace: Trace, reply: str) -> Complaint | None:
    keywords = _state_for(check)
    try:
        with in_role("judge"):  # a model that a check calls is no part of the agent
            answer = await call_either(check, trace, reply, **keywords)
    except AssertionError as error:
        return Complaint(str(error).strip() or _failed_line(check, error))
    if answer is None:
        return None
    if isinstance(answer, str) and answer.strip():
        return Complaint(answer, getattr(answer, "call_id", None))
    raise NoVerdictError(
        f"the check {name_of(check)} returned {reprlib.repr(answer)}: "
        "a check returns None when its property holds, and otherwise a text that says what is wrong"
    )


def _state_for(check: Check) -> dict[str, object]:
    parameter, state = state_parameter(check), _state.get()
    if parameter == "required" and state is NO_STATE:
        raise NoVerdictError(f"the check {name_of(check)} takes `state`, and there is none: it comes from a `fixture`")
    return {"state": state} if parameter and state is not NO_STATE else {}


def _failed_line(check: Check, error: AssertionError) -> str:
    line = traceback.extract_tb(error.__traceback__)[-1].line
    return f"{name_of(check)} failed: {line or 'an assertion'}"
