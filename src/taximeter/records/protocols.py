"""`Sink`, through which the store and the reports hear of a run, and the values that its events carry."""

from collections.abc import Mapping
from typing import NamedTuple

from taximeter.records.call import Call
from taximeter.records.run import CaseResult, Run
from taximeter.records.trial import Trial


class TrialId(NamedTuple):
    """The trial in which a call was made."""

    case: str
    trial: int


class SavedResponse(NamedTuple):
    """A paid response, kept so that its trial can run again without buying it again."""

    request_key: str
    content_type: str
    body: bytes


class Sink:
    """Hears what a run does; a subclass takes the events that it needs. All that it is given is already redacted.

    `call_started` and `call_finished` come from any thread, with no trial id for a call that has no owner.
    A call that a second attempt at a trial reuses is finished twice under one id, and counts once.
    """

    def run_started(self, run: Run, fingerprints: Mapping[str, str]) -> None:
        """`run` has no cases yet; `fingerprints` has each case's, by name. A resumed run starts again under its id."""

    def trials_planned(self, count: int) -> None:
        """Another `count` trials are about to run."""

    def call_started(self, trial_id: TrialId | None, call: Call) -> None:
        """The request is leaving. `call` is how it must be counted if it never finishes: lost, cost unknown."""

    def call_finished(self, trial_id: TrialId | None, call: Call, saved_response: SavedResponse | None) -> None:
        """Its tool calls have no results yet: those arrive in the messages of later calls."""

    def trial_finished(self, trial: Trial) -> None:
        """Calls made under its id that are not in its trace belong to the run's `other_calls`."""

    def case_finished(self, case: CaseResult) -> None:
        """Once per case, in the suite's order."""

    def run_finished(self, run: Run) -> None:
        """Also after an interrupt or an early stop."""
