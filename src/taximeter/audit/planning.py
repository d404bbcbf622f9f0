"""From the cases' clean trials to the sabotages that are worth trying, and what they will cost."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from taximeter.audit.sabotage import Sabotage, sabotages_touching, tamperable_calls
from taximeter.evals.cases import Case
from taximeter.evals.side_effects import SideEffects
from taximeter.records import Trace, Trial

CleanTrials = Mapping[str, Sequence[Trial]]
"""Trials with no sabotage, by case name."""


@dataclass(frozen=True, slots=True)
class Witness:
    """A case that passes, and so could notice a sabotage."""

    case: Case
    trial: Trial


@dataclass(frozen=True, slots=True)
class Experiment:
    sabotage: Sabotage
    witnesses: tuple[Witness, ...]
    """In the order in which they are tried."""


@dataclass(frozen=True, slots=True)
class LeftOut:
    case: str
    cause: Literal["side_effects", "failing", "error"]
    reason: str


@dataclass(frozen=True, slots=True)
class AuditPlan:
    experiments: tuple[Experiment, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    unexercised: tuple[str, ...] = ()
    """Tools that were offered, and that no case called."""
    unaudited: tuple[str, ...] = ()
    """Tools that only cases which are left out called."""
    warnings: tuple[str, ...] = ()

    @property
    def fewest(self) -> list[Trial]:
        """The clean trials that stand for the audit if each sabotage is noticed by its first case."""
        return [experiment.witnesses[0].trial for experiment in self.experiments]

    @property
    def most(self) -> list[Trial]:
        return [witness.trial for experiment in self.experiments for witness in experiment.witnesses]


def settles(trials: Sequence[Trial], side_effects: SideEffects) -> bool:
    """These trials say enough about their case that it needs no clean pass."""
    return any(trial.verdict != "error" or _objection(trial, side_effects) for trial in trials)


def plan_audit(cases: Sequence[Case], clean: CleanTrials, side_effects: SideEffects) -> AuditPlan:
    witnesses: dict[Sabotage, list[Witness]] = defaultdict(list)
    left_out: list[LeftOut] = []
    offered: dict[str, None] = {}
    called: set[str] = set()
    for case in cases:
        trials = clean.get(case.name, ())
        if excuse := _excuse(case, trials, side_effects):
            left_out.append(excuse)
        touched: dict[Sabotage, Trial] = {}
        for trial in trials:
            calls = tamperable_calls(trial.trace)
            offered.update((tool.name, None) for call in calls for tool in call.offered_tools)
            called.update(name for call in calls for name in call.tools)
            if not excuse and trial.verdict == "pass":
                touched = dict.fromkeys(sabotages_touching(calls), trial) | touched
        for sabotage, trial in touched.items():
            witnesses[sabotage].append(Witness(case, trial))
    sabotages = sorted(witnesses, key=lambda each: (each.kind == "blank_system", each.target, each.kind))
    return AuditPlan(
        experiments=tuple(Experiment(each, _likeliest_first(each, witnesses[each])) for each in sabotages),
        left_out=tuple(left_out),
        unexercised=tuple(tool for tool in offered if tool not in called),
        unaudited=tuple(tool for tool in offered if tool in called and Sabotage("hide_tool", tool) not in witnesses),
        warnings=tuple(side_effects.warnings()) if clean else (),
    )


def _excuse(case: Case, trials: Sequence[Trial], side_effects: SideEffects) -> LeftOut | None:
    if objection := next(filter(None, (_objection(trial, side_effects, case.stop_at) for trial in trials)), None):
        return LeftOut(case.name, "side_effects", objection)
    if case.known_failing:
        return LeftOut(case.name, "failing", "it is marked known_failing, so its failure turns nothing red")
    # A flaky case's failure would be taken for noticing.
    if failed := next((trial for trial in trials if trial.verdict == "fail"), None):
        how = "is flaky" if any(trial.verdict == "pass" for trial in trials) else "fails"
        return LeftOut(case.name, "failing", f"it {how} with no sabotage: {first_complaint(failed)}")
    if not any(trial.verdict == "pass" for trial in trials):
        reason = f"its clean trial got no verdict: {first_complaint(trials[0])}" if trials else "it has no clean trial"
        return LeftOut(case.name, "error", reason)
    return None


def first_complaint(trial: Trial) -> str:
    return str(next(iter(trial.complaints), "no reason given"))


def _objection(trial: Trial, side_effects: SideEffects, stop_at: Sequence[str] = ()) -> str | None:
    """A response that `stop_at` kept from the agent had no side effects."""
    stopped = {call.id for call in trial.trace if trial.ended_by == "stop_at" and set(call.tools) & set(stop_at)}
    calls = Trace(call for call in trial.trace if call.id not in stopped)
    return side_effects.objection(each.name for each in calls.tool_calls) if side_effects.names else None


def _likeliest_first(sabotage: Sabotage, witnesses: Sequence[Witness]) -> tuple[Witness, ...]:
    """Cases with a check that names the target, and then the cheapest."""

    def rank(witness: Witness) -> tuple[object, ...]:
        checks = chain(witness.case.checks, *(turn.checks for turn in witness.case.turns))
        cost = witness.trial.cost
        return not any(repr(sabotage.target) in repr(check) for check in checks), cost.dollars, cost.calls

    return tuple(sorted(witnesses, key=rank))
