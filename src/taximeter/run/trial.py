"""Plays one case against one session: setup, each turn and its checks, the checks on the whole, teardown."""

import asyncio
import re
import time
from collections.abc import Sequence
from typing import Literal

from taximeter.concurrency import call_either
from taximeter.errors import AgentError, UsageError
from taximeter.evals.cases import Case, Check
from taximeter.evals.checks.base import visible_calls
from taximeter.evals.checks.limits import TimedTrace
from taximeter.evals.checks.running import run_checks, users_traceback
from taximeter.metering.provider_errors import halt, note_outcome
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Call, Complaint, Session, Stop, TurnLog
from taximeter.redaction import redact
from taximeter.targets.command import CommandError
from taximeter.targets.python import Target

Phase = Literal["setup", "agent", "checks", "teardown"]

_READ_APIS = ("messages", "chat", "responses", "manual")
# The SDKs raise these before any request when they have no key.
_NO_KEY = re.compile(
    r"Could not resolve authentication method|Missing credentials\. Please pass|api_key client option must be set"
)


class Conversation:
    """Gathers what happened as it goes, so that it can be read after a timeout too."""

    def __init__(self, case: Case, target: Target, meter: TrialMeter) -> None:
        self.turns: list[TurnLog] = []
        self.complaints: list[Complaint] = []
        self.errors: list[Complaint] = []
        self.traceback: str | None = None
        self.phase: Phase = "setup"
        self._case, self._target, self._meter = case, target, meter
        self._session: Session | None = None
        self._set_up = False

    async def play(self) -> None:
        try:
            if self._case.setup:
                await call_either(self._case.setup)
            self._set_up, self.phase = True, "agent"
            self._session = await self._target.open()
            await self._talk(self._session)
        except (asyncio.CancelledError, KeyboardInterrupt):
            raise
        except BaseException as error:  # sys.exit() in an agent must not end the run
            self._crashed(error)

    async def clean_up(self) -> None:
        self.phase = "teardown"
        steps = [self._session.close if self._session else None, self._case.teardown if self._set_up else None]
        for step in filter(None, steps):
            try:
                await call_either(step)
            except (Exception, SystemExit) as error:
                self._crashed(error)

    def blame(self, text: str) -> None:
        """Note what went wrong just now: a FAIL if the agent was at work, and otherwise an ERROR.

        Stored trials tell a crash from a check's complaint by these words alone: see `diagnosis.crashes`.
        """
        if self.phase == "agent":
            self.complaints.append(self._at_turn(Complaint(f"the agent {text}")))
        else:
            self.errors.append(Complaint(f"the {self.phase} {text}"))

    async def _talk(self, session: Session) -> None:
        meter, total_seconds, reply = self._meter, 0.0, ""
        for number, turn in enumerate(self._case.conversation, 1):
            meter.turn, self.phase = number, "agent"
            self.turns.append(TurnLog(turn.prompt, None))
            began = time.monotonic() - meter.excused_seconds
            reply = await session.send(turn.prompt)
            seconds = time.monotonic() - meter.excused_seconds - began
            total_seconds += seconds
            self.turns[-1] = TurnLog(turn.prompt, reply)
            if meter.problem or meter.outages:
                return
            if turn.checks:
                await self._check(turn.checks, reply, seconds, number)
            if self.complaints or self.errors:
                # The later prompts assume that this turn went right, and they cost money.
                self._is_metered(meter.calls(verbatim=True))
                return
        await self._check(self._case.checks, reply, total_seconds, None)

    async def _check(self, checks: Sequence[Check], reply: str, seconds: float, turn: int | None) -> None:
        self.phase = "checks"
        calls = [call for call in self._meter.calls(verbatim=True) if turn in (None, call.turn)]
        if turn is None and not self._is_metered(calls):
            return
        outcome = await run_checks(checks, TimedTrace(calls, seconds), reply)
        self.complaints += map(self._at_turn, outcome.complaints) if turn else outcome.complaints
        self.errors += map(self._at_turn, outcome.errors) if turn else outcome.errors
        self.traceback = self.traceback or outcome.traceback

    def _is_metered(self, calls: Sequence[Call]) -> bool:
        made = visible_calls(calls)
        if self._case.unmetered or any(call.api in _READ_APIS for call in made):
            return True
        self._meter.note_problem(_why_nothing_was_metered(made, calls))
        return False

    def _at_turn(self, complaint: Complaint) -> Complaint:
        number = len(self.turns)
        prefix = f"turn {number}: " if number and len(self._case.conversation) > 1 else ""
        return Complaint(prefix + complaint, complaint.call_id, number or None)

    def _crashed(self, error: BaseException) -> None:
        details = error.stderr if isinstance(error, CommandError) else str(error)
        if failure := self._meter.free_failure:
            note_outcome(self._meter, failure)
        if isinstance(error, UsageError):
            halt(self._meter, Stop("usage", redact(details)))
        elif no_key := _NO_KEY.search(details):
            halt(self._meter, Stop("usage", f"the agent's SDK has no API key ({no_key[0]}); set it, or put it in .env"))
        elif isinstance(error, AgentError):
            self.blame(f"gave no reply: {error}")
            self.traceback = self.traceback or (details if isinstance(error, CommandError) else None)
        else:
            self.blame(f"raised {type(error).__name__}: {details}".removesuffix(": "))
            self.traceback = self.traceback or users_traceback(error)


def _why_nothing_was_metered(made: Sequence[Call], calls: Sequence[Call]) -> str:
    if made:
        unread = ", ".join(sorted({call.api or "calls in a forked process" for call in made}))
        return f"nothing was metered: taximeter does not read {unread} yet; add such calls with record_call"
    if rejected := [call for call in calls if call.rejected]:
        return f"nothing was metered: the provider rejected every request ({rejected[-1].error})"
    return (
        "nothing was metered. The agent may use an API or an HTTP library that taximeter does not read "
        "(add its calls with record_call), answer from a cache, call from another process or a long-lived worker "
        "thread, or, as a command, ignore ANTHROPIC_BASE_URL and OPENAI_BASE_URL. "
        "If this case expects no model call, give it `unmetered: true`"
    )
