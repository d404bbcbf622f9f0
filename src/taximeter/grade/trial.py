"""A trial that is read from a transcript: only the checks run, and only judges spend."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from taximeter.evals.cases import Case
from taximeter.evals.checks.trial_trace import TimedTrace, steps_of, visible_calls
from taximeter.grade.transcript import Transcript
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Call, Complaint, Trace
from taximeter.records.call import UNSEEN
from taximeter.records.trial import NOT_KEPT
from taximeter.redaction import redact_deep
from taximeter.run.trial import TrialInProgress
from taximeter.wording import counted

T = TypeVar("T")


class GradedTrial(TrialInProgress):
    """Takes its turns from a transcript. They are already paid for, so all are checked, even after one fails."""

    def __init__(self, case: Case, meter: TrialMeter, transcript: Transcript) -> None:
        super().__init__(case, meter)
        self._transcript, self._saved_calls = transcript, list(transcript.trace)
        self._visible = visible_calls(self._saved_calls)
        self._can_be_checked = False
        self._ended_by, self._notes = transcript.ended_by, list(transcript.notes)
        # A service at a URL leaves its turns, and no call that could be read.
        expected_none = case.unmetered and not self._visible
        self._traced = expected_none or not transcript.turns or any(call.api != UNSEEN for call in self._visible)

    async def _set_up(self) -> None:
        self._phase = "checks"
        if past := self._transcript.past_failure:
            (self._failures if past.verdict == "fail" else self._errors).extend(past.complaints)
            self._traceback = past.traceback
        elif self._traced and not self._visible and not self._case.unmetered:
            cause = "there is no model call to check; a case that expects none says `unmetered: true`"
            self._errors.append(Complaint(cause))
        else:
            self._can_be_checked = True

    async def _take_turn(self) -> bool:
        if not self._can_be_checked or len(self._turns) == len(self._transcript.turns):
            return False
        self._turns.append(self._transcript.turns[len(self._turns)])
        self._meter.start_turn(len(self._turns))
        return True

    def _is_whole(self) -> bool:
        wanted, had = len(self._case.turns), len(self._turns)
        if self._ended_by == "stop_at" and not any(turn.checks for turn in self._case.turns[had:]):
            wanted = had
        if had < wanted and not (self._failures or self._errors):
            cause = f"the case has {wanted} turns, but {self._transcript.origin} has only {counted(had, 'turn')} of it"
            self._errors.append(Complaint(cause))
        never_spoke = bool(self._case.user) and self._transcript.cut_short
        if never_spoke and not (self._failures or self._errors):
            self._errors.append(Complaint(f"in {self._transcript.origin} it ended before the simulated user spoke"))
        return self._can_be_checked and had >= wanted and not never_spoke

    def _evidence(self, turn: int | None) -> tuple[Trace, str]:
        calls = [call for call in self._visible if turn in (None, call.turn)]
        # A traced program has no turns, so its reply is its last answer.
        answers = (call.text for call in reversed(steps_of(calls)) if call.parent_id is None and call.stop_reason)
        trace = TimedTrace(calls, _seconds(calls), self._turns, stored=True, traced=self._traced)
        reply = self._turns[-1].reply if self._turns else next(answers, "")
        return trace, NOT_KEPT if reply is None else reply

    async def _tear_down(self) -> None:
        self._turns = [*self._transcript.turns, *self._transcript.unanswered]

    @property
    def _has_several_turns(self) -> bool:
        return max(len(self._case.turns), len(self._transcript.turns)) > 1

    def _calls(self) -> list[Call]:
        return [*_redacted(self._saved_calls), *self._meter.calls()]


def _seconds(calls: Sequence[Call]) -> float | None:
    """Turn by turn, so that the pauses of someone chatting are not the agent's time."""
    spans: dict[int, tuple[float, float]] = {}
    for call in calls:
        if call.seconds:
            start, end = spans.get(call.turn, (call.started_at, call.started_at))
            spans[call.turn] = min(start, call.started_at), max(end, call.started_at + call.seconds)
    return sum(end - start for start, end in spans.values()) if spans else None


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
