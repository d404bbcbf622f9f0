"""Runs an audit's trials: the clean pass, and each sabotage until a case notices it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from taximeter.audit.findings import Probe
from taximeter.audit.planning import Experiment, Witness
from taximeter.audit.sabotage import Sabotage, Tamperer
from taximeter.evals.cases import Case
from taximeter.evals.side_effects import Guard, SideEffects
from taximeter.evals.tool_rules import StopAt
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Call, Stop, Trial, TrialId
from taximeter.run.lifecycle import OpenRun
from taximeter.run.live_trial import LiveTrial
from taximeter.run.plan import Plan
from taximeter.run.reruns import EarlierAttempts
from taximeter.run.scheduler import Scheduler
from taximeter.run.trial import Attempt

G = TypeVar("G", bound=Guard)


class AuditTrials:
    """Keeps each trial of one audit as it finishes, so that all of them can be read after an interrupt."""

    def __init__(self, run: OpenRun, plan: Plan, side_effects: SideEffects) -> None:
        self.clean: dict[str, Trial] = {}
        self.probes: dict[Sabotage, list[Probe]] = {}
        self._run, self._plan, self._side_effects = run, plan, side_effects
        self._scheduler = Scheduler(run.limits, plan.concurrency)

    async def run_clean(self, cases: Sequence[Case]) -> None:
        async def run_case(case: Case) -> None:
            self.clean[case.name], _ = await self._trial(case, case.name, lambda: Guard(self._side_effects))

        await self._scheduler.each(cases, run_case)

    async def run_sabotaged(self, experiments: Sequence[Experiment]) -> None:
        await self._scheduler.each(experiments, self._experiment)

    async def _experiment(self, experiment: Experiment) -> None:
        probes = self.probes[experiment.sabotage] = []
        for witness in experiment.witnesses:
            probes.append(await self._probe(experiment.sabotage, witness))
            if probes[-1].outcome == "noticed" or self._run.limits.stop:
                return

    async def _probe(self, sabotage: Sabotage, witness: Witness) -> Probe:
        name, unowned = f"[{sabotage}] {witness.case.name}", self._run.unowned
        trial, tamperer = await self._trial(witness.case, name, lambda: Tamperer(sabotage, self._side_effects))
        if unowned.aborted:
            # Calls with no owner are refused from now on, and that alone may have failed the trial.
            return Probe(witness, trial, "undecided", f"in a call with no owner, {unowned.problem}")
        return Probe.of(witness, trial, tamperer.changed)

    async def _trial(self, case: Case, name: str, new_guard: Callable[[], G]) -> tuple[Trial, G]:
        """The case's trial, stored under `name`, and the guard of its last attempt."""
        run, guards = self._run, list[G]()

        async def attempt() -> Attempt:
            meter = run.trial_meter(TrialId(name, 1))
            guards.append(new_guard())
            guards[-1].allow_stopped(partial(_is_stopped, meter))
            meter.intercept(guards[-1])
            return await LiveTrial(replace(case, name=name), meter, self._plan.targets[case.name]).attempt(run.unowned)

        trial = await self._scheduler.with_retries(attempt, EarlierAttempts(TrialId(name, 1)))
        if run.unowned.aborted:
            run.limits.halt(Stop("usage", f"in a call with no owner, {run.unowned.problem}"))
        return run.trial_finished(trial), guards[-1]


def _is_stopped(meter: TrialMeter, call: Call) -> bool:
    """The meter is asked, and not the case, because `stop_at` is not yet in force during its setup."""
    return any(isinstance(each, StopAt) and each.applies_to(call) for each in meter.interceptors)
