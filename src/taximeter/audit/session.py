"""An audit from start to finish: what the store already knows, the user's consent, the trials, and the verdict."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from taximeter.audit.consent import Questions
from taximeter.audit.findings import SabotageResult, conclude
from taximeter.audit.output import suggestion
from taximeter.audit.planning import AuditPlan, plan_audit, settles
from taximeter.audit.trials import AuditTrials
from taximeter.concurrency import run_blocking
from taximeter.errors import UsageError, warn
from taximeter.evals.side_effects import Guard, SideEffects
from taximeter.evals.suite import Suite
from taximeter.records import AuditFinding, CaseResult, Run, Stop, Trial, Verdict
from taximeter.run.lifecycle import OpenRun
from taximeter.run.options import Options
from taximeter.run.plan import Plan
from taximeter.store.database import NoStoreError
from taximeter.store.reader import Store

_RUNS_SEARCHED = 20
_WORST_FIRST = ("unnoticed", "undecided", "noticed")
_NOT_AGREED = Stop("usage", "the plan was not agreed to; --yes agrees to it")
_CALLS_ON_IMPORT = Stop(
    "usage", "the agent calls a model as it is imported, before there is a plan to agree to; --yes allows that"
)


@dataclass(frozen=True, slots=True)
class Audit:
    run: Run
    """The clean pass under its cases' names, and each sabotaged trial as a case of its own."""
    plan: AuditPlan
    findings: tuple[SabotageResult, ...]


def audit(run: OpenRun, suite: Suite, questions: Questions) -> Audit:
    """Blocks, since it asks questions on the way. After Ctrl-C it returns what had finished."""
    side_effects = SideEffects(suite.side_effects)
    run.unowned.intercept(Guard(side_effects))
    plan = run.plan([suite]) if questions.given else _plan_for_free(run, suite)
    session = _AuditSession(run, plan, side_effects)
    try:
        session.carry_out(questions)
    except KeyboardInterrupt:
        run.limits.halt(Stop("interrupted", "interrupted"))
    return session.finish()


def _plan_for_free(run: OpenRun, suite: Suite) -> Plan:
    """Planning imports the agent, whose module may call a model."""
    try:
        with run.limits.paused(_CALLS_ON_IMPORT):
            return run.plan([suite])
    finally:
        if run.unowned.problem:
            raise UsageError(_CALLS_ON_IMPORT.message) from None


class _AuditSession:
    def __init__(self, run: OpenRun, plan: Plan, side_effects: SideEffects) -> None:
        self._run, self._plan, self._side_effects = run, plan, side_effects
        self._trials = AuditTrials(run, plan, side_effects)
        self._stored, self._source_runs = _stored_trials(run.options, plan, side_effects)
        self._unknown = [case for case in plan.cases if case.name not in self._stored and not case.known_failing]
        self._agreed: AuditPlan | None = None

    def carry_out(self, questions: Questions) -> None:
        run = self._run
        if self._unknown:
            if not questions.to_clean_pass(self._unknown, self._audit_plan()):
                return run.limits.halt(_NOT_AGREED)
            self._announce(len(self._unknown))
            run_blocking(self._trials.run_clean(self._unknown))
        if run.limits.stop or not (plan := self._audit_plan()).experiments:
            return None
        asked_at = time.monotonic()
        agreed = questions.to_sabotage(plan, self._source_runs)
        run.skip_seconds(time.monotonic() - asked_at)
        if not agreed:
            return run.limits.halt(_NOT_AGREED)
        self._agreed = plan
        self._announce(len(plan.most))
        return run_blocking(self._trials.run_sabotaged(plan.experiments))

    def finish(self) -> Audit:
        with suppress(KeyboardInterrupt):  # What had finished is still reported.
            run_blocking(self._plan.close_targets())
        run, plan = self._run, self._agreed or self._audit_plan()
        probes, stop = self._trials.probes, run.limits.stop
        results = tuple(conclude(each, probes.get(each.sabotage, ()), stop) for each in plan.experiments)
        # With --yes, importing the agent may have cost something even if nothing else ran.
        if not run.started and run.unowned.calls():
            self._start()
        findings = (_finding(result, run.options) for result in results)
        run.finish(
            replace(
                run.record,
                verdict=_verdict(plan, results),
                cases=self._cases(results),
                findings=tuple(sorted(findings, key=lambda finding: _WORST_FIRST.index(finding.outcome))),
                notes=(
                    *(f"not auditable: {each.case!r}" for each in plan.left_out),
                    *(f"no case was seen to call the tool {tool!r}" for tool in plan.unexercised),
                ),
            )
        )
        return Audit(run.record, plan, results)

    def _audit_plan(self) -> AuditPlan:
        fresh = {name: [trial] for name, trial in self._trials.clean.items()}
        return plan_audit(self._plan.cases, {**self._stored, **fresh}, self._side_effects)

    def _announce(self, trials: int) -> None:
        if not self._run.started:
            run_blocking(self._run.prepare(self._plan))
            self._start()
        self._run.trials_planned(trials)

    def _start(self) -> None:
        self._run.start({case.name: self._plan.fingerprints[case.name] for case in self._unknown})

    def _cases(self, results: Sequence[SabotageResult]) -> tuple[CaseResult, ...]:
        clean = [self._trials.clean[case.name] for case in self._unknown if case.name in self._trials.clean]
        probes = [probe for result in results for probe in result.probes]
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


def _finding(result: SabotageResult, options: Options) -> AuditFinding:
    """A suggested check quotes text, so a store that keeps none does not get it."""
    advice = result.advice if options.keeps_text else None
    return AuditFinding(
        sabotage=str(result.sabotage),
        outcome=result.outcome,
        crashed=result.crashed,
        advice=suggestion(advice, python=options.name.endswith(".py")) if advice else (),
        cases=tuple((probe.trial.case, probe.outcome) for probe in result.probes),
    )
