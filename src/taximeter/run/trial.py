"""One attempt at one trial: set up, take each turn and check it, check the whole, tear down, and give a verdict."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal

from taximeter.concurrency import call_either, one_thread
from taximeter.errors import AgentError, NoVerdictError, UsageError
from taximeter.evals.cases import Case, Check, all_checks
from taximeter.evals.checks.base import SyncCheck, visible_calls
from taximeter.evals.checks.logic import leaves
from taximeter.evals.checks.running import NO_STATE, TimedTrace, needs_trace, run_checks, users_traceback
from taximeter.evals.fixtures import TrialState
from taximeter.evals.simulated_user import Leaving, SimulatedUser
from taximeter.evals.tool_rules import StopAt, ToolResults
from taximeter.metering.scope import entered, scope_for
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Call, CheckResult, Complaint, Stop, Trace, Trial, TurnLog, Verdict
from taximeter.records.call import UNSEEN, is_unread
from taximeter.redaction import redact, redact_deep
from taximeter.run.late_calls import finish_open_calls
from taximeter.run.timeouts import within_time
from taximeter.targets.base import Session, Target, TargetError

DEFAULT_TIMEOUT = 600.0
_TEARDOWN_SECONDS = 60.0
_UNWIND_SECONDS = 2.0
_LATE_CALL = "the agent went on calling a model while its checks ran, so they saw only part; wait for that work first"
# The SDKs raise these before any request when they have no key.
_NO_KEY = re.compile(
    r"Could not resolve authentication method|Missing credentials\. Please pass|api_key client option must be set"
)


@dataclass(frozen=True, slots=True)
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
            turns=redact_deep(tuple(self._turns)),
            complaints=tuple(each.reworded(redact(each)) for each in complaints),
            checks=() if meter.problem or errors.outages else redact_deep(tuple(self._results)),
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


class LiveTrial(TrialInProgress):
    """A trial whose turns are taken now, in a fresh session with the agent under test."""

    def __init__(self, case: Case, meter: TrialMeter, target: Target) -> None:
        super().__init__(case, meter)
        self._target = target
        self._user = SimulatedUser(**case.user) if case.user else None
        self._rules = ToolResults(case.tool_results) if case.tool_results else None
        self._stopped_at: Future[Call] = Future()
        self._clean_ups: list[Callable[[], object]] = []
        self._seconds: list[float] = []
        self._calls_checked: int | None = None

    @property
    def _timeout(self) -> float:
        return self._case.timeout or DEFAULT_TIMEOUT

    async def _converse(self) -> None:
        await super()._converse()
        # A judge takes long enough for the agent's background work to go on to another call.
        if self._calls_checked is None or self._failures or self._errors:
            return
        went_on = self._meter.in_flight or len(self._agent_calls()) > self._calls_checked
        if went_on and any(map(needs_trace, all_checks([self._case]))):
            self._errors.append(Complaint(_LATE_CALL))

    def _agent_calls(self) -> list[Call]:
        return [call for call in self._meter.calls(verbatim=True) if call.role == "agent"]

    async def _set_up(self) -> None:
        case = self._case
        if case.setup:
            await call_either(case.setup)
        self._clean_ups += [case.teardown] if case.teardown else []
        if case.fixture:
            self._enter("fixture")
            state = TrialState(case.fixture)
            self._clean_ups.append(state.clean_up)
            self._state = await state.make()
        if self._rules:
            self._meter.intercept(self._rules)
        if case.stop_at:
            self._meter.intercept(StopAt(case.stop_at, self._note_stop))
        self._enter("agent")
        self._session: Session = await self._target.open(self._state)
        self._clean_ups.append(self._session.close)

    async def _take_turn(self) -> bool:
        meter = self._meter
        # Later prompts assume that the earlier turns went right, and they cost money.
        if self._failures or self._errors or self._ended_by or (prompt := await self._next_prompt()) is None:
            return False
        self._enter("agent")
        self._turns.append(TurnLog(prompt, None))
        meter.start_turn(len(self._turns))
        began = meter.clock.now()
        reply = await (self._send_until_stopped(prompt) if self._case.stop_at else self._session.send(prompt))
        self._turns[-1] = TurnLog(prompt, reply)
        self._seconds.append(meter.clock.now() - began)
        if meter.in_flight:
            checks = leaves(all_checks([self._case]))
            # A judge or the user's own function may read the trace too.
            reads_trace = any(needs_trace(check) or not isinstance(check, SyncCheck) for check in checks)
            await finish_open_calls(meter, for_checks=reads_trace)
        return not (meter.problem or meter.errors.outages)

    async def _next_prompt(self) -> str | None:
        """The script's, and after that the simulated user's."""
        if len(self._turns) < len(script := self._case.conversation):
            return script[len(self._turns)].prompt
        if self._user is None:
            return None
        self._enter("simulated user")
        asked_at = time.monotonic()
        message = await self._user.next_message(self._turns)
        self._meter.clock.excuse(asked_at)
        if isinstance(message, Leaving):
            self._ended_by = "user"
            self._notes.append(f"the simulated user left: {message.reason}")
        elif len(self._turns) >= self._user.max_turns:
            self._ended_by = "max_turns"
            self._notes.append(f"the simulated user was not done after max_turns ({self._user.max_turns})")
        return None if isinstance(message, Leaving) or self._ended_by else message

    async def _send_until_stopped(self, prompt: str) -> str:
        """When the model asks for a tool under `stop_at`, the reply is whatever it said along with that."""
        sending: asyncio.Future[Any] = asyncio.ensure_future(self._session.send(prompt))
        # Whatever the agent makes of the response that it never got is no fault of its own.
        sending.add_done_callback(lambda done: done.cancelled() or done.exception())
        stopped: asyncio.Future[Any] = asyncio.shield(asyncio.wrap_future(self._stopped_at))
        try:
            await asyncio.wait([sending, stopped], return_when=asyncio.FIRST_COMPLETED)
            if not self._stopped_at.done():
                return str(await sending)
            await asyncio.wait([sending], timeout=_UNWIND_SECONDS)
        finally:
            sending.cancel()
        call, self._ended_by = self._stopped_at.result(), "stop_at"
        tool = next(name for name in call.tools if name in self._case.stop_at)
        self._notes.append(f"stopped before the agent got its call to {tool!r}")
        return call.text

    def _note_stop(self, call: Call) -> None:
        if not self._stopped_at.done():
            self._stopped_at.set_result(call)

    def _is_whole(self) -> bool:
        meter, case = self._meter, self._case
        if meter.problem or meter.errors.outages:
            return False
        calls = self._agent_calls()
        self._calls_checked = len(calls)
        if self._target.traced and not case.unmetered and all(map(is_unread, made := visible_calls(calls))):
            meter.note_problem(_why_nothing_was_metered(made, calls))
        if meter.problem or self._failures or self._errors:
            return False
        self._errors += map(Complaint, self._rules.unfired() if self._rules else ())
        if any(turn.checks for turn in case.turns[len(self._turns) :]):
            self._errors.append(
                Complaint(f"stop_at ended it in turn {len(self._turns)}, so later turns went unchecked")
            )
        return True

    def _evidence(self, turn: int | None) -> tuple[Trace, str]:
        calls = [call for call in self._meter.calls(verbatim=True) if turn in (None, call.turn)]
        seconds = self._seconds[-1] if turn else sum(self._seconds)
        return TimedTrace(calls, seconds, turns=self._turns, traced=self._target.traced), self._turns[-1].reply or ""

    async def _tear_down(self) -> None:
        self._phase = "teardown"
        for clean_up in reversed(self._clean_ups):
            try:
                async with asyncio.timeout(_TEARDOWN_SECONDS) as limit:
                    await call_either(clean_up)
            except (Exception, SystemExit) as error:
                if limit.expired():
                    self._blame(f"timed out after {_TEARDOWN_SECONDS:g} s")
                else:
                    self._crashed(error)


def _why_nothing_was_metered(made: Sequence[Call], calls: Sequence[Call]) -> str:
    if unseen := [call for call in made if call.api == UNSEEN]:
        return f"nothing was metered: {unseen[0].error}"
    if made:
        unread = ", ".join(sorted({call.api or "an unknown API" for call in made}))
        return f"nothing was metered: taximeter does not read {unread} yet; add such calls with record_call"
    if rejected := [call for call in calls if call.rejected]:
        return f"nothing was metered: the provider rejected every request ({rejected[-1].error})"
    return (
        "nothing was metered. The agent may answer from a cache, call from a long-lived worker thread, use a client "
        "that taximeter cannot see (add its calls with record_call) or, as a command, ignore the base-URL variables. "
        "If it only forwards to a service, test that with `service:`"
    )
