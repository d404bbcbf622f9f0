"""Keeps every call that no finished trial has claimed yet, so that the bill loses none."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence

from taximeter.records import Call, SavedResponse, Sink, Trial, TrialId


class UnclaimedCalls(Sink):
    """Holds each call of a run until a finished trial claims it, and passes call events on to the run's sinks.

    What is left at the end is the run's `other_calls`, so every call is counted once.
    """

    def __init__(self) -> None:
        self._sinks: Sequence[Sink] = ()
        self._lock = threading.Lock()
        self._unclaimed: dict[str, Call] = {}
        self._saved_responses: dict[TrialId, dict[str, tuple[Call, SavedResponse]]] = defaultdict(dict)
        self._answered: dict[TrialId, dict[str, Call]] = defaultdict(dict)
        self._left_to: set[TrialId] = set()

    def connect(self, sinks: Sequence[Sink]) -> None:
        """Also tells them of calls that were made before the run began, as when an agent's module was imported."""
        self._sinks = sinks
        for call in self.unclaimed():
            self.call_finished(None, call, None)

    def inherit(
        self,
        calls: Sequence[Call],
        saved_responses: Mapping[TrialId, list[tuple[Call, SavedResponse]]],
        answered: Mapping[TrialId, list[Call]],
    ) -> None:
        """Take over what the run left before it was resumed."""
        self._unclaimed.update((call.id, call) for call in calls)
        for trial_id, paid in saved_responses.items():
            self._saved_responses[trial_id].update((call.id, (call, saved_response)) for call, saved_response in paid)
        for trial_id, earlier in answered.items():
            self._answered[trial_id].update((call.id, call) for call in earlier)

    def leave_to_trial(self, trial_id: TrialId) -> None:
        """Keep none of the finished calls of a trial that has one attempt and always claims them, such as a chat."""
        self._left_to.add(trial_id)

    def call_started(self, trial_id: TrialId | None, call: Call) -> None:
        with self._lock:
            self._unclaimed[call.id] = call
        for sink in self._sinks:
            sink.call_started(trial_id, call)

    def call_finished(self, trial_id: TrialId | None, call: Call, saved_response: SavedResponse | None) -> None:
        with self._lock:
            self._unclaimed[call.id] = call
            if trial_id in self._left_to:
                del self._unclaimed[call.id]
            elif trial_id:
                if not call.rejected:
                    self._answered[trial_id][call.id] = call
                if saved_response:
                    self._saved_responses[trial_id][call.id] = (call, saved_response)
        for sink in self._sinks:
            sink.call_finished(trial_id, call, saved_response)

    def trial_finished(self, trial: Trial) -> None:
        with self._lock:
            self._saved_responses.pop(TrialId(trial.case, trial.number), None)
            self._answered.pop(TrialId(trial.case, trial.number), None)
            for call in trial.trace:
                self._unclaimed.pop(call.id, None)

    def reusable(self, trial_id: TrialId) -> list[tuple[Call, SavedResponse]]:
        with self._lock:
            return list(self._saved_responses.get(trial_id, {}).values())

    def paid_calls(self, trial_id: TrialId) -> list[Call]:
        """The calls of the trial's earlier attempts that were answered, in whole or in part."""
        with self._lock:
            return list(self._answered.get(trial_id, {}).values())

    def unclaimed(self) -> list[Call]:
        with self._lock:
            return list(self._unclaimed.values())
