"""The life of a run: one place announces it, makes its trials' meters and has the last word on its verdict."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path

from taximeter.errors import UsageError
from taximeter.evals.cases import Case
from taximeter.evals.suite import Suite
from taximeter.metering import tap
from taximeter.metering.budget import Budget
from taximeter.metering.cassettes import Cassettes
from taximeter.metering.limits import RunLimits
from taximeter.metering.prompt_overflow import PromptOverflow
from taximeter.metering.recording import TrialRecording
from taximeter.metering.scope import Scope, catch_unowned_until_exit, catching_unowned, entered, owner, scope_for
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import (
    CaseResult,
    Cost,
    Run,
    RunKind,
    Sink,
    Stop,
    Trace,
    Trial,
    TrialId,
    TurnLog,
    Verdict,
    format_dollars,
)
from taximeter.records.cost import exactly
from taximeter.redaction import redact
from taximeter.run import notes
from taximeter.run.hangs import refusing_clean_exit
from taximeter.run.keys import stand_in_keys
from taximeter.run.options import Options, compiled
from taximeter.run.plan import Plan, pricer_of
from taximeter.run.resuming import resume
from taximeter.run.trace_overflow import TraceOverflow
from taximeter.run.unclaimed_calls import UnclaimedCalls

_UNOWNED = TrialId("(calls with no owner)", 1)

_had_limited_run = threading.Event()


@contextmanager
def open_run(
    kind: RunKind, options: Options, sinks: Sequence[Sink] = (), limits: RunLimits | None = None
) -> Iterator["OpenRun"]:
    """Meter every model call made inside the block, so load suites and import agents there too.

    Runs that share `limits` share a budget, and stop together.
    """
    _refuse_live_run_in_a_replay(options)
    run = OpenRun(kind, options, sinks, limits)
    if options.replay or run.limits.budget:
        _had_limited_run.set()
    with stand_in_keys() if options.replay else nullcontext():
        tap.install()
        with catching_unowned(scope_for(run.unowned)), refusing_clean_exit():
            yield run


def refuse_later_calls() -> None:
    """For a command that is about to exit: no exit handler or leftover thread may get round a cap or a replay."""
    if _had_limited_run.is_set():
        limits = RunLimits()
        limits.halt(Stop("usage", "the run has ended, and under --budget or --replay no call may follow it"))
        catch_unowned_until_exit(Scope(TrialMeter(limits)))


class OpenRun:
    """A run under way. Call `plan` and `start`, then `trial_meter` and `trial_finished` for each trial, then `finish`.

    It alone tells the sinks, the store among them, what happens. Nothing is stored or shown before `start`.
    """

    def __init__(
        self, kind: RunKind, options: Options, sinks: Sequence[Sink] = (), limits: RunLimits | None = None
    ) -> None:
        self.options = options
        self.limits = limits or options.limits(
            handles_errors=kind not in ("chat", "trace"), budget=_enclosing_budget(options)
        )
        self.record = Run(kind=kind, suite=redact(options.name), variant=options.variant, group=options.group)
        """Only its identity at first, and whole after `finish`."""
        self.started = False
        self.cassettes = cassettes_of(options)
        self.ignore = compiled(options.replay_ignore)
        self.unclaimed = UnclaimedCalls()
        recording = self.recording(_UNOWNED)
        self.unowned = TrialMeter(self.limits, self.unclaimed, recording=recording, ignore=self.ignore)
        """The meter of calls that belong to no trial, such as those made while the agent is imported."""
        self._sinks = [*options.store_sinks(), *sinks]
        self._overflow = TraceOverflow()
        self._cases: Sequence[Case] = ()
        self._side_effects_run = Counter[str]()
        self._began, self._unowned_at_start, self._trials_planned = time.monotonic(), 0, 0

    def use_settings(self, suites: Sequence[Suite]) -> None:
        """Take the suites' prices and `replay_ignore` on top of the options'."""
        self.limits.use_prices(pricer_of(suites, self.options))
        self.ignore = [*self.ignore, *(pattern for suite in suites for pattern in compiled(suite.replay_ignore))]

    def plan(self, suites: Sequence[Suite]) -> Plan:
        """Import the agents, and refuse whatever can be seen to be wrong before anything is spent."""
        self.use_settings(suites)
        return self.adopt(Plan.of(suites, self.options))

    def adopt(self, plan: Plan) -> Plan:
        self._cases = plan.cases
        for case in plan.cases:
            if self.cassettes:
                self.cassettes.check(case.name)
        for model in () if self.options.replay else plan.models:
            model.check()
        return plan

    async def prepare(self, plan: Plan) -> None:
        """Load the plan's models, so that no trial's clock runs during a download."""
        with entered(scope_for(self.unowned)):
            for model in plan.models:
                await model.prepare()

    def start(self, fingerprints: Mapping[str, str]) -> list[Trial]:
        """Announce the run with its cases' fingerprints. Under `--resume`, returns the trials that are already done."""
        resumed = resume(self.record, fingerprints, self.options.store_folder) if self.options.resume else None
        if resumed:
            self.record = resumed.run
        self.started, self._began, self._unowned_at_start = True, time.monotonic(), len(self.unowned.calls())
        for sink in self._sinks:
            sink.run_started(self.record, fingerprints)
        self.unclaimed.connect(self._sinks)
        if not resumed:
            return []
        self.unclaimed.inherit(resumed.other_calls, resumed.stored.saved_responses, resumed.stored.answered)
        if budget := self._budget:
            calls = chain(resumed.other_calls, (call for trial in resumed.trials for call in trial.trace))
            budget.carry_over(calls, self.limits.pricer)
        return resumed.trials

    def trials_planned(self, count: int) -> None:
        self._trials_planned += count
        for sink in self._sinks:
            sink.trials_planned(count)

    def trial_meter(self, trial_id: TrialId, overflow: PromptOverflow | None = None) -> TrialMeter:
        """A new meter for an attempt at this trial, which reuses what earlier attempts paid for."""
        recording, reusable = self.recording(trial_id), self.unclaimed.reusable(trial_id)
        return TrialMeter(
            self.limits,
            self.unclaimed,
            trial_id,
            recording=recording,
            reusable=reusable,
            ignore=self.ignore,
            overflow=overflow,
        )

    def recording(self, trial_id: TrialId) -> TrialRecording | None:
        return self.cassettes.recording(trial_id, self.ignore) if self.cassettes else None

    def save_recording(self, trial_id: TrialId, recording: TrialRecording | None, trial: Trial | None) -> None:
        """Also for an attempt that was interrupted, and so has no `trial`: its calls are paid for."""
        if self.cassettes and recording:
            self.cassettes.save(trial_id, recording, whole=trial is not None and trial.verdict != "error")

    def trial_finished(self, trial: Trial) -> Trial:
        """Announce the trial. Keep the copy that is returned, whose trace may have moved out of memory."""
        for sink in (self.unclaimed, *self._sinks):
            sink.trial_finished(trial)
        return self._overflow.keep(trial)

    def note_side_effects(self, tools: Iterable[str]) -> None:
        self._side_effects_run.update(tools)

    def case_finished(self, case: CaseResult) -> None:
        for sink in self._sinks:
            sink.case_finished(case)

    @exactly
    def finish(self, run: Run) -> Run:
        """Announce the end. `run` is `record` with its cases and the gate's verdict, which may yet be downgraded."""
        self.unowned.close()
        self.save_recording(_UNOWNED, self.unowned.recording, None)
        if self.cassettes:
            self.cassettes.close()
        stop = self.limits.stop
        if stop and stop.cause == "budget" and run.verdict == "pass":
            stop = None  # It ran out just as the last trial ended.
        run = replace(run, other_calls=Trace([*run.other_calls, *self.unclaimed.unclaimed()]), stop=stop)
        unowned, limits_cost = self.unowned.calls()[self._unowned_at_start :], self.options.max_cost_rise is not None
        doubts, remarks = notes.unchecked_calls(run, self._cases, unowned, limits_cost=limits_cost)
        doubts, remarks = self._doubts(run) + doubts, self._remarks(run) + remarks
        self.record = replace(
            run,
            verdict="error" if notes.may_be_green(run) and (stop or doubts) else run.verdict,
            notes=(*run.notes, *doubts, *remarks),
            seconds=run.seconds + time.monotonic() - self._began,
        )
        for sink in self._sinks if self.started else ():
            sink.run_finished(self.record)
        return self.record

    def skip_seconds(self, seconds: float) -> None:
        """Take time off the run's clock, as when it waited for the user."""
        self._began += seconds

    @contextmanager
    def only_trial(self) -> Iterator[tuple[TrialMeter, list[TurnLog]]]:
        """Start and finish a chat or a traced program: a run of one trial, whose turns the caller lists."""
        name = self.record.kind
        self.start({name: ""})
        trial_id, turns = TrialId(name, 1), list[TurnLog]()
        self.unclaimed.leave_to_trial(trial_id)
        meter = self.trial_meter(trial_id, PromptOverflow())
        try:
            with catching_unowned(scope := scope_for(meter)), entered(scope):
                yield meter, turns
        finally:
            meter.close()
            verdict: Verdict = "error" if self.limits.stop else "pass"
            trial = Trial(
                case=name,
                verdict=verdict,
                turns=tuple(turns),
                trace=meter.trace(),
                started_at=self.record.started_at,
                seconds=time.monotonic() - self._began,
            )
            case = CaseResult(name=name, verdict=verdict, trials=(self.trial_finished(trial),))
            self.case_finished(case)
            self.finish(replace(self.record, verdict=verdict, cases=(case,)))

    @property
    def _budget(self) -> Budget | None:
        return self.limits.budget if isinstance(self.limits.budget, Budget) else None

    def _doubts(self, run: Run) -> list[str]:
        """Why the run cannot be green, whatever its cases did."""
        doubts = [f"in a call with no owner, {self.unowned.problem}"] if self.unowned.problem and not run.stop else []
        others = (self.cassettes and self.cassettes.problem, self._budget and self._budget.doubt())
        return doubts + [doubt for doubt in others if doubt]

    def _remarks(self, run: Run) -> list[str]:
        remarks = [*notes.remarks_on_cases(run, self._cases), *notes.side_effects_remark(self._side_effects_run)]
        if self.options.resume and not self._trials_planned:
            remarks.append(f"run {run.id} had already finished, so nothing ran: this is its old verdict, not today's")
        if self.cassettes and self.cassettes.mode == "record":
            # A graded conversation costs nothing either, but only its judges can come from a cassette.
            cost = Cost.of(call for call in run.calls() if call.role == "judge") if run.kind == "grade" else run.cost
            if saved := cost.dollars - cost.spent:
                remarks.append(f"reusing the cassettes in {self.options.record} saved {format_dollars(saved)}")
        return remarks + [remark for part in (self.cassettes, self._budget) if part for remark in part.remarks()]


def _refuse_live_run_in_a_replay(options: Options) -> None:
    if (scope := owner()) and scope.meter.replaying and not options.replay:
        problem = (
            "a run was started inside a replayed trial, and would call the provider: give it a `replay` of its own"
        )
        scope.meter.note_problem(problem)
        raise UsageError(problem)


def _enclosing_budget(options: Options) -> Budget | None:
    """A run that a trial starts, with no cap of its own, spends from that trial's."""
    scope = owner()
    budget = scope.meter.limits.budget if scope and scope.meter.trial_id and options.budget_dollars is None else None
    return budget if isinstance(budget, Budget) else None


def cassettes_of(options: Options) -> Cassettes | None:
    if options.replay:
        return Cassettes(Path(options.replay), "replay")
    return Cassettes(Path(options.record), "afresh" if options.rerecord else "record") if options.record else None
