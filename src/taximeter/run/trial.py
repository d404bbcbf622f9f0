"""One attempt at one trial: set up, take each turn and check it, check the whole, tear down, and give a verdict."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Literal

from taximeter.concurrency import one_thread
from taximeter.errors import AgentError, NoVerdictError, UsageError
from taximeter.evals.cases import Case, Check
from taximeter.evals.checks.running import NO_STATE, run_checks, users_traceback
from taximeter.metering.scope import entered, scope_for
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Call, CheckResult, Complaint, Stop, Trace, Trial, TurnLog, Verdict
from taximeter.redaction import redact
from taximeter.run.timeouts import within_time
from taximeter.targets.base import TargetError

DEFAULT_TIMEOUT = 600.0
# The SDKs raise these before any request when they have no key.
_NO_KEY = re.compile(
    r"Could not resolve authentication method|Missing credentials\. Please pass|api_key client option must be set"
)


@dataclass(slots=True)
class Attempt:
    """A trial as one attempt left it, with what the scheduler needs to decide on another."""

    trial: Trial
    lost: bool = False
    """The provider's trouble kept it from a verdict, so it is worth another attempt."""
    failed_requests: int = 0
    answered: int = 0
    """How many requests the provider did answer."""


class TrialInProgress(ABC):
    """Checks a conversation turn by turn, for the length of one attempt. A subclass says where the turns come from.

    It gathers what happens as it goes, so that there is a trial to report after a timeout too.
    """

    def __init__(self, case: Case, meter: TrialMeter) -> None:
        self._case, self._meter = case, meter
        self._phase = "setup"
        """Who is at work, and so to blame for a crash or a timeout: `agent`, `fixture`, a check and so on."""
        self._late_phase: str | None = None
        """The phase in which the time ran out, if it blocked the loop and so could not be stopped."""
        self._turns: list[TurnLog] = []
        self._results: list[CheckResult] = []
        self._failures: list[Complaint] = []
        self._errors: list[Complaint] = []
        self._traceback: str | None = None
        self._state: object = NO_STATE
        self._notes: list[str] = []
        self._ended_by: Literal["user", "max_turns", "stop_at"] | None = None

    async def attempt(self, unowned: TrialMeter) -> Attempt:
        """`unowned` has the run's calls with no owner, whose outages may be what this trial fails on."""
        meter, started_at, began = self._meter, time.time(), time.monotonic()
        with entered(scope_for(meter)), one_thread() if self._case.fixture else nullcontext():
            try:
                self._deadline = meter.clock.now() + self._timeout
                if overrun := await within_time(self._converse(), meter, self._timeout, self._failures):
                    self._phase = self._late_phase or self._phase
                    self._blame(overrun)
            finally:
                try:
                    await self._tear_down()
                finally:
                    meter.close()
        if self._failures:
            meter.errors.adopt(unowned.errors, began)
        return self._conclude(started_at, time.monotonic() - began)

    async def _converse(self) -> None:
        case = self._case
        try:
            await self._set_up()
            while await self._take_turn():
                if (number := len(self._turns)) <= len(case.turns):
                    await self._check(case.turns[number - 1].checks, number)
            if self._is_whole():
                await self._check(case.checks, None)
        except (asyncio.CancelledError, KeyboardInterrupt):
            raise
        except BaseException as error:  # sys.exit() in an agent must not end the run.
            self._crashed(error)

    @property
    def _timeout(self) -> float:
        return DEFAULT_TIMEOUT

    @abstractmethod
    async def _set_up(self) -> None: ...

    @abstractmethod
    async def _take_turn(self) -> bool:
        """Add a turn to `_turns`. False when there is none to check."""

    @abstractmethod
    def _is_whole(self) -> bool:
        """Whether the conversation can be checked as a whole. If it cannot, the trial must already say why."""

    @abstractmethod
    def _evidence(self, turn: int | None) -> tuple[Trace, str]:
        """The trace and the reply of one turn, or of the whole conversation."""

    @abstractmethod
    async def _tear_down(self) -> None: ...

    def _enter(self, phase: str) -> None:
        if self._late_phase is None and self._meter.clock.now() > self._deadline:
            self._late_phase = self._phase
        self._phase = phase

    def _start_check(self, name: str) -> None:
        self._enter(f"check {name!r}")

    def _calls(self) -> list[Call]:
        """The trial's trace, with keys redacted."""
        return self._meter.calls()

    async def _check(self, checks: Sequence[Check], turn: int | None) -> None:
        if not checks:
            return
        outcomes = await run_checks(
            checks, *self._evidence(turn), turn=turn, state=self._state, starting=self._start_check
        )
        self._results += outcomes.results
        self._failures += map(self._at_turn, outcomes.complaints) if turn else outcomes.complaints
        self._errors += map(self._at_turn, outcomes.errors) if turn else outcomes.errors
        self._traceback = self._traceback or outcomes.traceback

    @property
    def _has_several_turns(self) -> bool:
        return len(self._case.turns) > 1 or bool(self._case.user)

    def _at_turn(self, complaint: Complaint) -> Complaint:
        number = len(self._turns)
        prefix = f"turn {number}: " if number and self._has_several_turns else ""
        return Complaint(prefix + complaint, complaint.call_id, number or None, complaint.crash)

    def _blame(self, text: str) -> None:
        """Note what went wrong just now: a FAIL if the agent was at work, and otherwise an ERROR."""
        if self._phase == "agent":
            self._failures.append(self._at_turn(Complaint(f"the agent {text}", crash=True)))
        else:
            self._errors.append(Complaint(f"the {self._phase} {text}"))

    def _crashed(self, error: BaseException) -> None:
        details = error.log if isinstance(error, TargetError) else str(error)
        self._meter.errors.note_crash()
        if isinstance(error, UsageError):
            self._meter.halt(Stop("usage", redact(details)))
        elif no_key := _NO_KEY.search(details):
            self._meter.halt(Stop("usage", f"the agent's SDK has no API key ({no_key[0]}); set it, or put it in .env"))
        elif isinstance(error, NoVerdictError) and self._phase == "simulated user":
            self._blame(str(error))
        elif isinstance(error, AgentError):
            self._blame(f"gave no reply: {error}")
            self._traceback = self._traceback or (details if isinstance(error, TargetError) else None)
        else:
            self._blame(f"raised {type(error).__name__}: {details}".removesuffix(": "))
            self._traceback = self._traceback or users_traceback(error)

    def _conclude(self, started_at: float, seconds: float) -> Attempt:
        meter, errors = self._meter, self._meter.errors
        verdict, complaints = self._verdict()
        trial = Trial(
            case=self._case.name,
            number=meter.trial_id.trial if meter.trial_id else 1,
            verdict=verdict,
            turns=tuple([TurnLog(redact(each.prompt), each.reply and redact(each.reply)) for each in self._turns]),
            complaints=tuple(each.reworded(redact(each)) for each in complaints),
            checks=() if meter.problem or errors.outages else tuple(map(_redacted, self._results)),
            traceback=None if meter.problem or errors.outages else self._traceback and redact(self._traceback),
            ended_by=self._ended_by,
            notes=tuple(map(redact, self._notes)),
            trace=Trace(self._calls()),
            started_at=started_at,
            seconds=seconds,
        )
        # A dropped request that was then answered still leaves a cost check unable to tell.
        in_doubt = bool(errors.outages) or (errors.failed > 0 and not trial.cost.complete)
        return Attempt(trial, verdict == "error" and in_doubt and not meter.problem, errors.failed, errors.answered)

    def _verdict(self) -> tuple[Verdict, list[Complaint]]:
        """The meter's word comes first: the agent may have swallowed the error, or crashed because of it."""
        if self._meter.problem:
            return "error", [Complaint(self._meter.problem)]
        if outages := self._meter.errors.outages:
            messages = dict.fromkeys(outage.message for outage in outages.values())
            return "error", [*map(Complaint, messages), *self._errors]
        if self._failures:
            return "fail", [*self._failures, *self._errors]
        return ("error" if self._errors else "pass"), self._errors


def _redacted(result: CheckResult) -> CheckResult:
    return CheckResult(redact(result.name), result.turn, result.verdict, redact(result.reason))
