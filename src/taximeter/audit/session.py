"""Wires an audit together: what the store already knows, the user's consent, the trials, and one stored run."""

import time
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from taximeter.audit.auditor import Auditor
from taximeter.audit.findings import SabotageResult, conclude
from taximeter.audit.output import suggestion
from taximeter.audit.planning import AuditPlan, plan_audit, settles
from taximeter.audit.side_effects import Guard, SideEffects
from taximeter.concurrency import run_blocking
from taximeter.errors import UsageError
from taximeter.evals.cases import Case
from taximeter.evals.suite import Suite
from taximeter.records import CaseResult, Run, Sink, Stop, Trace, Trial, Verdict
from taximeter.report.audit_notes import NotedFinding
from taximeter.run.lifecycle import Harness
from taximeter.run.options import Options, warn
from taximeter.run.plan import Plan
from taximeter.store.database import NoStoreError
from taximeter.store.reader import Store

_RUNS_SEARCHED = 20
_NOT_AGREED = Stop("usage", "the plan was not agreed to; --yes agrees to it")
_CALLS_ON_IMPORT = Stop(
    "usage", "the agent calls a model as it is imported, before there is a plan to agree to; --yes allows that"
)


class Consent(Protocol):
    """Each method shows what is about to be done, and says whether it may be."""

    given: bool
    """In advance, to everything."""

    def to_clean_pass(self, cases: Sequence[Case], known: AuditPlan) -> bool: ...

    def to_sabotage(self, plan: AuditPlan, source_runs: Sequence[str]) -> bool: ...


@dataclass(frozen=True, slots=True)
class Audit:
    run: Run
    """The clean pass under its cases' names, and each sabotaged trial as a case of its own."""
    plan: AuditPlan
    findings: tuple[SabotageResult, ...]
    began: bool
    """Anything was run."""


def audit(harness: Harness, suite: Suite, consent: Consent, sinks: Sequence[Sink] = ()) -> Audit:
    """Blocks, since it asks questions on the way. After Ctrl-C it returns what had finished."""
    side_effects = SideEffects(suite.side_effects)
    harness.unowned.interceptor = Guard(side_effects)
    plan = harness.plan([suite]) if consent.given else _plan_for_free(harness, suite)
    session = _Session(harness, plan, side_effects, [*harness.options.store_sinks(), *sinks])
    try:
        session.carry_out(consent)
    except KeyboardInterrupt:
        harness.limits.stop = Stop("interrupted", "interrupted")
    return session.finish()


def _plan_for_free(harness: Harness, suite: Suite) -> Plan:
    """Planning imports the agent, whose module may call a model."""
    harness.limits.stop = _CALLS_ON_IMPORT
    try:
        return harness.plan([suite])
    finally:
        harness.limits.stop = None
        if harness.unowned.problem:
            raise UsageError(_CALLS_ON_IMPORT.message) from None


class _Session:
    def __init__(self, harness: Harness, plan: Plan, side_effects: SideEffects, sinks: Sequence[Sink]) -> None:
        self._harness, self._plan, self._side_effects, self._sinks = harness, plan, side_effects, sinks
        self._executor = harness.local_executor(plan)
        self._auditor = Auditor(
            self._executor,
            side_effects,
            unclaimed=harness.unclaimed,
            unowned=harness.unowned,
            sinks=sinks,
            concurrency=plan.concurrency,
        )
        self._stored, self._source_runs = _stored_trials(harness.options, plan, side_effects)
        self._unknown = [case for case in plan.cases if case.name not in self._stored and not case.known_failing]
        self._agreed: AuditPlan | None = None
        self._run, self._began = Run(kind="audit", suite=harness.options.name), False

    def carry_out(self, consent: Consent) -> None:
        limits = self._harness.limits
        if self._unknown:
            if not consent.to_clean_pass(self._unknown, self._audit_plan()):
                return limits.halt(_NOT_AGREED)
            self._spend(self._auditor.run_clean(self._unknown))
        if limits.stop or not (plan := self._audit_plan()).experiments:
            return None
        if not consent.to_sabotage(plan, self._source_runs):
            return limits.halt(_NOT_AGREED)
        self._agreed = plan
        return self._spend(self._auditor.run_sabotaged(plan.experiments))

    def finish(self) -> Audit:
        harness, plan, stop = self._harness, self._agreed or self._audit_plan(), self._harness.limits.stop
        harness.unowned.close()
        findings = tuple(conclude(each, self._auditor.probes.get(each.sabotage, ()), stop) for each in plan.experiments)
        run = replace(
            self._run,
            verdict=_verdict(plan, findings),
            cases=self._results(findings),
            other_calls=Trace(harness.unclaimed.unclaimed()),
            notes=_notes(plan, findings, harness.options),
            stop=stop,
        )
        # With --yes, importing the agent may have cost something even if nothing else ran.
        if not self._began and run.other_calls:
            self._begin()
        if self._began:
            for sink in self._sinks:
                sink.run_finished(run)
            run_blocking(self._executor.close())
        return Audit(run, plan, findings, self._began)

    def _audit_plan(self) -> AuditPlan:
        fresh = {name: [trial] for name, trial in self._auditor.clean.items()}
        return plan_audit(self._plan.cases, {**self._stored, **fresh}, self._side_effects)

    def _spend(self, trials: Coroutine[Any, Any, None]) -> None:
        """The run's clock stands still while the user thinks."""
        started = time.monotonic()
        try:
            if not self._began:
                for model in self._plan.models:
                    run_blocking(model.prepare())
                self._begin()
            for sink in self._sinks:
                sink.trials_planned(len(self._agreed.most if self._agreed else self._unknown))
            run_blocking(trials)
        finally:
            trials.close()
            self._run = replace(self._run, seconds=self._run.seconds + time.monotonic() - started)

    def _begin(self) -> None:
        self._began = True
        fingerprints = {case.name: self._plan.fingerprints[case.name] for case in self._unknown}
        for sink in self._sinks:
            sink.run_started(self._run, fingerprints)
        self._harness.unclaimed.connect(self._sinks)

    def _results(self, findings: Sequence[SabotageResult]) -> tuple[CaseResult, ...]:
        clean = [self._auditor.clean[case.name] for case in self._unknown if case.name in self._auditor.clean]
        probes = [probe for finding in findings for probe in finding.probes]
        explained = [
            *((trial, "clean pass") for trial in clean),
            *((probe.trial, f"sabotage {probe.outcome.replace('_', ' ')}") for probe in probes),
        ]
        return tuple(
            CaseResult(name=trial.case, verdict=trial.verdict, trials=(trial,), explanation=explanation)
            for trial, explanation in explained
        )


def _stored_trials(
    options: Options, plan: Plan, side_effects: SideEffects
) -> tuple[dict[str, Sequence[Trial]], list[str]]:
    """Each unchanged case's trials from the latest run that has any, and the ids of those runs."""
    found: dict[str, Sequence[Trial]] = {}
    sources = []
    try:
        store = Store.open(options.store_folder)
        for summary in store.runs(_RUNS_SEARCHED, options.name):
            unchanged = dict(store.fingerprints(summary.id).items() & plan.fingerprints.items()).keys() - found.keys()
            # Without its text, a run cannot tell which agents have a system prompt.
            if not unchanged or summary.kind == "grade" or not store.keeps_text(summary.id):
                continue
            cases = [case for case in store.load(summary.id).cases if case.name in unchanged]
            if side_effects.names:
                side_effects.learn(call for case in cases for trial in case.trials for call in trial.trace)
            if settled := {case.name: case.trials for case in cases if settles(case.trials, side_effects)}:
                found.update(settled)
                sources.append(summary.id)
    except NoStoreError:
        pass
    except UsageError as error:
        warn(f"{error}. The audit is planned without it.")
    return found, sources


def _verdict(plan: AuditPlan, findings: Sequence[SabotageResult]) -> Verdict:
    outcomes = {finding.outcome for finding in findings}
    if "unnoticed" in outcomes:
        return "fail"
    # A case with no clean verdict may use a tool that was never sabotaged.
    return "pass" if outcomes == {"noticed"} and all(each.cause != "error" for each in plan.left_out) else "error"


def _notes(plan: AuditPlan, findings: Sequence[SabotageResult], options: Options) -> tuple[str, ...]:
    """For `show` and the viewer. A store that keeps no text does keep notes, and a suggested check quotes text."""

    def note(finding: SabotageResult) -> str:
        advice = finding.advice if options.keeps_text else None
        suggested = suggestion(advice, python=options.name.endswith(".py")) if advice else ()
        return NotedFinding(finding.outcome, str(finding.sabotage), suggested).note

    return (
        *map(note, findings),
        *(f"not auditable: {each.case!r}" for each in plan.left_out),
        *(f"no case was seen to call the tool {tool!r}" for tool in plan.unexercised),
    )
