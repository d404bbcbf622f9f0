"""Takes the conversations out of a stored run."""

from dataclasses import replace
from functools import partial

from taximeter.grade.pricing import repriced
from taximeter.grade.transcript import PastFailure, Transcript
from taximeter.records import Call, Complaint, DeferredTrace, Run, Trace, Trial
from taximeter.wire.prices import Pricer


def conversations_of(run: Run, pricer: Pricer) -> list[Transcript]:
    return [
        Transcript(
            name=trial.case,
            origin=f"run {run.id}",
            turns=trial.turns,
            trace=DeferredTrace(partial(_agents_calls, trial.trace, pricer)),
            past_failure=_past_failure(trial, run),
        )
        for trial in run.trials
    ]


def _agents_calls(trace: Trace, pricer: Pricer) -> list[Call]:
    return [replace(repriced(call, pricer), replayed=True) for call in trace if call.role != "judge"]


def _past_failure(trial: Trial, run: Run) -> PastFailure | None:
    if trial.verdict == "error":
        causes = trial.complaints or (Complaint(run.stop.message if run.stop else "it did not finish"),)
        said = tuple(Complaint(f"had no verdict in run {run.id}: {c}", c.call_id, c.turn) for c in causes)
        return PastFailure("error", said, trial.traceback)
    if crashes := tuple(complaint for complaint in trial.complaints if complaint.crash):
        return PastFailure("fail", crashes, trial.traceback)
    if trial.turns and trial.reply is None:
        return PastFailure("error", (Complaint("the last turn got no reply", None, len(trial.turns)),))
    return None
