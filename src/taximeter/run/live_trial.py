"""Takes a trial's turns with the agent under test, with its fixture, tool rules and simulated user."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from taximeter.batching import lull
from taximeter.concurrency import call_either
from taximeter.evals.cases import Case, all_checks
from taximeter.evals.checks.base import SyncCheck, visible_calls
from taximeter.evals.checks.evidence import may_have_acted
from taximeter.evals.checks.logic import leaves
from taximeter.evals.checks.running import TimedTrace, needs_trace
from taximeter.evals.fixtures import TrialState
from taximeter.evals.simulated_user import Leaving, SimulatedUser
from taximeter.evals.tool_rules import StopAt, ToolResults
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Call, Complaint, Trace, TurnLog
from taximeter.records.call import UNSEEN, is_unread
from taximeter.run.late_calls import finish_open_calls, is_still_calling
from taximeter.run.trial import DEFAULT_TIMEOUT, TrialInProgress
from taximeter.targets.base import Session, Target

_TEARDOWN_SECONDS = 60.0
_UNWIND_SECONDS = 2.0
_LATE_CALL = "the agent went on calling a model while its checks ran, so they saw only part; wait for that work first"


class LiveTrial(TrialInProgress):
    """A trial whose turns are taken now, in a fresh session with the agent under test."""

    def __init__(self, case: Case, meter: TrialMeter, target: Target) -> None:
        super().__init__(case, meter)
        self._target = target
        self._user = SimulatedUser(**case.user) if case.user else None
        self._rules = ToolResults(case.tool_results) if case.tool_results else None
        self._clean_ups: list[Callable[[], object]] = []
        self._seconds: list[float] = []
        self._calls_checked: int | None = None

    @property
    def _timeout(self) -> float:
        return self._case.timeout or DEFAULT_TIMEOUT

    @property
    def _is_passing(self) -> bool:
        """Its checks have run, and nothing has gone wrong so far."""
        return self._calls_checked is not None and not (self._failures or self._errors)

    async def _converse(self) -> None:
        await super()._converse()
        # A judge takes long enough for the agent's background work to go on to another call.
        if not self._is_passing:
            return
        await lull(last=True)
        went_on = self._meter.in_flight or self._agent_calls()[self._calls_checked :]
        if not went_on or not self._checks_may_read_calls():
            return
        await finish_open_calls(self._meter, for_checks=True)
        unchecked = Trace(self._agent_calls()[self._calls_checked :])
        if may_have_acted(unchecked) or not unchecked.cost.complete or any(map(needs_trace, all_checks([self._case]))):
            self._errors.append(Complaint(_LATE_CALL))

    def _checks_may_read_calls(self) -> bool:
        """A judge or the user's own function may read them too."""
        return any(needs_trace(check) or not isinstance(check, SyncCheck) for check in leaves(all_checks([self._case])))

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
            self._stopped_at: Future[Call] = Future()
            self._meter.intercept(StopAt(case.stop_at, self._note_stop))
        self._enter("agent")
        self._session: Session = await self._target.open(self._state)
        self._clean_ups.append(self._session.close)

    async def _take_turn(self) -> bool:
        meter = self._meter
        # Later prompts assume that the earlier turns went right, and they cost money.
        if self._failures or self._errors or self._ended_by or (prompt := await self._next_prompt()) is None:
            return False
        await lull()
        self._enter("agent")
        self._turns.append(TurnLog(prompt, None))
        meter.start_turn(len(self._turns))
        began = meter.clock.now()
        reply = await (self._send_until_stopped(prompt) if self._case.stop_at else self._session.send(prompt))
        self._turns[-1] = TurnLog(prompt, reply)
        self._seconds.append(meter.clock.now() - began)
        if await is_still_calling(meter):
            await finish_open_calls(meter, for_checks=self._checks_may_read_calls())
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
        if self._is_passing and self._meter.in_flight and self._checks_may_read_calls():
            self._errors.append(Complaint(_LATE_CALL))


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
