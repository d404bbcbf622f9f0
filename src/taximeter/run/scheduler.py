"""Runs the trials that a gate asks for, several at once, and tells the sinks."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from taximeter.batching import batched
from taximeter.evals.cases import Case
from taximeter.evals.gate.protocol import Gate
from taximeter.metering.limits import RunLimits
from taximeter.records import CaseResult, Run, Sink, Stop, Trace, Trial, TrialId
from taximeter.run.executor import TrialExecutor
from taximeter.run.retries import Retries
from taximeter.run.trace_overflow import TraceOverflow
from taximeter.run.unclaimed_calls import UnclaimedCalls

# Trials that start together get their answers together, and then queue for the CPU at every call.
_START_AT_ONCE = 16
_START_GAP_SECONDS = 0.006


class Scheduler:
    def __init__(
        self,
        cases: Sequence[Case],
        gate: Gate,
        executor: TrialExecutor,
        *,
        limits: RunLimits,
        unclaimed: UnclaimedCalls,
        sinks: Sequence[Sink],
        concurrency: int,
        finished: Iterable[Trial] = (),
    ) -> None:
        """`finished` are the trials that an earlier leg of the run has done."""
        self._cases, self._gate, self._executor = cases, gate, executor
        self._limits, self._unclaimed, self._sinks, self._concurrency = limits, unclaimed, sinks, concurrency
        self._retries, self._overflow = Retries(limits), TraceOverflow()
        self._trials: dict[str, list[Trial]] = {case.name: [] for case in cases}
        self._wanted: Mapping[str, int] = {}
        self._results: list[CaseResult] = []
        self._began = time.monotonic()
        for trial in finished:
            self._keep(trial)

    async def run_trials(self) -> None:
        try:
            # A resumed run may have gaps where trials errored, and a gate must not see those.
            self._wanted = {name: trials[-1].number for name, trials in self._trials.items() if trials}
            await self._run_round(report=False)
            while not self._limits.stop:
                self._wanted = self._gate.wanted(self._trials)
                if not await self._run_round(report=not self._gate.adaptive):
                    break
        except asyncio.CancelledError:
            self._limits.stop = Stop("interrupted", "interrupted")
            raise

    def conclude(self, run: Run) -> Run:
        """`run` with its cases and its verdict, however far the trials got."""
        self._wanted = {}
        self._report_finished_cases()
        verdict, notes = self._gate.conclude(self._results)
        stop = self._limits.stop
        if stop and stop.cause == "budget" and verdict == "pass":
            stop = None  # it ran out just as the last trial ended
        return replace(
            run,
            verdict="error" if stop and verdict == "pass" else verdict,
            cases=tuple(self._results),
            other_calls=Trace(self._unclaimed.unclaimed()),
            notes=(*run.notes, *notes),
            stop=stop,
            seconds=run.seconds + time.monotonic() - self._began,
        )

    async def _run_round(self, *, report: bool) -> int:
        count = sum(1 for _ in self._missing())
        if count:
            for sink in self._sinks:
                sink.trials_planned(count)
            queue = self._missing()
            async with asyncio.TaskGroup() as workers:
                for started in range(1, min(count, self._concurrency) + 1):
                    worker = workers.create_task(self._work(queue, report=report))
                    if started > _START_AT_ONCE:
                        await asyncio.sleep(_START_GAP_SECONDS)
                        if worker.done():
                            break
        return count

    def _missing(self) -> Iterator[tuple[Case, int]]:
        for case in self._cases:
            done = {trial.number for trial in self._trials[case.name]}
            yield from ((case, n) for n in range(1, self._wanted.get(case.name, 0) + 1) if n not in done)

    async def _work(self, queue: Iterator[tuple[Case, int]], *, report: bool) -> None:
        while not self._limits.stop and (job := next(queue, None)):
            trial = await self._run_trial(*job)
            try:
                await batched(partial(self._announce, trial))
            finally:
                self._keep(self._overflow.keep(trial))
            if report:
                await batched(self._report_finished_cases)

    def _announce(self, trial: Trial) -> None:
        for sink in (self._unclaimed, *self._sinks):
            sink.trial_finished(trial)

    async def _run_trial(self, case: Case, number: int) -> Trial:
        unclaimed, trial_id = self._unclaimed, TrialId(case.name, number)
        return await self._retries.persist(
            lambda: self._executor.play(case, number, unclaimed, unclaimed.reusable(trial_id))
        )

    def _keep(self, trial: Trial) -> None:
        trials = self._trials[trial.case]
        position = len(trials)
        while position and trials[position - 1].number > trial.number:
            position -= 1
        trials.insert(position, trial)

    def _report_finished_cases(self) -> None:
        """In the suite's order, so that two runs' outputs can be compared."""
        while len(self._results) < len(self._cases):
            case = self._cases[len(self._results)]
            if len(self._trials[case.name]) < self._wanted.get(case.name, 0):
                return
            self._results.append(self._gate.judge(case, self._trials))
            for sink in self._sinks:
                sink.case_finished(self._results[-1])
