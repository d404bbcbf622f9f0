"""A trial that runs again runs its tools again. That is said, and is refused for tools with side effects."""

import time
from collections.abc import Collection, Iterable
from dataclasses import replace

from taximeter.records import Call, Complaint, Trial, TrialId
from taximeter.wording import listed


class RerunNote(str):
    """A trial's note that it ran its tools a second time. The run finds such notes by their type."""


class EarlierAttempts:
    """The tools that were handed to the agent in a trial's earlier attempts, also before the run was resumed."""

    def __init__(self, trial_id: TrialId, side_effects: Collection[str] = (), calls: Iterable[Call] = ()) -> None:
        self._trial_id, self._side_effects = trial_id, side_effects
        self._tools: dict[str, None] = {}
        self.add(calls)

    def add(self, calls: Iterable[Call]) -> None:
        for call in calls:
            self._tools.update((tool.name, None) for tool in (*call.provider_tool_calls, *call.tool_calls))

    def refusal(self, last: Trial | None = None) -> Trial | None:
        """The trial as it must stay, if it may not run again. `last` is its last attempt, where that is at hand."""
        if not (ran := [repr(tool) for tool in self._tools if tool in self._side_effects]):
            return None
        trial = last or Trial(
            case=self._trial_id.case, number=self._trial_id.trial, verdict="error", started_at=time.time()
        )
        reason = Complaint(f"it was not run again, because {listed(ran)} under side_effects had already run")
        return replace(trial, complaints=(*trial.complaints, reason))

    def noted(self, trial: Trial) -> Trial:
        if not self._tools:
            return trial
        tools = listed([*map(repr, self._tools)])
        note = RerunNote(f"this trial was run again, after an earlier attempt had already run {tools}")
        return replace(trial, notes=tuple(dict.fromkeys((*trial.notes, note))))
