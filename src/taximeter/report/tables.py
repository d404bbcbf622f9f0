"""The lists that `runs` and `cost` print, as text and as JSON."""

import sys
import time
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from unicodedata import combining, east_asian_width

from taximeter.records import Cost, RunSummary, decimal_text
from taximeter.report.json_report import cost_keys, write_document
from taximeter.report.lines import amount
from taximeter.report.text import encodable, one_line
from taximeter.wording import counted

_MICRO_DOLLARS = 6
_WIDEST_NAME = 80
_NARROWEST_SUITE = len("suite.yaml")


def runs_table(runs: Sequence[RunSummary], running: Collection[str], width: int | None = None) -> list[str]:
    """To fit in `width`, it gives up the year, then the start of a long suite's name, the date and `spent`."""
    columns = {
        "run": [run.id for run in runs],
        "started": [time.strftime("%Y-%m-%d %H:%M", time.localtime(run.started_at)) for run in runs],
        "kind": [str(run.kind) for run in runs],
        "result": [_result(run, running) for run in runs],
        "cases": [_cases(run) for run in runs],
        "cost": [amount(run.cost) for run in runs],
        "spent": [amount(Cost(run.cost.spent, unknown=run.cost.unknown)) for run in runs],
        "suite": [one_line(run.suite, _WIDEST_NAME) for run in runs],
    }
    if all(run.cost.spent == run.cost.dollars for run in runs):
        del columns["spent"]

    def lines() -> list[str]:
        numeric = [index for index, name in enumerate(columns) if name in ("cases", "cost", "spent")]
        return _aligned([list(columns), *zip(*columns.values(), strict=True)], numeric)

    if width and max(map(_width, lines())) > width:
        columns["started"] = [started.partition("-")[2] for started in columns["started"]]
        for name in ("started", "spent"):
            if width - lines()[0].index("suite") < min(_NARROWEST_SUITE, max(map(_width, columns["suite"]))):
                columns.pop(name, None)
        room = max(width - lines()[0].index("suite"), _NARROWEST_SUITE)
        columns["suite"] = [_ending(suite, room) for suite in columns["suite"]]
    return lines()


def _result(run: RunSummary, running: Collection[str]) -> str:
    if run.verdict is None:
        return "running" if run.id in running else "killed"
    return "done" if run.verdict == "pass" and run.kind in ("chat", "trace", "baseline") else run.verdict.upper()


def _cases(run: RunSummary) -> str:
    if run.kind in ("chat", "trace", "audit"):
        return "-"
    return str(run.cases) if run.kind == "baseline" else f"{run.cases_passed}/{run.cases}"


def _ending(text: str, room: int) -> str:
    if _width(text) <= room:
        return text
    while _width(text) > room - len("..."):
        text = text[1:]
    return f"...{text}"


def cost_table(grouping: str, costs: Mapping[str | None, Cost]) -> list[str]:
    """No amount is rounded, so the lines add up to the total."""
    total = sum(costs.values(), Cost())
    amounts = [each for cost in costs.values() for each in (cost.dollars, cost.spent)]
    places = max([_MICRO_DOLLARS, *(len(decimal_text(each).partition(".")[2]) for each in amounts)])

    def dollars(figure: Decimal, *, complete: bool = True) -> str:
        return f"{'' if complete else 'at least '}${figure:.{places}f}"

    def row(name: str, cost: Cost) -> tuple[str, ...]:
        cells = (name, f"{cost.calls:,}", dollars(cost.dollars, complete=cost.complete))
        return (*cells, dollars(cost.spent, complete=cost.complete), dollars(cost.dollars - cost.spent))

    rows = [
        (grouping, "calls", "cost", "spent", "replayed"),
        *(row(name or f"(no {grouping})", cost) for name, cost in costs.items()),
        row("total", total),
    ]
    lines = _aligned([cells[:3] for cells in rows] if total.spent == total.dollars else rows, numeric={1, 2, 3, 4})
    lines.insert(-1, "-" * len(lines[-1]))
    if not total.complete:
        lines.append(f"{counted(total.unknown, 'call')} unpriced, cut or lost, so the true cost may be higher")
    return lines


def print_lines(lines: Sequence[str]) -> None:
    """Never wrapped, so that a row stays one line."""
    print(encodable("\n".join(lines), sys.stdout.encoding))


def write_runs_json(runs: Sequence[RunSummary], running: Collection[str], path: str | Path) -> None:
    keys = ("id", "kind", "suite", "verdict", "started_at", "cases", "cases_passed", "passes", "failures")
    rows = [
        {key: getattr(run, key) for key in keys} | {"running": run.id in running} | _row_keys(run.cost) for run in runs
    ]
    write_document({"runs": rows}, path)


def write_cost_json(grouping: str, costs: Mapping[str | None, Cost], path: str | Path) -> None:
    rows = [{"name": name} | _row_keys(cost) for name, cost in costs.items()]
    write_document({"by": grouping, **_row_keys(sum(costs.values(), Cost())), "rows": rows}, path)


def _row_keys(cost: Cost) -> dict[str, object]:
    return {**cost_keys(cost), "calls": cost.calls}


def _aligned(rows: Sequence[Sequence[str]], numeric: Collection[int]) -> list[str]:
    shown = [[one_line(cell, _WIDEST_NAME) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*shown, strict=True)]

    def padded(column: int, cell: str) -> str:
        padding = " " * (widths[column] - _width(cell))
        return padding + cell if column in numeric else cell + padding

    return ["  ".join(padded(column, cell) for column, cell in enumerate(row)).rstrip() for row in shown]


def _width(text: str) -> int:
    """In terminal cells."""
    return sum(0 if combining(letter) else 2 if east_asian_width(letter) in "WF" else 1 for letter in text)
