"""Two runs or baselines side by side, as lines of text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from taximeter.records import Before, format_dollars
from taximeter.report.text import labelled, one_line
from taximeter.wording import counted

_WORST_FIRST = ("worse", "dearer", "unknown", "better", "new", "removed", "same")


@dataclass(frozen=True, slots=True)
class CaseChange:
    name: str
    before: Before | None
    now: Before | None
    remarks: Sequence[str] = ()
    setup_changes: Sequence[str] = ()
    diagnosis: Sequence[str] = ()
    dearer: bool = False


def comparison_lines(before: str, now: str, changes: Sequence[CaseChange]) -> list[str]:
    """`before` and `now` name the two sides. A change of set-up that several cases share is shown once."""
    uses = Counter(entry for change in changes for entry in change.setup_changes)
    lines = [f"before: {one_line(before, None)}", f"now:    {one_line(now, None)}", ""]
    for entry, count in uses.items():
        if count > 1:
            lines += labelled(f"in {count} cases:", entry)
    lines.append("")
    for change in sorted(changes, key=lambda change: _WORST_FIRST.index(_direction(change))):
        reasons = [*(entry for entry in change.setup_changes if uses[entry] == 1), *change.diagnosis]
        if _direction(change) == "same" and not reasons and not change.remarks:
            continue
        lines.append(f"{_direction(change):<8}{one_line(change.name, None)}: {_figures(change)}")
        for entry in reasons:
            lines += labelled("why:", entry, "  ")
    directions = Counter(map(_direction, changes))
    tally = ", ".join(f"{count} {direction}" for direction, count in directions.most_common())
    return [*lines, "", f"{counted(len(changes), 'case')}: {tally or 'nothing to compare'}"]


def _direction(change: CaseChange) -> str:
    before, now = change.before, change.now
    if before is None or now is None:
        return "new" if now else "removed"
    if not before.trials or not now.trials:
        return "unknown"
    rise = now.passed * before.trials - before.passed * now.trials
    if rise:
        return "better" if rise > 0 else "worse"
    return "dearer" if change.dearer else "same"


def _figures(change: CaseChange) -> str:
    sides = [side for side in (change.before, change.now) if side]
    passed = " -> ".join(f"{side.passed}/{side.trials}" if side.trials else "no verdict" for side in sides)
    costs = [side.cost_per_trial for side in sides]
    cost = " -> ".join("unknown" if amount is None else format_dollars(amount) for amount in costs)
    was, is_now = costs[0], costs[-1]
    rise = f" ({is_now / was - 1:+.0%})" if was and is_now is not None and was != is_now else ""
    return "; ".join([f"passed {passed}", f"cost {cost} a trial{rise}", *change.remarks])
