"""Runs checks, and keeps "it does not hold" apart from "it could not tell"."""

import asyncio
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from taximeter.errors import NoVerdictError
from taximeter.evals.cases import Check
from taximeter.evals.checks.arguments import name_of, state_parameter
from taximeter.evals.checks.base import AsyncCheck, SyncCheck, clipped, visible_calls
from taximeter.evals.checks.custom import NO_STATE, ask, using_state
from taximeter.evals.checks.judge import Judge
from taximeter.evals.checks.limits import MaxSeconds
from taximeter.evals.checks.logic import leaves
from taximeter.evals.checks.names import check_name, unique_names
from taximeter.evals.checks.reply import ReplyContains, ReplyLacks, ReplyMatches, ReplyNumber
from taximeter.evals.checks.reply_json import ReplyJson
from taximeter.evals.checks.trial_trace import TimedTrace
from taximeter.records import CheckResult, Complaint, Trace, Verdict

if TYPE_CHECKING:
    from taximeter.models.protocol import Model

__all__ = [
    "NO_STATE",
    "CheckOutcomes",
    "TimedTrace",
    "check_name",
    "models_of",
    "needs_state",
    "needs_trace",
    "run_checks",
    "users_traceback",
]

_PACKAGE = str(Path(__file__).parents[2])


@dataclass(slots=True)
class CheckOutcomes:
    """What some checks made of one turn, or of one whole conversation."""

    complaints: tuple[Complaint, ...] = ()
    errors: tuple[Complaint, ...] = ()
    """From checks that crashed or could not tell."""
    traceback: str | None = None
    """Of the first check that crashed."""
    results: tuple[CheckResult, ...] = ()
    """One for each check, in order."""

    @property
    def verdict(self) -> Verdict:
        return "fail" if self.complaints else "error" if self.errors else "pass"


async def run_checks(
    checks: Iterable[Check],
    trace: Trace,
    reply: str,
    *,
    turn: int | None = None,
    state: object = NO_STATE,
    starting: Callable[[str], object] | None = None,
) -> CheckOutcomes:
    """Run every check, in order, on the agent's own calls less rejected attempts.

    `turn` is written into the results, and `state` goes to the checks that have a parameter of that name.
    `starting` is told each check's name as it begins, so that a timeout can say which one hung.
    """
    checks = list(checks)
    facts = TimedTrace.of(trace).facts()
    facts["turn"] = turn
    seen = TimedTrace(visible_calls(trace), **facts)
    results: list[CheckResult] = []
    reasons: dict[Verdict, list[Complaint]] = {"pass": [], "fail": [], "error": []}
    first_crash = None
    for check, name in zip(checks, unique_names(checks), strict=True):
        verdict: Verdict = "error"
        if starting:
            starting(name)
        try:
            with using_state(state):
                verdict, reason = await _run(check, seen, reply)
        except NoVerdictError as error:
            reason = Complaint(str(error) or f"the check {name_of(check)} gave no verdict")
        except (KeyboardInterrupt, GeneratorExit, asyncio.CancelledError):
            raise
        except BaseException as error:  # sys.exit() and pytest.skip() in a check must not end the run
            cause = f"{type(error).__name__}: {clipped(str(error))}".removesuffix(": ")
            reason = Complaint(f"the check {name_of(check)} raised {cause}")
            first_crash = first_crash or users_traceback(error)
        reasons[verdict].append(reason)
        results.append(CheckResult(name, turn, verdict, str(reason)))
    return CheckOutcomes(tuple(reasons["fail"]), tuple(reasons["error"]), first_crash, tuple(results))


def needs_trace(check: Check) -> bool:
    """Whether it is, or holds, a built-in check that reads the model calls."""
    without = ReplyContains | ReplyLacks | ReplyMatches | ReplyNumber | ReplyJson | MaxSeconds
    return any(isinstance(leaf, SyncCheck) and not isinstance(leaf, without) for leaf in leaves([check]))


def needs_state(check: Check) -> bool:
    """Whether it is, or holds, a function that cannot run without a fixture's value."""
    return any(not isinstance(leaf, SyncCheck) and state_parameter(leaf) == "required" for leaf in leaves([check]))


def models_of(checks: Iterable[Check]) -> "list[Model]":
    """The judges' models, each once, so that their keys can be checked before any call."""
    judges = (check for check in leaves(checks) if isinstance(check, Judge))
    distinct = {judge.model if isinstance(judge.model, str) else id(judge.model): judge for judge in judges}
    return [judge.resolve() for judge in distinct.values()]


async def _run(check: Check, trace: Trace, reply: str) -> tuple[Verdict, Complaint]:
    if isinstance(check, SyncCheck):
        finding = await check.decide_off_the_loop(trace, reply)
    elif isinstance(check, AsyncCheck):
        finding = await check.decide(trace, reply)
    else:
        complaint, finding = await ask(check, trace, reply)
        if complaint:
            return "fail", complaint
        finding.confirmed(trace, reply)
    return "pass" if finding.holds else "fail", finding.reason


def users_traceback(error: BaseException) -> str:
    """Without taximeter's own frames, unless they are all there is."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_PACKAGE)] or report.stack
    return "".join(report.format())
