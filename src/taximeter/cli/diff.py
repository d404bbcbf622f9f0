"""`taximeter diff`: what changed between two stored runs or baseline files."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

if TYPE_CHECKING:
    from taximeter.evals.gate.baseline_file import Baseline, RecordedCase
    from taximeter.report.comparison import CaseChange

_EVAL_KINDS = ("eval", "baseline", "grade")
_RUNS_SEARCHED = 1000
_NOTABLE_RISE_PERCENT = 10
_LUCK = 0.05


class _Side(NamedTuple):
    label: str
    baseline: "Baseline"
    run_id: str | None = None
    has_text: bool = True


def command(
    before: Annotated[
        str | None, typer.Argument(help="A run's id or a baseline file. Default: the run before the latest.")
    ] = None,
    now: Annotated[
        str | None, typer.Argument(help="A run's id or a baseline file. Default: the suite's latest run.")
    ] = None,
) -> None:
    """Show what changed between two runs or baselines."""
    from taximeter.report.comparison import comparison_lines
    from taximeter.report.screen import Screen

    if before is None:
        new = _side(_latest(None))
        old = _side(_latest(new))
    else:
        old = _side(before)
        new = _side(_latest(old) if now is None else now)
    with_text = old.has_text and new.has_text
    was, is_now = old.baseline.cases, new.baseline.cases
    changes = [_change(name, was.get(name), is_now.get(name), with_text) for name in {**is_now, **was}]
    Screen().write(comparison_lines(old.label, new.label, changes))


def _latest(beside: _Side | None) -> str:
    """The latest eval or, beside a given side, the latest other one of the same suite. A grading is the last resort."""
    from taximeter.errors import UsageError
    from taximeter.store.reader import Store

    runs = Store.open().runs(limit=_RUNS_SEARCHED, suite=beside.baseline.suite if beside else None)
    for run in sorted(runs, key=lambda run: run.kind == "grade"):
        if run.kind in _EVAL_KINDS and (beside is None or run.id != beside.run_id):
            return run.id
    missing = f"no stored run to compare with {beside.label}" if beside else "no eval is stored yet"
    raise UsageError(f"{missing}; name two runs or baseline files")


def _side(ref: str) -> _Side:
    from taximeter.evals.gate.baseline_file import Baseline, read_baseline
    from taximeter.store.reader import Store
    from taximeter.store.textless import NOT_KEPT

    if not ref.isalnum() or Path(ref[:255]).is_file():  # a run's id is letters and digits
        baseline = read_baseline(ref)
        return _Side(f"baseline {ref} of {baseline.suite}", baseline)
    store = Store.open()
    run = store.load(ref)
    has_text = not any(turn.prompt == NOT_KEPT for trial in run.trials for turn in trial.turns)
    label = f"run {run.id} of {run.suite}" + ("" if has_text else " (stored without text, so not diagnosed)")
    return _Side(label, Baseline.from_run(run, store.fingerprints(run.id)), run.id, has_text)


def _change(name: str, old: "RecordedCase | None", new: "RecordedCase | None", with_text: bool) -> "CaseChange":
    from taximeter.evals.diagnosis.behaviour import route_change
    from taximeter.evals.diagnosis.setups import setup_changes
    from taximeter.evals.diagnosis.spending import explain_rise
    from taximeter.evals.gate.exact import Table, fisher_p
    from taximeter.report.comparison import CaseChange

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
    route = route_change(old.behaviour, new.behaviour) if table.drop > 0 and with_text else ()
    notable = 100 * (new.spending.mean or 0) >= (100 + _NOTABLE_RISE_PERCENT) * (old.spending.mean or 0)
    rise = explain_rise(old.spending, new.spending) if notable else ()
    setups = setup_changes(old.behaviour.setups, new.behaviour.setups) if with_text else []
    return replace(change, remarks=remarks, setup_changes=setups, diagnosis=(*route, *rise), dearer=bool(rise))
