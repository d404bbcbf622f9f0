"""Takes the conversations out of a stored run."""

from dataclasses import replace
from functools import partial

from taximeter.grade.pricing import repriced
from taximeter.grade.transcript import PastFailure, Transcript
from taximeter.records import Call, Complaint, DeferredTrace, Run, Trace, Trial
from taximeter.wire.prices import Pricer

_FROM_LOGS = ("grade", "import")


def conversations_of(run: Run, pricer: Pricer) -> list[Transcript]:
    """A trial that an interrupt left out keeps its place, or labels would go to the wrong ones of those after it."""
    conversations = []
    for case in run.cases:
        trials = {trial.number: trial for trial in case.trials}
        for number in range(1, max(trials, default=0) + 1):
            trial = trials.get(number) or Trial(
                case=case.name, number=number, verdict="error", complaints=(Complaint("it did not finish"),)
            )
            conversations.append(_transcript(trial, run, pricer))
    return conversations


def _transcript(trial: Trial, run: Run, pricer: Pricer) -> Transcript:
    answered = len(trial.turns) - _ends_unanswered(trial, run)
    return Transcript(
        name=trial.case,
        origin=f"run {run.id}",
        turns=trial.turns[:answered],
        trace=DeferredTrace(partial(_agents_calls, trial.trace, pricer)),
        past_failure=_past_failure(trial, run),
        unanswered=trial.turns[answered:],
        cut_short=run.kind not in _FROM_LOGS and any(each.turn and each.verdict != "pass" for each in trial.checks),
        ended_by=trial.ended_by,
        notes=trial.notes,
    )


def _ends_unanswered(trial: Trial, run: Run) -> bool:
    """A log may end with the user's message. A turn that has calls and no reply is one whose reply was not kept."""
    if run.kind not in _FROM_LOGS or len(trial.turns) < 2 or trial.turns[-1].reply is not None:
        return False
    return not any(call.turn == len(trial.turns) for call in trial.trace)


def _agents_calls(trace: Trace, pricer: Pricer) -> list[Call]:
    return [replace(repriced(call, pricer), replayed=True) for call in trace if call.role != "judge"]


def _past_failure(trial: Trial, run: Run) -> PastFailure | None:
    if trial.verdict == "error" and not _only_lacks_a_verdict(trial, run):
        causes = trial.complaints or (Complaint(run.stop.message if run.stop else "it did not finish"),)
        said = tuple(Complaint(f"had no verdict in run {run.id}: {c}", c.call_id, c.turn) for c in causes)
        return PastFailure("error", said, trial.traceback)
    if crashes := tuple(complaint for complaint in trial.complaints if complaint.crash):
        return PastFailure("fail", crashes, trial.traceback)
    if trial.turns and trial.turns[-1].reply is None and run.kind not in _FROM_LOGS:
        return PastFailure("error", (Complaint("the last turn got no reply", None, len(trial.turns)),))
    return None


def _only_lacks_a_verdict(trial: Trial, run: Run) -> bool:
    """The conversation itself is sound. It was imported and never checked, or only its checks went wrong."""
    if not trial.complaints:
        return run.kind == "import"
    undecided = tuple(result.reason for result in trial.checks if result.verdict == "error")
    return all(complaint.endswith(undecided) for complaint in trial.complaints)
