"""One attempt at one trial: the conversation under a clock, and its verdict."""

import asyncio
import time
from dataclasses import dataclass

from taximeter.evals.cases import Case
from taximeter.evals.conversation import Conversation
from taximeter.evals.subjects import Subject
from taximeter.evals.supervision import supervise
from taximeter.metering.ledger import Ledger
from taximeter.metering.scope import entered, scope_for
from taximeter.records import Complaint, Trace, Trial, TurnLog, Verdict
from taximeter.redaction import redact

DEFAULT_TIMEOUT = 600.0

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
            await supervise(conversation, ledger, case.timeout or DEFAULT_TIMEOUT)
        finally:
            try:
                async with asyncio.timeout(_TEARDOWN_SECONDS):
                    await conversation.clean_up()
            except TimeoutError:
                conversation.blame(f"timed out after {_TEARDOWN_SECONDS:g} s")
            finally:
                ledger.close()
    if conversation.complaints:
        strays = list(ledger.policy.stray_outages.items())
        ledger.outages.update((key, outage) for key, outage in strays if outage.noted_at > began)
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
