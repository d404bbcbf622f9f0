"""Where trials run. This one runs them in this process."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from taximeter.evals.attempt import Attempt, attempt_trial
from taximeter.evals.cases import Case
from taximeter.evals.subjects import Subject
from taximeter.metering.cassettes import Cassettes
from taximeter.metering.ledger import Ledger, Saboteur
from taximeter.metering.policy import Policy
from taximeter.records import Call, Place, Receipt, Sink


class Player(Protocol):
    async def play(self, case: Case, number: int, sink: Sink, reusable: list[tuple[Call, Receipt]]) -> Attempt:
        """Tell `sink` of each call as it starts and finishes, so that none is lost if the attempt is."""
        ...

    async def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class LocalPlayer:
    subjects: Mapping[str, Subject]
    """By case name."""
    policy: Policy
    cassettes: Cassettes | None = None
    ignore: Sequence[re.Pattern[str]] = ()
    saboteur: Saboteur | None = None

    async def play(self, case: Case, number: int, sink: Sink, reusable: list[tuple[Call, Receipt]]) -> Attempt:
        place = Place(case.name, number)
        tape = self.cassettes.tape(place, self.ignore) if self.cassettes else None
        ledger = Ledger(self.policy, sink, place, tape, reusable, self.ignore, self.saboteur)
        whole = False
        try:
            attempt = await attempt_trial(case, self.subjects[case.name], ledger)
            whole = attempt.trial.verdict != "error"
            return attempt
        finally:
            if self.cassettes and tape:
                self.cassettes.save(place, tape, whole=whole)

    async def close(self) -> None:
        for subject in {id(subject): subject for subject in self.subjects.values()}.values():
            await subject.close()
