"""Plays a trial by reading it: only the checks run, and only judges spend."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from taximeter.evals.cases import Case
from taximeter.evals.checks.base import visible_calls
from taximeter.evals.checks.limits import TimedTrace
from taximeter.evals.checks.running import Outcome, run_checks
from taximeter.grade.transcript import Transcript
from taximeter.metering.limits import RunLimits
from taximeter.metering.scope import entered, scope_for
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Call, Complaint, SavedResponse, Sink, Trace, Trial, TrialId
from taximeter.redaction import redact, redact_deep
from taximeter.run.attempt import DEFAULT_TIMEOUT, Attempt
from taximeter.wording import counted

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class GradingExecutor:
    conversations: Mapping[str, Sequence[Transcript]]
    limits: RunLimits

    async def play(self, case: Case, number: int, sink: Sink, reusable: list[tuple[Call, SavedResponse]]) -> Attempt:
        saved, started_at, began = self.conversations[case.name][number - 1], time.time(), time.monotonic()
        calls = list(saved.trace)
        meter = TrialMeter(self.limits, sink, TrialId(case.name, number), reusable=reusable)
        try:
            with entered(scope_for(meter)):
                async with asyncio.timeout(DEFAULT_TIMEOUT):
                    outcome = await _examine(case, saved, visible_calls(calls), meter)
        except TimeoutError:
            outcome = _no_verdict(f"the checks timed out after {DEFAULT_TIMEOUT:g} s")
        finally:
            meter.close()
        if troubles := [meter.problem] if meter.problem else [outage.message for outage in meter.outages.values()]:
            outcome = _no_verdict(*dict.fromkeys(troubles))
        trial = Trial(
            case=case.name,
            number=number,
            verdict=outcome.verdict,
            turns=redact_deep(saved.turns),
            complaints=tuple(Complaint(redact(c), c.call_id, c.turn) for c in outcome.complaints + outcome.errors),
            traceback=outcome.traceback and redact(outcome.traceback),
            trace=Trace([*_redacted(calls), *meter.calls()]),
            started_at=started_at,
            seconds=time.monotonic() - began,
        )
        return Attempt(trial, bool(meter.outages) and not meter.problem, meter.failed_requests, meter.bought)

    async def close(self) -> None:
        """It holds nothing between trials."""


async def _examine(case: Case, saved: Transcript, calls: Sequence[Call], meter: TrialMeter) -> Outcome:
    if past_failure := saved.past_failure:
        if past_failure.verdict == "fail":
            return Outcome(complaints=past_failure.complaints, traceback=past_failure.traceback)
        return Outcome(errors=past_failure.complaints, traceback=past_failure.traceback)
    if not calls and not case.unmetered:
        return _no_verdict("there is no model call to check; a case that expects none says `unmetered: true`")
    outcomes = []
    for number, (turn, log) in enumerate(zip(case.turns, saved.turns, strict=False), 1):
        meter.turn = number
        outcome = await run_checks(turn.checks, _timed([c for c in calls if c.turn == number]), log.reply or "")
        outcomes.append(_at_turn(outcome, number, several=max(len(case.turns), len(saved.turns)) > 1))
    if len(saved.turns) >= len(case.turns):
        meter.turn = len(saved.turns) or 1
        outcomes.append(await run_checks(case.checks, _timed(calls), _last_reply(saved, calls)))
    elif all(outcome.verdict == "pass" for outcome in outcomes):
        had = counted(len(saved.turns), "turn")
        outcomes.append(_no_verdict(f"the case has {len(case.turns)} turns, but {saved.origin} has only {had} of it"))
    return Outcome(
        tuple(complaint for outcome in outcomes for complaint in outcome.complaints),
        tuple(error for outcome in outcomes for error in outcome.errors),
        next((outcome.traceback for outcome in outcomes if outcome.traceback), None),
    )


def _no_verdict(*causes: str) -> Outcome:
    return Outcome(errors=tuple(map(Complaint, causes)))


def _at_turn(outcome: Outcome, number: int, *, several: bool) -> Outcome:
    def placed(complaints: Sequence[Complaint]) -> tuple[Complaint, ...]:
        return tuple(Complaint(f"turn {number}: {c}" if several else c, c.call_id, number) for c in complaints)

    return replace(outcome, complaints=placed(outcome.complaints), errors=placed(outcome.errors))


def _last_reply(saved: Transcript, calls: Sequence[Call]) -> str:
    if saved.turns:
        return saved.turns[-1].reply or ""
    return next((call.text for call in reversed(calls) if call.parent_id is None and call.stop_reason), "")


def _timed(calls: Sequence[Call]) -> Trace:
    """Turn by turn, so that the pauses of someone chatting are not the agent's time."""
    spans: dict[int, tuple[float, float]] = {}
    for call in calls:
        if call.seconds:
            start, end = spans.get(call.turn, (call.started_at, call.started_at))
            spans[call.turn] = min(start, call.started_at), max(end, call.started_at + call.seconds)
    return TimedTrace(calls, sum(end - start for start, end in spans.values())) if spans else Trace(calls)


def _redacted(calls: Sequence[Call]) -> list[Call]:
    """What each call sends again is redacted once."""
    done: dict[int, object] = {}

    def once(value: T) -> T:
        if id(value) not in done:
            done[id(value)] = redact_deep(value)
        return done[id(value)]  # type: ignore[return-value]

    return [
        replace(
            redact_deep(replace(call, system="", messages=(), offered_tools=())),
            system=once(call.system),
            messages=tuple(map(once, call.messages)),
            offered_tools=once(call.offered_tools),
        )
        for call in calls
    ]
