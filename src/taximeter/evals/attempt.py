"""One attempt at one trial: the conversation under a clock, and its verdict."""

import asyncio
import time
from dataclasses import dataclass

from taximeter.evals.cases import Case
from taximeter.evals.conversation import Conversation
from taximeter.evals.subjects import Subject
from taximeter.metering.ledger import Ledger
from taximeter.metering.scope import entered, scope_for
from taximeter.records import Complaint, Trace, Trial, TurnLog, Verdict
from taximeter.redaction import redact

DEFAULT_TIMEOUT = 600.0

_WATCH_SECONDS = 1.0
_CANCEL_SECONDS = 1.0
_TEARDOWN_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class Attempt:
    trial: Trial
    lost: bool = False
    """The provider's trouble kept it from a verdict, so it is worth another attempt."""
    failed_requests: int = 0
    bought: int = 0
    """How many calls the provider did answer."""


async def attempt_trial(case: Case, subject: Subject, ledger: Ledger) -> Attempt:
    """`ledger` is new, and has the trial's place."""
    conversation = Conversation(case, subject, ledger)
    started_at, began = time.time(), time.monotonic()
    with entered(scope_for(ledger)):
        try:
            await _supervise(conversation, ledger, case.timeout or DEFAULT_TIMEOUT)
        finally:
            try:
                async with asyncio.timeout(_TEARDOWN_SECONDS):
                    await conversation.clean_up()
            except TimeoutError:
                conversation.blame(f"timed out after {_TEARDOWN_SECONDS:g} s")
            finally:
                ledger.close()
    verdict, complaints = _verdict(conversation, ledger)
    trial = Trial(
        case=case.name,
        number=ledger.place.trial if ledger.place else 1,
        verdict=verdict,
        turns=tuple(TurnLog(redact(turn.prompt), turn.reply and redact(turn.reply)) for turn in conversation.turns),
        complaints=tuple(Complaint(redact(text), text.call_id, text.turn) for text in complaints),
        traceback=None
        if ledger.problem or ledger.outages
        else conversation.traceback and redact(conversation.traceback),
        trace=Trace(ledger.calls()),
        started_at=started_at,
        seconds=time.monotonic() - began,
    )
    # A dropped request that was then answered still leaves a cost check unable to tell.
    in_doubt = bool(ledger.outages) or (ledger.failed_requests > 0 and not trial.cost.complete)
    lost = verdict == "error" and in_doubt and not ledger.problem
    return Attempt(trial, lost, ledger.failed_requests, ledger.bought)


async def _supervise(conversation: Conversation, ledger: Ledger, timeout: float) -> None:
    """Wait for the conversation, in a task of its own so that an agent which ignores cancellation cannot hold us."""
    task, began = asyncio.create_task(conversation.play()), time.monotonic()

    def remaining() -> float:
        return timeout - (time.monotonic() - began - ledger.excused_seconds)

    try:
        while not task.done() and remaining() > 0:
            await asyncio.wait([task], timeout=min(remaining(), _WATCH_SECONDS))
            ledger.excuse_waiting()
            if ledger.problem and not ledger.in_flight:
                return
        if not task.done():
            conversation.blame(f"timed out after {timeout:g} s")
        elif task.cancelled():
            conversation.blame("raised CancelledError")
        elif remaining() < -_WATCH_SECONDS and not conversation.complaints:
            conversation.complaints.append(Complaint(f"the agent took longer than its {timeout:g} s"))
    finally:
        if not task.done():
            ledger.aborted = True
            task.cancel()
            await asyncio.wait([task], timeout=_CANCEL_SECONDS)


def _verdict(conversation: Conversation, ledger: Ledger) -> tuple[Verdict, list[Complaint]]:
    """The pipeline's word comes first: the agent may have swallowed the error, or crashed because of it."""
    if ledger.problem:
        return "error", [Complaint(ledger.problem)]
    if ledger.outages:
        messages = dict.fromkeys(outage.message for outage in ledger.outages.values())
        return "error", [*map(Complaint, messages), *conversation.errors]
    if conversation.complaints:
        return "fail", [*conversation.complaints, *conversation.errors]
    return ("error" if conversation.errors else "pass"), conversation.errors
