"""Runs the trials that a gate asks for, round by round, and finishes the run with the gate's verdict."""

from bisect import insort
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Protocol

from taximeter.batching import batched
from taximeter.evals.cases import Case
from taximeter.evals.gate.protocol import Gate
from taximeter.metering.trial_meter import TrialMeter
from taximeter.models.clients import clients_for_volume
from taximeter.records import CaseResult, Run, Trial, TrialId
from taximeter.run.lifecycle import OpenRun
from taximeter.run.live_trial import LiveTrial
from taximeter.run.plan import Plan
from taximeter.run.reruns import EarlierAttempts
from taximeter.run.scheduler import Scheduler
from taximeter.run.trial import Attempt, TrialInProgress

_LARGE_RUN_TRIALS = 64


class TrialExecutor(Protocol):
    """Where a run's trials take place: in this process, or on Ray. It is closed after the last one."""

    async def attempt(self, case: Case, number: int) -> Attempt: ...

    async def close(self) -> None: ...


class LocalExecutor:
    """Runs trials in this process. By default they are live, against the plan's targets."""

    def __init__(
        self, run: OpenRun, plan: Plan, new_trial: Callable[[Case, int, TrialMeter], TrialInProgress] | None = None
    ) -> None:
        self._run, self._plan = run, plan
        self._new_trial = new_trial or (lambda case, number, meter: LiveTrial(case, meter, plan.targets[case.name]))

    async def attempt(self, case: Case, number: int) -> Attempt:
        trial_id, attempt = TrialId(case.name, number), None
        meter = self._run.trial_meter(trial_id)
        try:
            attempt = await self._new_trial(case, number, meter).attempt(self._run.unowned)
            return attempt
        finally:
            self._run.save_recording(trial_id, meter.recording, attempt.trial if attempt else None)

    async def close(self) -> None:
        await self._plan.close_targets()


async def run_cases(
    run: OpenRun, plan: Plan, gate: Gate, executor: TrialExecutor | None = None, scheduler: Scheduler | None = None
) -> Run:
    """Start the run and finish it. On an interrupt it is finished as far as it came, and the cancellation goes on."""
    executor = executor or LocalExecutor(run, plan)
    is_large = len(plan.cases) * (run.options.trials or 1) > _LARGE_RUN_TRIALS and not run.options.replay
    async with clients_for_volume() if is_large else nullcontext():
        await run.prepare(plan)
        rounds = _Rounds(run, plan, gate, executor, scheduler or Scheduler(run.limits, plan.concurrency))
        done = run.start(plan.fingerprints)
        try:
            await rounds.run(done)
        finally:
            try:
                await executor.close()  # A service may still call a model while it shuts down.
            finally:
                run.finish(rounds.conclude())
    return run.record


class _Rounds:
    """Holds one run's trials so far. Each round runs those that the gate wants and that are still missing."""

    def __init__(self, run: OpenRun, plan: Plan, gate: Gate, executor: TrialExecutor, scheduler: Scheduler) -> None:
        self._run, self._plan, self._cases = run, plan, plan.cases
        self._gate, self._executor, self._scheduler = gate, executor, scheduler
        self._trials: dict[str, list[Trial]] = {case.name: [] for case in plan.cases}
        self._wanted: Mapping[str, int] = {}
        self._results: list[CaseResult] = []

    async def run(self, done: Sequence[Trial]) -> None:
        for trial in done:
            self._keep(trial)
        # A resumed run may have gaps where trials errored, and a gate must not see those.
        self._wanted = {name: trials[-1].number for name, trials in self._trials.items() if trials}
        await self._round(report=False)
        while not self._run.limits.stop:
            self._wanted = self._gate.wanted(self._trials)
            if not await self._round(report=not self._gate.adaptive):
                break

    def conclude(self) -> Run:
        """The run with its cases and the gate's verdict, however far the trials got."""
        self._wanted = {}
        self._report_finished_cases()
        verdict, notes = self._gate.conclude(self._results)
        record = self._run.record
        return replace(record, verdict=verdict, cases=tuple(self._results), notes=(*record.notes, *notes))

    async def _round(self, *, report: bool) -> int:
        def announce(trial: Trial) -> None:
            self._keep(self._run.trial_finished(trial))
            if report:
                self._report_finished_cases()

        async def run_trial(job: tuple[Case, int]) -> None:
            case, number = job
            side_effects, trial_id = self._plan.side_effects(case), TrialId(case.name, number)
            earlier = EarlierAttempts(trial_id, side_effects, self._run.unclaimed.paid_calls(trial_id))
            trial = await self._scheduler.with_retries(partial(self._executor.attempt, case, number), earlier)
            if side_effects:
                self._run.note_side_effects(each.name for each in trial.trace.tool_calls if each.name in side_effects)
            await batched(partial(announce, trial))

        if count := sum(1 for _ in self._missing()):
            self._run.trials_planned(count)
            await self._scheduler.each(self._missing(), run_trial)
        return count

    def _missing(self) -> Iterator[tuple[Case, int]]:
        for case in self._cases:
            done = {trial.number for trial in self._trials[case.name]}
            yield from ((case, n) for n in range(1, self._wanted.get(case.name, 0) + 1) if n not in done)

    def _keep(self, trial: Trial) -> None:
        insort(self._trials[trial.case], trial, key=attrgetter("number"))

    def _report_finished_cases(self) -> None:
        """In the suite's order, so that two runs' outputs can be compared."""
        while len(self._results) < len(self._cases):
            case = self._cases[len(self._results)]
            if len(self._trials[case.name]) < self._wanted.get(case.name, 0):
                return
            self._results.append(self._gate.judge(case, self._trials))
            self._run.case_finished(self._results[-1])
