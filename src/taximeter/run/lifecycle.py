"""Sets the meter up around a run, from before its agent is imported until its last call is counted."""

from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Self

from taximeter.evals.gate.protocol import Gate
from taximeter.evals.suite import Suite
from taximeter.metering import tap
from taximeter.metering.backoff import Backoff
from taximeter.metering.cassettes import Cassettes
from taximeter.metering.limits import RunLimits
from taximeter.metering.scope import catching_unowned, entered, scope_for
from taximeter.metering.trial_meter import TrialMeter
from taximeter.models.clients import clients_for_volume
from taximeter.records import Run, RunKind, Sink, TrialId, format_dollars
from taximeter.run.executor import LocalExecutor, TrialExecutor
from taximeter.run.keys import stand_in_keys
from taximeter.run.options import Options, compiled
from taximeter.run.plan import Plan
from taximeter.run.resuming import resume
from taximeter.run.scheduler import Scheduler
from taximeter.run.strays import with_unowned_notes
from taximeter.run.unclaimed_calls import UnclaimedCalls

_LARGE_RUN_TRIALS = 64
_STRAYS = TrialId("(calls with no owner)", 1)


class Harness:
    """Load suites and `plan` inside the `with` block, then `run` once."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.limits = RunLimits(stream_usage=options.stream_usage, budget=options.cap(), backoff=Backoff())
        self.unclaimed = UnclaimedCalls()
        self.cassettes = _cassettes(options)
        self._ignore = compiled(options.replay_ignore)
        recording = self.cassettes.recording(_STRAYS, self._ignore) if self.cassettes else None
        self._unowned = TrialMeter(
            self.limits, self.unclaimed, recording=recording, ignore=self._ignore, outages=self.limits.unowned_outages
        )
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        if self.options.replay:
            self._cleanup.enter_context(stand_in_keys())
        tap.install()
        self._cleanup.enter_context(catching_unowned(scope_for(self._unowned)))
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    @property
    def unowned(self) -> TrialMeter:
        """Where the calls with no owner go."""
        return self._unowned

    def plan(self, suites: Sequence[Suite]) -> Plan:
        plan = Plan.of(suites, self.options)
        self.limits.pricer = plan.pricer
        self._ignore = [*self._ignore, *(pattern for suite in suites for pattern in compiled(suite.replay_ignore))]
        if self.cassettes:
            for case in plan.cases:
                self.cassettes.check(case.name)
        if not self.options.replay:
            for model in plan.models:
                model.check()
        return plan

    def local_executor(self, plan: Plan) -> LocalExecutor:
        return LocalExecutor(plan.targets, self.limits, self.cassettes, self._ignore)

    async def run(
        self,
        plan: Plan,
        gate: Gate,
        sinks: Sequence[Sink],
        *,
        kind: RunKind = "eval",
        executor: TrialExecutor | None = None,
    ) -> Run:
        """On an interrupt the sinks still get the run as far as it came, and the cancellation goes on."""
        is_large = len(plan.cases) * (self.options.trials or 1) > _LARGE_RUN_TRIALS and not self.options.replay
        async with clients_for_volume() if is_large else nullcontext():
            return await self._run(plan, gate, sinks, kind, executor or self.local_executor(plan))

    async def _run(self, plan: Plan, gate: Gate, sinks: Sequence[Sink], kind: RunKind, executor: TrialExecutor) -> Run:
        run = Run(kind=kind, suite=self.options.name)
        resumed = resume(run, plan, self.options.store_folder) if self.options.resume else None
        if resumed:
            run, self.limits.budget = resumed.run, self.options.cap(resumed.spent)
        sinks = [*self.options.store_sinks(), *sinks]
        runner = Scheduler(
            plan.cases,
            gate,
            executor,
            limits=self.limits,
            unclaimed=self.unclaimed,
            sinks=sinks,
            concurrency=plan.concurrency,
            finished=resumed.trials if resumed else (),
        )
        with entered(scope_for(self._unowned)):
            for model in plan.models:
                await model.prepare()
        for sink in sinks:
            sink.run_started(run, plan.fingerprints)
        self.unclaimed.connect(sinks)
        if resumed:
            self.unclaimed.inherit(resumed.other_calls, dict(resumed.stored.saved_responses))
        on_import = len(self._unowned.calls())
        try:
            await runner.run_trials()
        finally:
            self._unowned.close()
            run = self._with_cassette_notes(runner.conclude(run))
            run = with_unowned_notes(run, plan.cases, self._unowned.calls()[on_import:])
            for sink in sinks:
                sink.run_finished(run)
            await executor.close()
        return run

    def _with_cassette_notes(self, run: Run) -> Run:
        cassettes, cost, problems = self.cassettes, run.cost, []
        if cassettes and self._unowned.recording:
            cassettes.save(_STRAYS, self._unowned.recording, whole=False)
        if self._unowned.problem and not run.stop:
            problems.append(f"in a call with no owner, {self._unowned.problem}")
        if cassettes and cassettes.problem:
            problems.append(cassettes.problem)
        notes = [*run.notes, *problems]
        if cassettes and cassettes.mode == "record" and cost.spent != cost.dollars:
            notes.append(
                f"reusing the cassettes in {self.options.record} saved {format_dollars(cost.dollars - cost.spent)}"
            )
        return replace(run, notes=tuple(notes), verdict="error" if problems and run.verdict == "pass" else run.verdict)


def _cassettes(options: Options) -> Cassettes | None:
    if options.replay:
        return Cassettes(Path(options.replay), "replay")
    return Cassettes(Path(options.record), "afresh" if options.rerecord else "record") if options.record else None
