"""Runs checks, and keeps "it does not hold" apart from "it could not tell"."""

import asyncio
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from taximeter.errors import NoVerdictError
from taximeter.evals.cases import Check
from taximeter.evals.checks.arguments import name_of
from taximeter.evals.checks.base import AsyncCheck, SyncCheck, clipped, visible_calls
from taximeter.evals.checks.custom import ask
from taximeter.evals.checks.judge import Judge
from taximeter.evals.checks.limits import TimedTrace
from taximeter.evals.checks.logic import leaves
from taximeter.records import Complaint, Trace, Verdict

if TYPE_CHECKING:
    from taximeter.models.protocol import Model

_PACKAGE = str(Path(__file__).parents[2])


@dataclass(frozen=True, slots=True)
class Outcome:
    complaints: tuple[Complaint, ...] = ()
    errors: tuple[Complaint, ...] = ()
    """From checks that crashed or could not tell."""
    traceback: str | None = None
    """Of the first check that crashed."""

    @property
    def verdict(self) -> Verdict:
        return "fail" if self.complaints else "error" if self.errors else "pass"


async def run_checks(checks: Iterable[Check], trace: Trace, reply: str) -> Outcome:
    """Run every check, in order, on the trace less judges' calls and rejected attempts."""
    calls = visible_calls(trace)
    seen = TimedTrace(calls, trace.seconds) if isinstance(trace, TimedTrace) else Trace(calls)
    complaints, errors, first_crash = [], [], None
    for check in checks:
        try:
            if complaint := await _run(check, seen, reply):
                complaints.append(complaint)
        except NoVerdictError as error:
            errors.append(Complaint(str(error) or f"the check {name_of(check)} gave no verdict"))
        except (KeyboardInterrupt, GeneratorExit, asyncio.CancelledError):
            raise
        except BaseException as error:  # sys.exit() and pytest.skip() in a check must not end the run
            cause = f"{type(error).__name__}: {clipped(str(error))}".removesuffix(": ")
            errors.append(Complaint(f"the check {name_of(check)} raised {cause}"))
            first_crash = first_crash or users_traceback(error)
    return Outcome(tuple(complaints), tuple(errors), first_crash)


def models_of(checks: Iterable[Check]) -> "list[Model]":
    """The judges' models, each once, so that their keys can be checked before any call."""
    judges = (check for check in leaves(checks) if isinstance(check, Judge))
    distinct = {judge.model if isinstance(judge.model, str) else id(judge.model): judge for judge in judges}
    return [judge.resolve() for judge in distinct.values()]


async def _run(check: Check, trace: Trace, reply: str) -> Complaint | None:
    if isinstance(check, SyncCheck):
        return check(trace, reply)
    if isinstance(check, AsyncCheck):
        return await check.complain(trace, reply)
    return await ask(check, trace, reply)


def users_traceback(error: BaseException) -> str:
    """Without taximeter's own frames, unless they are all there is."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_PACKAGE)] or report.stack
    return "".join(report.format())
