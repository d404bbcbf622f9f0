"""Stores the cases of a session as one run."""

import time
from dataclasses import replace

from taximeter.evals.gate.verdicts import run_verdict
from taximeter.records import Call, CaseResult, Run, Trace
from taximeter.run.options import warn
from taximeter.run.trace_overflow import TraceOverflow
from taximeter.store.writer import StoreSink


class SessionRun:
    def __init__(self, *, keep_text: bool) -> None:
        self._store = StoreSink(keep_text=keep_text, warn=warn)
        self._run = Run(suite="pytest")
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
            self._run,
            verdict=verdict,
            cases=cases,
            notes=tuple(notes),
            other_calls=Trace(self._other_calls),
            seconds=time.time() - self._run.started_at,
        )
        self._store.run_started(self._run, self._fingerprints)
        self._store.run_finished(run)
        return run.id
