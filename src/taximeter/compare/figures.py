"""What runs of the same cases say about their variants: quality, cost and speed, each against the first."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from math import ceil, inf
from statistics import fmean, median

from taximeter.compare.paired import Difference, paired_difference
from taximeter.errors import UsageError
from taximeter.evals.gate.verdicts import some_names
from taximeter.records import CaseResult, Cost, Run, Trial, Verdict
from taximeter.records.call import START_UP
from taximeter.wording import counted

KINDS_WITH_A_PASS_RATE = ("eval", "baseline", "grade")
_SLOW = 0.95
_DIGITS = Decimal("1e-12")


@dataclass(frozen=True, slots=True, kw_only=True)
class VariantFigures:
    """One variant's row. Costs and times are the agent's own, without judges and simulated users."""

    name: str
    run: Run
    cases: Mapping[str, CaseResult]
    """Those that are compared."""
    pass_rate: float | None
    cost_per_trial: Decimal | None
    """None when nothing is known, and a lower bound unless `cost_complete`."""
    cost_complete: bool
    hides_a_doubt: bool
    """An eval that is red anyway does not ask whether the calls that no check saw would have failed more cases."""
    median_seconds: float | None
    slow_seconds: float | None
    difference: Difference | None = None
    """From the reference. None for the reference itself, and when no case has a verdict in both."""

    @property
    def cost_per_pass(self) -> Decimal | None:
        if self.cost_per_trial is None or not self.pass_rate:
            return None
        return (self.cost_per_trial / Decimal(self.pass_rate)).quantize(_DIGITS)

    @property
    def errors(self) -> int:
        """Trials with no verdict. A case that never ran counts as one."""
        return sum(case.errors or not case.trials for case in self.cases.values())

    @property
    def is_in_doubt(self) -> bool:
        return bool(self.errors or self.run.stop or self.run.verdict == "error" or self.hides_a_doubt)


@dataclass(frozen=True, slots=True)
class CaseShift:
    name: str
    variant: str
    before: CaseResult
    after: CaseResult

    @property
    def size(self) -> float:
        return (self.after.pass_rate or 0) - (self.before.pass_rate or 0)


@dataclass(frozen=True, slots=True)
class Comparison:
    """The variants, the reference first. `margin` is how far below its pass rate another may be, from 0 to 1."""

    variants: Sequence[VariantFigures]
    margin: float | None
    notes: Sequence[str]

    @property
    def shifts(self) -> list[CaseShift]:
        """The cases whose pass rate differs from the reference's, the largest first and drops before gains."""
        reference, *others = self.variants
        found = [
            CaseShift(name, other.name, reference.cases[name], other.cases[name])
            for other in others
            for name in _paired(reference.cases, other.cases)
        ]
        return sorted((each for each in found if abs(each.size) > 1e-9), key=lambda each: (-abs(each.size), each.size))

    def on_frontier(self, variant: VariantFigures) -> bool:
        """No other is both as cheap and as good, and better in one. An unknown cost is never on it, nor beats one."""
        points = [
            (v.cost_per_trial, -v.pass_rate) for v in self.variants if v.cost_complete and v.pass_rate is not None
        ]
        if not variant.cost_complete or variant.pass_rate is None or (cost := variant.cost_per_trial) is None:
            return False
        own = (cost, -variant.pass_rate)
        return not any(each != own and (each[0] or 0) <= cost and each[1] <= own[1] for each in points)

    def verdict_on(self, variant: VariantFigures) -> Verdict:
        """Whether it is shown to be within the margin. With no margin, only whether it was measured in full."""
        difference = variant.difference
        if self.margin is not None and difference and difference.high < -self.margin:
            return "fail"
        if not difference or self.variants[0].is_in_doubt or variant.is_in_doubt:
            return "error"
        return "pass" if self.margin is None or difference.low >= -self.margin else "error"

    @property
    def verdict(self) -> Verdict:
        verdicts = set(map(self.verdict_on, self.variants[1:]))
        return "fail" if "fail" in verdicts else "error" if "error" in verdicts else "pass"


def compare(
    runs: Sequence[Run], fingerprints: Sequence[Mapping[str, str]] = (), margin: float | None = None
) -> Comparison:
    """`fingerprints` are each run's, by case, for runs between which a case may have been edited."""
    shared, notes = _shared_cases(runs, fingerprints)
    # Any variant of a comparison may have made the calls with no owner that one of them holds.
    in_doubt = {run.group or run.id for run in runs if _has_unowned_work(run)}
    reference, *others = [
        _figures(name, run, shared, saw_all=(run.group or run.id) not in in_doubt)
        for name, run in zip(_names(runs), runs, strict=True)
    ]
    variants = [reference]
    for other in others:
        rates = [
            (reference.cases[name].pass_rate, other.cases[name].pass_rate)
            for name in _paired(reference.cases, other.cases)
        ]
        differences = [(after or 0) - (before or 0) for before, after in rates]
        variants.append(replace(other, difference=paired_difference(differences, len(others)) if differences else None))
    return Comparison(variants, margin, [*notes, *_remarks(variants)])


def _shared_cases(runs: Sequence[Run], fingerprints: Sequence[Mapping[str, str]]) -> tuple[set[str], list[str]]:
    names = [{case.name for case in run.cases} for run in runs]
    everywhere = set.intersection(*names)
    # The part after the dot is the agent's, which is what varies.
    edited = {name for name in everywhere if len({each.get(name, "").partition(".")[0] for each in fingerprints}) > 1}
    if not everywhere - edited:
        raise UsageError("these runs have no case in common" + (" that was not edited between them" if edited else ""))
    left_out = {"not in every run": set.union(*names) - everywhere, "edited between the runs": edited}
    notes = [f"left out {counted(len(c), 'case')} {why}: {some_names(sorted(c))}" for why, c in left_out.items() if c]
    return everywhere - edited, notes


def _names(runs: Sequence[Run]) -> list[str]:
    """A stored run that is no variant goes by its agent's model, or else by its suite, if that tells it apart."""

    def model(run: Run) -> str:
        calls = (call for trial in run.trials for call in trial.trace if call.role == "agent" and not call.rejected)
        return next((call.model for call in calls), "")

    for names in ([run.variant or model(run) for run in runs], [run.variant or run.suite for run in runs]):
        if all(names) and len(set(names)) == len(runs):
            return names
    return [f"{run.variant or 'run'} {run.id}" for run in runs]


def _has_unowned_work(run: Run) -> bool:
    """Whether its trials caused calls that none of them holds. Importing or starting an agent is not their work."""
    began = min((trial.started_at for trial in run.trials), default=inf)
    unowned = (call for call in run.other_calls if call.attribution == "none" and not call.rejected)
    return any(call.started_at >= began and call.agent != START_UP for call in unowned)


def _figures(name: str, run: Run, shared: Collection[str], *, saw_all: bool) -> VariantFigures:
    cases = {case.name: case for case in run.cases if case.name in shared}
    measured = [[_measure(t) for t in case.trials if t.verdict != "error"] for case in cases.values()]
    costs = [[cost for cost, _ in trials] for trials in measured if trials]
    seconds = sorted(took for trials in measured for _, took in trials if took is not None)
    rates = [case.pass_rate for case in cases.values() if case.pass_rate is not None]
    # A trial with no call at all, as of a service at a URL, cost something that was not seen.
    complete = saw_all and bool(costs) and all(cost.complete and cost.calls for each in costs for cost in each)
    # Each case weighs the same, as in the pass rate, however many trials it had.
    dollars = sum((sum(cost.dollars for cost in each) / Decimal(len(each)) for each in costs), Decimal(0))
    return VariantFigures(
        name=name,
        run=run,
        cases=cases,
        pass_rate=fmean(rates) if rates else None,
        cost_per_trial=(dollars / len(costs)).quantize(_DIGITS) if complete or dollars else None,
        cost_complete=complete,
        hides_a_doubt=not saw_all and run.verdict == "fail" and run.group is None,
        median_seconds=median(seconds) if seconds else None,
        slow_seconds=seconds[ceil(_SLOW * len(seconds)) - 1] if seconds else None,
    )


def _measure(trial: Trial) -> tuple[Cost, float | None]:
    """The agent's cost and time. A trial that was replayed or graded says nothing about time."""
    calls = list(trial.trace)
    own = [call for call in calls if call.role == "agent"]
    seconds = trial.seconds - sum(call.seconds for call in calls if call.role != "agent")
    return Cost.of(own), None if any(call.replayed for call in own) else max(seconds, 0.0)


def _paired(one: Mapping[str, CaseResult], other: Mapping[str, CaseResult]) -> list[str]:
    return [name for name in one if one[name].pass_rate is not None and other[name].pass_rate is not None]


def _remarks(variants: Sequence[VariantFigures]) -> list[str]:
    remarks = [f"stopped: {variant.run.stop.message}" for variant in variants if variant.run.stop]
    for variant in variants:
        errors = (trial for case in variant.cases.values() for trial in case.trials if trial.verdict == "error")
        if variant.errors:
            cause = next((f": {trial.complaints[0]}" for trial in errors if trial.complaints), "")
            remarks.append(f"{variant.name} has {counted(variant.errors, 'trial')} with no verdict, left out{cause}")
        if variant.hides_a_doubt:
            remarks.append(f"{variant.name} made calls that no check saw, so its pass rate may be too high")
        remarks += variant.run.notes
    return list(dict.fromkeys(remarks))
