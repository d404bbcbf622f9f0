"""Stores the cases of a session as one run."""

import time
from dataclasses import replace

from taximeter.evals.gate.verdicts import run_verdict
from taximeter.records import Call, CaseResult, Run, Trace
from taximeter.run.lifecycle import OpenRun
from taximeter.run.options import Options
from taximeter.run.trace_overflow import TraceOverflow


class SessionRun:
    """Gathers the session's finished cases. It meters nothing itself, since each case was a run of its own."""

    def __init__(self, store: str) -> None:
        self._run = OpenRun("eval", Options(name="pytest", store=store))
        self._overflow = TraceOverflow()
        self._cases: dict[str, CaseResult] = {}
        self._fingerprints: dict[str, str] = {}
        self._other_calls: list[Call] = []

    def add(self, run: Run, fingerprint: str) -> None:
        (case,) = run.cases
        earlier = self._cases.get(case.name)  # a plugin that reruns failed tests has paid for both
        self._other_calls += [call for trial in (earlier.trials if earlier else ()) for call in trial.trace]
        self._other_calls += run.other_calls
        self._cases[case.name] = replace(case, trials=tuple(map(self._overflow.keep, case.trials)))
        self._fingerprints[case.name] = fingerprint

    def save(self) -> str | None:
        """The run's id, unless no case ran."""
        if not (cases := tuple(self._cases.values())):
            return None
        verdict, notes = run_verdict(cases)
        run = replace(
            self._run.record,
            verdict=verdict,
            cases=cases,
            notes=tuple(notes),
            other_calls=Trace(self._other_calls),
            seconds=time.time() - self._run.record.started_at,
        )
        self._run.start(self._fingerprints)
        return self._run.finish(run).id
