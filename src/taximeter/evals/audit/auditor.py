"""Runs an audit's trials: the clean pass, and each sabotage until a case notices it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from taximeter.evals.attempt import Attempt
from taximeter.evals.audit.findings import Probe
from taximeter.evals.audit.planning import Experiment, Witness
from taximeter.evals.audit.sabotage import Sabotage, Tamperer
from taximeter.evals.audit.side_effects import Guard, SideEffects
from taximeter.evals.cases import Case
from taximeter.evals.journal import Journal
from taximeter.evals.players import LocalPlayer
from taximeter.evals.retries import Retries
from taximeter.evals.spool import Spool
from taximeter.metering.ledger import Ledger
from taximeter.records import Place, Sink, Stop, Trial

T = TypeVar("T")


class Auditor:
    """Keeps each trial as it finishes, so that all of them can be read after an interrupt."""

    def __init__(
        self,
        player: LocalPlayer,
        side_effects: SideEffects,
        *,
        journal: Journal,
        strays: Ledger,
        sinks: Sequence[Sink],
        concurrency: int,
    ) -> None:
        self.clean: dict[str, Trial] = {}
        self._probes: dict[Sabotage, list[Probe]] = {}
        self._player, self._policy, self._side_effects = player, player.policy, side_effects
        self._journal, self._strays, self._sinks, self._concurrency = journal, strays, sinks, concurrency
        self._retries, self._spool = Retries(player.policy), Spool()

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
            while not self._policy.stop and (item := next(queue, None)):
                await run(item)

        async with asyncio.TaskGroup() as workers:
            for _ in range(min(len(items), self._concurrency)):
                workers.create_task(work())

    async def _experiment(self, experiment: Experiment) -> None:
        probes = self._probes[experiment.sabotage] = []
        for witness in experiment.witnesses:
            probes.append(await self._probe(experiment.sabotage, witness))
            if probes[-1].outcome == "noticed" or self._policy.stop:
                return

    async def _probe(self, sabotage: Sabotage, witness: Witness) -> Probe:
        tamperers: list[Tamperer] = []

        def attempt() -> Awaitable[Attempt]:
            tamperers.append(tamperer := Tamperer(sabotage, self._side_effects))
            return self._play(tamperer.sparing_checks(witness.case), f"[{sabotage}] {witness.case.name}", tamperer)

        trial = await self._trial(attempt)
        if self._strays.aborted:
            # Calls with no owner are refused from now on, and that alone may have failed the trial.
            return Probe(witness, trial, "undecided", f"in a call with no owner, {self._strays.problem}")
        return Probe.of(witness, trial, tamperers[-1].changed)

    async def _play(self, case: Case, name: str, guard: Guard) -> Attempt:
        player = replace(self._player, subjects={name: self._player.subjects[case.name]}, saboteur=guard)
        return await player.play(replace(case, name=name), 1, self._journal, self._journal.reusable(Place(name, 1)))

    async def _trial(self, attempt: Callable[[], Awaitable[Attempt]]) -> Trial:
        trial = await self._retries.persist(attempt)
        if self._strays.aborted:
            self._policy.halt(Stop("usage", f"in a call with no owner, {self._strays.problem}"))
        for sink in (self._journal, *self._sinks):
            sink.trial_finished(trial)
        return self._spool.keep(trial)
