"""Meters a chat or a traced program, and stores it as a run of one trial."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Self

from taximeter.metering import tap
from taximeter.metering.limits import RunLimits
from taximeter.metering.scope import Scope
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import CaseResult, Run, Sink, Trace, Trial, TrialId, TurnLog, Verdict
from taximeter.redaction import redact
from taximeter.run.options import Options
from taximeter.run.unclaimed_calls import UnclaimedCalls
from taximeter.wire.prices import Pricer


class MeteredSession:
    def __init__(self, kind: Literal["chat", "trace"], options: Options, pricer: Pricer, sinks: Sequence[Sink]) -> None:
        tap.install()
        self.run = Run(kind=kind, suite=redact(options.name))
        """Whole once the `with` block has ended."""
        self._sinks = [*options.store_sinks(), *sinks]
        self._unclaimed = UnclaimedCalls()
        self._turns: list[TurnLog] = []
        self._began = time.monotonic()
        limits = RunLimits(pricer=pricer, stream_usage=options.stream_usage, budget=options.cap())
        self.meter = TrialMeter(limits, self._unclaimed, TrialId(kind, 1))
        self.scope = Scope(self.meter)

    def __enter__(self) -> Self:
        for sink in self._sinks:
            sink.run_started(self.run, {self.run.kind: ""})
        self._unclaimed.connect(self._sinks)
        return self

    def log_turn(self, prompt: str, reply: str | None) -> None:
        self._turns.append(TurnLog(redact(prompt), reply and redact(reply)))
        self.meter.turn += 1

    def __exit__(self, *exception: object) -> None:
        self.meter.close()
        stop, seconds = self.meter.limits.stop, time.monotonic() - self._began
        verdict: Verdict = "error" if stop else "pass"
        trial = Trial(
            case=self.run.kind,
            verdict=verdict,
            turns=tuple(self._turns),
            trace=Trace(self.meter.calls()),
            started_at=self.run.started_at,
            seconds=seconds,
        )
        case = CaseResult(name=trial.case, verdict=verdict, trials=(trial,))
        self.run = replace(self.run, verdict=verdict, cases=(case,), stop=stop, seconds=seconds)
        for sink in self._sinks:
            sink.trial_finished(trial)
            sink.case_finished(case)
            sink.run_finished(self.run)
