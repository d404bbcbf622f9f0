"""What `diff` prints, as text and as JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal
from pathlib import Path

from taximeter.costs.rise import Cause
from taximeter.costs.saving import Saving
from taximeter.records import Before, Cost, format_dollars
from taximeter.report.json_report import write_document
from taximeter.report.text import labelled, one_line
from taximeter.wording import counted

_WORST_FIRST = ("worse", "dearer", "unknown", "better", "new", "removed", "same")
_NOTABLE_RISE = Decimal("1.02")
_LEAST_SHARE = Decimal("0.005")
_MOST_CAUSES = 7
_MOST_COSTLIER_CASES = 5
_MOST_VERSIONS = 2


@dataclass(frozen=True, slots=True)
class CaseChange:
    name: str
    before: Before | None
    now: Before | None
    remarks: Sequence[str] = ()
    setup_changes: Sequence[str] = ()
    diagnosis: Sequence[str] = ()
    rise: Sequence[str] = ()
    """Why the case costs notably more, if it does."""
    ignored: Sequence[str] = ()
    """What changed only in text that is known to vary."""

    @property
    def costs(self) -> tuple[Decimal, Decimal] | None:
        """Of a trial before and now, if both are known."""
        was, now = (side.cost_per_trial if side else None for side in (self.before, self.now))
        return None if was is None or now is None else (was, now)


@dataclass(frozen=True, slots=True)
class SideTotals:
    label: str
    passed: int
    trials: int
    cost: Cost


@dataclass(frozen=True, slots=True)
class RunDiff:
    """Two runs or baselines, case by case."""

    before: SideTotals
    now: SideTotals
    changes: Sequence[CaseChange]
    causes: Sequence[Cause] = ()
    savings: Sequence[Saving] = ()
    """The newer run's, in place of causes, when the older side is a baseline file and so has no calls."""

    @property
    def priced(self) -> list[CaseChange]:
        return [change for change in self.changes if change.costs]

    @property
    def costs(self) -> tuple[Decimal, Decimal]:
        """Of one trial of each case in `priced`, so that neither more trials nor new cases look like a rise."""
        pairs = [change.costs for change in self.changes if change.costs]
        return sum((was for was, _ in pairs), Decimal(0)), sum((now for _, now in pairs), Decimal(0))

    @property
    def rose(self) -> bool:
        was, now = self.costs
        return now > was * _NOTABLE_RISE


def diff_lines(diff: RunDiff, *, every_case: bool = False) -> list[str]:
    """The totals, the causes of a rise, the changes of set-up that cases share, and then each case."""
    shared = _shared_setup_changes(diff.changes)
    lines = [f"before: {_totals(diff.before)}", f"now:    {_totals(diff.now)}", *_cost_lines(diff), ""]
    for entry, label in shared.items():
        lines += labelled(label, entry) if label else []
    lines.append("")
    costlier = [change for change in diff.changes if _direction(change) == "dearer" and not _own(change, shared)]
    unlisted = [] if every_case else sorted(costlier, key=_rise, reverse=True)[_MOST_COSTLIER_CASES:]
    left_out = {change.name for change in unlisted}
    for change in sorted(diff.changes, key=lambda change: _WORST_FIRST.index(_direction(change))):
        reasons = [*_own(change, shared), *change.diagnosis, *change.rise]
        if change.name in left_out or (_direction(change) == "same" and not reasons and not change.remarks):
            continue
        lines.append(f"{_direction(change):<8}{one_line(change.name, None)}: {_figures(change)}")
        for entry in reasons:
            lines += labelled("why:", entry, "  ")
    if unlisted:
        lines.append(f"... and {counted(len(unlisted), 'more case')} with a smaller rise (--all lists them)")
    for entry in dict.fromkeys(entry for change in diff.changes for entry in change.ignored):
        lines += labelled("also:", entry)
    directions = Counter(map(_direction, diff.changes))
    tally = ", ".join(f"{count} {direction}" for direction, count in directions.most_common())
    return [*lines, "", f"{counted(len(diff.changes), 'case')}: {tally or 'nothing to compare'}"]


def write_diff_json(diff: RunDiff, path: str | Path) -> None:
    sides = {
        name: {
            "label": side.label,
            "passed": side.passed,
            "trials": side.trials,
            "cost": side.cost.dollars,
            "cost_complete": side.cost.complete,
            "cost_of_one_trial_each": each if diff.priced else None,
        }
        for name, side, each in zip(("before", "now"), (diff.before, diff.now), diff.costs, strict=True)
    }
    cases = [
        {
            "name": change.name,
            "change": _direction(change),
            "remarks": change.remarks,
            "before": change.before and asdict(change.before),
            "now": change.now and asdict(change.now),
            "diagnosis": [*change.setup_changes, *change.diagnosis, *change.rise, *change.ignored],
        }
        for change in diff.changes
    ]
    found = {"causes": [*map(asdict, diff.causes)], "savings": [*map(asdict, diff.savings)]}
    write_document({**sides, **found, "cases": cases}, path)


def _totals(side: SideTotals) -> str:
    return f"{one_line(side.label, None)}: {side.passed}/{side.trials} trials passed, {side.cost}"


def _cost_lines(diff: RunDiff) -> Iterator[str]:
    (was, now), count = diff.costs, len(diff.priced)
    if not count:
        return
    cases = (
        "each case" if count == len(diff.changes) else f"the {counted(count, 'case')} with a known cost on both sides"
    )
    yield f"cost:   {format_dollars(was)} -> {format_dollars(now)}{_percent(was, now)} for one trial of {cases}"
    main = sorted(diff.causes, key=lambda cause: -abs(cause.dollars))[:_MOST_CAUSES]
    main = [cause for cause in diff.causes if cause in main and abs(cause.dollars) >= _LEAST_SHARE * (now - was)]
    rows = [(cause.dollars, cause.summary, cause.detail) for cause in main]
    if main and (rest := round(now - was - sum(cause.dollars for cause in main), 6)):
        rows.append((rest, "everything else", ""))
    for dollars, summary, detail in rows:
        amount = f"{'+' if dollars > 0 else '-'}{format_dollars(abs(dollars))} {dollars / (now - was):>5.0%} "
        yield from labelled(amount, "\n".join(filter(None, (one_line(summary, None), detail))), "  ")
    if diff.savings:
        yield "A baseline file holds no calls to split the rise by. `taximeter savings` finds this in the newer run:"
    for finding in diff.savings[:_MOST_CAUSES]:
        amount = "unknown" if finding.dollars is None else format_dollars(finding.dollars)
        yield f"  {amount}  {one_line(f'{finding.agent}: {finding.summary}')}"


def _shared_setup_changes(changes: Sequence[CaseChange]) -> dict[str, str]:
    """The entries that are not shown under a case, each with its label. Of many versions only the first has one."""
    uses = Counter(entry for change in changes for entry in change.setup_changes)
    versions: dict[str, list[str]] = defaultdict(list)
    for entry in uses:
        versions[entry.partition("\n")[0]].append(entry)
    shared: dict[str, str] = {}
    for heading, entries in versions.items():
        if len(entries) > _MOST_VERSIONS:
            cases = sum(any(entry.startswith(heading) for entry in change.setup_changes) for change in changes)
            shared |= dict.fromkeys(entries, "")
            shared[entries[0]] = f"in {counted(cases, 'case')}, {len(entries):,} ways, such as:"
        else:
            shared |= {entry: f"in {uses[entry]} cases:" for entry in entries if uses[entry] > 1}
    return shared


def _own(change: CaseChange, shared: dict[str, str]) -> list[str]:
    return [entry for entry in change.setup_changes if entry not in shared]


def _rise(change: CaseChange) -> Decimal:
    return change.costs[1] - change.costs[0] if change.costs else Decimal(0)


def _percent(was: Decimal | None, now: Decimal | None) -> str:
    return f" ({now / was - 1:+.0%})" if was and now is not None and was != now else ""


def _direction(change: CaseChange) -> str:
    before, now = change.before, change.now
    if before is None or now is None:
        return "new" if now else "removed"
    if not before.trials or not now.trials:
        return "unknown"
    rise = now.passed * before.trials - before.passed * now.trials
    if rise:
        return "better" if rise > 0 else "worse"
    return "dearer" if change.rise else "same"


def _figures(change: CaseChange) -> str:
    sides = [side for side in (change.before, change.now) if side]
    passed = " -> ".join(f"{side.passed}/{side.trials}" if side.trials else "no verdict" for side in sides)
    costs = [side.cost_per_trial for side in sides]
    cost = " -> ".join("unknown" if amount is None else format_dollars(amount) for amount in costs)
    rise = _percent(costs[0], costs[-1])
    return "; ".join([f"passed {passed}", f"cost {cost} a trial{rise}", *change.remarks])
