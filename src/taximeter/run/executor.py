"""Where trials run. This one runs them in this process."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from taximeter.evals.cases import Case
from taximeter.metering.cassettes import Cassettes
from taximeter.metering.limits import RunLimits
from taximeter.metering.trial_meter import Interceptor, TrialMeter
from taximeter.records import Call, SavedResponse, Sink, TrialId
from taximeter.run.attempt import Attempt, attempt_trial
from taximeter.targets.python import Target


class TrialExecutor(Protocol):
    async def play(self, case: Case, number: int, sink: Sink, reusable: list[tuple[Call, SavedResponse]]) -> Attempt:
        """Tell `sink` of each call as it starts and finishes, so that none is lost if the attempt is."""
        ...

    async def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class LocalExecutor:
    targets: Mapping[str, Target]
    """By case name."""
    limits: RunLimits
    cassettes: Cassettes | None = None
    ignore: Sequence[re.Pattern[str]] = ()
    interceptor: Interceptor | None = None

    async def play(self, case: Case, number: int, sink: Sink, reusable: list[tuple[Call, SavedResponse]]) -> Attempt:
        trial_id = TrialId(case.name, number)
        recording = self.cassettes.recording(trial_id, self.ignore) if self.cassettes else None
        meter = TrialMeter(self.limits, sink, trial_id, recording, reusable, self.ignore, self.interceptor)
        whole = False
        try:
            attempt = await attempt_trial(case, self.targets[case.name], meter)
            whole = attempt.trial.verdict != "error"
            return attempt
        finally:
            if self.cassettes and recording:
                self.cassettes.save(trial_id, recording, whole=whole)

    async def close(self) -> None:
        for target in {id(target): target for target in self.targets.values()}.values():
            await target.close()
