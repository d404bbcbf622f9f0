"""Calls a user's own check and holds it to the contract."""

import reprlib
import traceback

from taximeter.concurrency import call_either
from taximeter.errors import NoVerdictError
from taximeter.evals.cases import Check
from taximeter.evals.checks.arguments import name_of
from taximeter.metering.scope import in_role
from taximeter.records import Complaint, Trace


async def ask(check: Check, trace: Trace, reply: str) -> Complaint | None:
    try:
        with in_role("judge"):  # a model that a check calls is no part of the agent
            answer = await call_either(check, trace, reply)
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


def _failed_line(check: Check, error: AssertionError) -> str:
    line = traceback.extract_tb(error.__traceback__)[-1].line
    return f"{name_of(check)} failed: {line or 'an assertion'}"
