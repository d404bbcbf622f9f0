"""The lists that `runs` and `cost` print, as text and as JSON."""

import sys
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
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
_WIDEST_MODEL = 40
_NARROWEST_SUITE = len("suite.yaml")


def runs_table(runs: Sequence[RunSummary], running: Collection[str], width: int | None = None) -> list[str]:
    """To fit in `width`, it gives up the year, then the start of a long suite's name and then whole columns."""
    columns = {
        "run": [run.id for run in runs],
        "started": [time.strftime("%Y-%m-%d %H:%M", time.localtime(run.started_at)) for run in runs],
        "model": [one_line(run.variant or _models(run), _WIDEST_MODEL) for run in runs],
        "kind": [str(run.kind) for run in runs],
        "result": [_result(run, running) for run in runs],
        "cases": [_cases(run) for run in runs],
        "cost": [amount(run.cost) for run in runs],
        "spent": [amount(Cost(run.cost.spent, unknown=run.cost.unknown)) for run in runs],
        "suite": [one_line(run.suite, _WIDEST_NAME) for run in runs],
    }
    if all(run.cost.spent == run.cost.dollars for run in runs):
        del columns["spent"]
    if not any(run.variant or run.models for run in runs):
        del columns["model"]
    headings = {"model": "variant"} if any(run.variant for run in runs) else {}

    def lines() -> list[str]:
        numeric = [index for index, name in enumerate(columns) if name in ("cases", "cost", "spent")]
        return aligned([[headings.get(name, name) for name in columns], *zip(*columns.values(), strict=True)], numeric)

    if width and max(map(_width, lines())) > width:
        columns["started"] = [started.partition("-")[2] for started in columns["started"]]
        for name in ("started", "spent", "model"):
            if width - lines()[0].index("suite") < min(_NARROWEST_SUITE, max(map(_width, columns["suite"]))):
                columns.pop(name, None)
        room = max(width - lines()[0].index("suite"), _NARROWEST_SUITE)
        columns["suite"] = [_ending(suite, room) for suite in columns["suite"]]
    return lines()


def _result(run: RunSummary, running: Collection[str]) -> str:
    if run.verdict is None:
        return "running" if run.id in running else "killed"
    if run.kind == "import":
        return "imported"
    if run.verdict == "pass" and run.kind in ("chat", "trace", "baseline"):
        return "done"
    return "measured" if run.verdict == "pass" and run.measured else run.verdict.upper()


def _models(run: RunSummary) -> str:
    if not run.models:
        return "-"
    return run.models[0] + (f" +{len(run.models) - 1}" if len(run.models) > 1 else "")


def _cases(run: RunSummary) -> str:
    if run.kind in ("chat", "trace", "audit", "import"):
        return "-"
    return str(run.cases) if run.kind == "baseline" else f"{run.cases_passed}/{run.cases}"


def _ending(text: str, room: int) -> str:
    if _width(text) <= room:
        return text
    while _width(text) > room - len("..."):
        text = text[1:]
    return f"...{text}"


@dataclass(frozen=True, slots=True)
class CostTable:
    """What `cost` prints. No amount is rounded, so the rows add up to the total, unless a case has two tags."""

    grouping: str
    costs: Mapping[str | None, Cost]
    total: Cost
    unspent: str = "replayed"
    """The heading of what the calls cost but did not spend."""
    tokens: Mapping[str | None, int] | None = None
    """For rows that are parts of calls, and not whole ones."""
    checking: Cost | None = None
    """What judges and the simulated user add to such rows."""

    def lines(self) -> list[str]:
        amounts = [each for cost in self.costs.values() for each in (cost.dollars, cost.spent)]
        places = max([_MICRO_DOLLARS, *(len(decimal_text(each).partition(".")[2]) for each in amounts)])
        costs = [*self.costs.values(), self.total]

        def dollars(figure: Decimal, *, complete: bool = True) -> str:
            return f"{'' if complete else 'at least '}${figure:.{places}f}"

        columns = {self.grouping: [*(name or f"(no {self.grouping})" for name in self.costs), "total"]}
        if self.tokens is None:
            columns["calls"] = [f"{cost.calls:,}" for cost in costs]
        else:
            columns["tokens"] = [f"{count:,}" for count in (*self.tokens.values(), sum(self.tokens.values()))]
        columns["cost"] = [dollars(cost.dollars, complete=cost.complete) for cost in costs]
        if self.tokens is not None and self.total.dollars:
            columns["share"] = [f"{cost.dollars / self.total.dollars:.0%}" for cost in costs]
        if self.total.spent != self.total.dollars:
            columns["spent"] = [dollars(cost.spent, complete=cost.complete) for cost in costs]
            columns[self.unspent] = [dollars(cost.dollars - cost.spent) for cost in costs]
        lines = aligned([list(columns), *zip(*columns.values(), strict=True)], range(1, len(columns)))
        lines.insert(-1, "-" * len(lines[-1]))
        return [*lines, *self._notes()]

    def write_json(self, path: str | Path) -> None:
        rows = [
            {"name": name} | _row_keys(cost) | ({} if self.tokens is None else {"tokens": self.tokens[name]})
            for name, cost in self.costs.items()
        ]
        write_document({"by": self.grouping, **_row_keys(self.total), "rows": rows}, path)

    def _notes(self) -> Iterator[str]:
        if not self.total.complete:
            yield f"{counted(self.total.unknown, 'call')} unpriced, cut or lost, so the true cost may be higher"
        if self.grouping == "tag" and sum(cost.calls for cost in self.costs.values()) > self.total.calls:
            yield "a case with several tags counts under each, and once in the total"
        if self.tokens and self.tokens.get("unknown"):
            yield "unknown: the trace does not hold the text of these tokens"
        if self.checking and self.checking.calls:
            yield f"the rows include {amount(self.checking)} for judges and the simulated user"


def print_lines(lines: Sequence[str]) -> None:
    """Never wrapped, so that a row stays one line."""
    print(encodable("\n".join(lines), sys.stdout.encoding))


def write_runs_json(runs: Sequence[RunSummary], running: Collection[str], path: str | Path) -> None:
    keys: tuple[str, ...] = (
        "id",
        "kind",
        "suite",
        "verdict",
        "started_at",
        "cases",
        "cases_passed",
        "passes",
        "failures",
    )
    keys += ("models", "variant", "group", "measured")
    rows = [
        {key: getattr(run, key) for key in keys} | {"running": run.id in running} | _row_keys(run.cost) for run in runs
    ]
    write_document({"runs": rows}, path)


def _row_keys(cost: Cost) -> dict[str, object]:
    return {**cost_keys(cost), "calls": cost.calls}


def aligned(rows: Sequence[Sequence[str]], numeric: Collection[int]) -> list[str]:
    shown = [[one_line(cell, _WIDEST_NAME) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*shown, strict=True)]

    def padded(column: int, cell: str) -> str:
        padding = " " * (widths[column] - _width(cell))
        return padding + cell if column in numeric else cell + padding

    return ["  ".join(padded(column, cell) for column, cell in enumerate(row)).rstrip() for row in shown]


def _width(text: str) -> int:
    """In terminal cells."""
    return sum(0 if combining(letter) else 2 if east_asian_width(letter) in "WF" else 1 for letter in text)
