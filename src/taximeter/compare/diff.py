"""`taximeter diff`: what changed between two runs or baseline files, and why the cost did."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import yaml

from taximeter.compare.figures import KINDS_WITH_A_PASS_RATE
from taximeter.costs.analysis import CostAnalysis
from taximeter.costs.rise import split_rise
from taximeter.costs.savings import Savings
from taximeter.errors import UsageError
from taximeter.evals.diagnosis.behaviour import route_change
from taximeter.evals.diagnosis.noise import Patterns
from taximeter.evals.diagnosis.setups import ignored_changes, setup_changes
from taximeter.evals.diagnosis.spending import explain_rise
from taximeter.evals.gate.baseline_file import Baseline, RecordedCase, read_baseline
from taximeter.evals.gate.exact import Table, fisher_p
from taximeter.records import Cost, Run, Trial
from taximeter.report.comparison import CaseChange, RunDiff, SideTotals
from taximeter.store.reader import Store
from taximeter.textfiles import read_text

_RUNS_SEARCHED = 1000
_NOTABLE_RISE_PERCENT = 10
_LUCK = 0.05


@dataclass(frozen=True, slots=True)
class DiffSide:
    """One side of a diff. Only a run has the calls that a split of the cost needs."""

    label: str
    baseline: Baseline
    run: Run | None = None
    has_text: bool = True

    @classmethod
    def named(cls, ref: str) -> Self:
        """A stored run or a baseline file."""
        if not ref.isalnum() or Path(ref[:255]).is_file():  # a run's id is letters and digits
            baseline = read_baseline(ref)
            return cls(f"baseline {ref} of {baseline.suite}", baseline)
        store = Store.open()
        run = store.load(ref)
        has_text = store.keeps_text(run.id)
        label = f"run {run.id} of {run.suite}" + ("" if has_text else " (stored without text, so not diagnosed)")
        return cls(label, Baseline.from_run(run, store.fingerprints(run.id)), run, has_text)

    def totals(self) -> SideTotals:
        cases = [case.before for case in self.baseline.cases.values()]
        passed, trials = sum(case.passed for case in cases), sum(case.trials for case in cases)
        if self.run is not None:
            return SideTotals(self.label, passed, trials, self.run.cost)
        costs = [
            Cost(c.cost_per_trial * c.trials) if c.cost_per_trial is not None else Cost(unknown=c.trials) for c in cases
        ]
        return SideTotals(self.label, passed, trials, sum(costs, Cost()))

    def trials(self, names: Sequence[str]) -> dict[str, list[Trial]]:
        """Those with a verdict, which are the ones that a cost per trial is taken over."""
        cases = {case.name: case.trials for case in self.run.cases} if self.run is not None else {}
        return {name: [trial for trial in cases[name] if trial.verdict != "error"] for name in names}


def choose_sides(before: str | None, now: str | None) -> tuple[DiffSide, DiffSide]:
    if before is None:
        new = DiffSide.named(_latest(None))
        return DiffSide.named(_latest(new)), new
    old = DiffSide.named(before)
    return old, DiffSide.named(_latest(old) if now is None else now)


def diff_sides(old: DiffSide, new: DiffSide, ignore: Patterns = ()) -> RunDiff:
    """`ignore` adds to what the suite's own `replay_ignore` names."""
    ignore = [*ignore, *_ignored_by(new.baseline.suite)]
    was, is_now, with_text = old.baseline.cases, new.baseline.cases, old.has_text and new.has_text
    changes = [_change(name, was.get(name), is_now.get(name), with_text, ignore) for name in {**is_now, **was}]
    diff = RunDiff(old.totals(), new.totals(), changes)
    if not diff.rose or new.run is None or not with_text:
        return diff
    if old.run is None:
        return replace(diff, savings=Savings(CostAnalysis.of(new.run)).findings)
    names = [change.name for change in diff.priced]
    return replace(diff, causes=split_rise(old.trials(names), new.trials(names)))


def _latest(beside: DiffSide | None) -> str:
    """The latest eval or, beside a given side, the latest other one of the same suite. A grading is the last resort."""
    runs = Store.open().runs(limit=_RUNS_SEARCHED, suite=beside.baseline.suite if beside else None)
    taken = beside.run.id if beside and beside.run is not None else None
    for run in sorted(runs, key=lambda run: run.kind == "grade"):
        if run.kind in KINDS_WITH_A_PASS_RATE and run.id != taken:
            return run.id
    missing = f"no stored run to compare with {beside.label}" if beside else "no eval is stored yet"
    raise UsageError(f"{missing}; name two runs or baseline files")


def _ignored_by(suite: str) -> list[re.Pattern[str]]:
    """Loading the suite would import its agent. A file that has gone or is broken only loses this ordering."""
    if not suite.endswith((".yaml", ".yml")):
        return []
    try:
        patterns = yaml.load(read_text(Path(suite)), yaml.BaseLoader)["replay_ignore"]
        return [re.compile(pattern) for pattern in ([patterns] if isinstance(patterns, str) else patterns)]
    except (UsageError, OSError, yaml.YAMLError, re.error, KeyError, TypeError):
        return []


def _change(
    name: str, old: RecordedCase | None, new: RecordedCase | None, with_text: bool, ignore: Patterns
) -> CaseChange:
    change = CaseChange(name, old.before if old else None, new.before if new else None)
    if not (old and new and old.before.trials and new.before.trials):
        return change
    was, now = old.before, new.before
    table = Table(was.trials - was.passed, was.trials, now.trials - now.passed, now.trials)
    remarks = []
    if old.fingerprint and new.fingerprint and old.fingerprint != new.fingerprint:
        remarks.append("the case was edited")
    if table.drop > 0 and fisher_p(table) > _LUCK:
        remarks.append("too few trials to rule out luck")
    route = route_change(old.behaviour, new.behaviour, ignore) if table.drop > 0 and with_text else ()
    notable = 100 * (new.spending.mean or 0) >= (100 + _NOTABLE_RISE_PERCENT) * (old.spending.mean or 0)
    setups = (old.behaviour.setups, new.behaviour.setups) if with_text else ((), ())
    return replace(
        change,
        remarks=remarks,
        setup_changes=setup_changes(*setups, ignore),
        diagnosis=route,
        rise=explain_rise(old.spending, new.spending) if notable else (),
        ignored=ignored_changes(*setups, ignore),
    )
