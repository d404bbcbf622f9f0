"""Runs an audit's trials: the clean pass, and each sabotage until a case notices it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from taximeter.audit.findings import Probe
from taximeter.audit.planning import Experiment, Witness
from taximeter.audit.sabotage import Sabotage, Tamperer
from taximeter.audit.side_effects import Guard, SideEffects
from taximeter.evals.cases import Case
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Sink, Stop, Trial, TrialId
from taximeter.run.attempt import Attempt
from taximeter.run.executor import LocalExecutor
from taximeter.run.retries import Retries
from taximeter.run.trace_overflow import TraceOverflow
from taximeter.run.unclaimed_calls import UnclaimedCalls

T = TypeVar("T")


class Auditor:
    """Keeps each trial as it finishes, so that all of them can be read after an interrupt."""

    def __init__(
        self,
        executor: LocalExecutor,
        side_effects: SideEffects,
        *,
        unclaimed: UnclaimedCalls,
        unowned: TrialMeter,
        sinks: Sequence[Sink],
        concurrency: int,
    ) -> None:
        self.clean: dict[str, Trial] = {}
        self._probes: dict[Sabotage, list[Probe]] = {}
        self._executor, self._limits, self._side_effects = executor, executor.limits, side_effects
        self._unclaimed, self._unowned, self._sinks, self._concurrency = unclaimed, unowned, sinks, concurrency
        self._retries, self._overflow = Retries(executor.limits), TraceOverflow()

    @property
    def probes(self) -> Mapping[Sabotage, Sequence[Probe]]:
        return self._probes

    async def run_clean(self, cases: Sequence[Case]) -> None:
        async def run(case: Case) -> None:
            guard = Guard(self._side_effects)
            self.clean[case.name] = await self._trial(partial(self._play, case, case.name, guard))

        await self._each(cases, run)

    async def run_sabotaged(self, experiments: Sequence[Experiment]) -> None:
        await self._each(experiments, self._experiment)

    async def _each(self, items: Sequence[T], run: Callable[[T], Awaitable[None]]) -> None:
        queue = iter(items)

        async def work() -> None:
            while not self._limits.stop and (item := next(queue, None)):
                await run(item)

        async with asyncio.TaskGroup() as workers:
            for _ in range(min(len(items), self._concurrency)):
                workers.create_task(work())

    async def _experiment(self, experiment: Experiment) -> None:
        probes = self._probes[experiment.sabotage] = []
        for witness in experiment.witnesses:
            probes.append(await self._probe(experiment.sabotage, witness))
            if probes[-1].outcome == "noticed" or self._limits.stop:
                return

    async def _probe(self, sabotage: Sabotage, witness: Witness) -> Probe:
        tamperers: list[Tamperer] = []

        def attempt() -> Awaitable[Attempt]:
            tamperers.append(tamperer := Tamperer(sabotage, self._side_effects))
            return self._play(tamperer.sparing_checks(witness.case), f"[{sabotage}] {witness.case.name}", tamperer)

        trial = await self._trial(attempt)
        if self._unowned.aborted:
            # Calls with no owner are refused from now on, and that alone may have failed the trial.
            return Probe(witness, trial, "undecided", f"in a call with no owner, {self._unowned.problem}")
        return Probe.of(witness, trial, tamperers[-1].changed)

    async def _play(self, case: Case, name: str, guard: Guard) -> Attempt:
        executor = replace(self._executor, targets={name: self._executor.targets[case.name]}, interceptor=guard)
        return await executor.play(
            replace(case, name=name), 1, self._unclaimed, self._unclaimed.reusable(TrialId(name, 1))
        )

    async def _trial(self, attempt: Callable[[], Awaitable[Attempt]]) -> Trial:
        trial = await self._retries.persist(attempt)
        if self._unowned.aborted:
            self._limits.halt(Stop("usage", f"in a call with no owner, {self._unowned.problem}"))
        for sink in (self._unclaimed, *self._sinks):
            sink.trial_finished(trial)
        return self._overflow.keep(trial)
