"""One attempt at one trial: the conversation under a clock, and its verdict."""

import asyncio
import time
from dataclasses import dataclass

from taximeter.evals.cases import Case
from taximeter.metering.scope import entered, scope_for
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Complaint, Trace, Trial, TurnLog, Verdict
from taximeter.redaction import redact
from taximeter.run.supervision import supervise
from taximeter.run.trial import Conversation
from taximeter.targets.python import Target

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


async def attempt_trial(case: Case, target: Target, meter: TrialMeter) -> Attempt:
    """`meter` is new, and has the trial's place."""
    conversation = Conversation(case, target, meter)
    started_at, began = time.time(), time.monotonic()
    with entered(scope_for(meter)):
        try:
            await supervise(conversation, meter, case.timeout or DEFAULT_TIMEOUT)
        finally:
            try:
                async with asyncio.timeout(_TEARDOWN_SECONDS):
                    await conversation.clean_up()
            except TimeoutError:
                conversation.blame(f"timed out after {_TEARDOWN_SECONDS:g} s")
            finally:
                meter.close()
    if conversation.complaints:
        unowned = list(meter.limits.unowned_outages.items())
        meter.outages.update((key, outage) for key, outage in unowned if outage.noted_at > began)
    verdict, complaints = _verdict(conversation, meter)
    trial = Trial(
        case=case.name,
        number=meter.trial_id.trial if meter.trial_id else 1,
        verdict=verdict,
        turns=tuple(TurnLog(redact(turn.prompt), turn.reply and redact(turn.reply)) for turn in conversation.turns),
        complaints=tuple(Complaint(redact(text), text.call_id, text.turn) for text in complaints),
        traceback=None if meter.problem or meter.outages else conversation.traceback and redact(conversation.traceback),
        trace=Trace(meter.calls()),
        started_at=started_at,
        seconds=time.monotonic() - began,
    )
    # A dropped request that was then answered still leaves a cost check unable to tell.
    in_doubt = bool(meter.outages) or (meter.failed_requests > 0 and not trial.cost.complete)
    lost = verdict == "error" and in_doubt and not meter.problem
    return Attempt(trial, lost, meter.failed_requests, meter.bought)


def _verdict(conversation: Conversation, meter: TrialMeter) -> tuple[Verdict, list[Complaint]]:
    """The pipeline's word comes first: the agent may have swallowed the error, or crashed because of it."""
    if meter.problem:
        return "error", [Complaint(meter.problem)]
    if meter.outages:
        messages = dict.fromkeys(outage.message for outage in meter.outages.values())
        return "error", [*map(Complaint, messages), *conversation.errors]
    if conversation.complaints:
        return "fail", [*conversation.complaints, *conversation.errors]
    return ("error" if conversation.errors else "pass"), conversation.errors
