"""The `--markdown` report: a summary that fits in a pull-request comment.

Text that is not ours goes in a code span or a fence, where GitHub makes no HTML, link, mention or emoji of it.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from taximeter.errors import UsageError
from taximeter.records import CaseResult, Cost, Run, format_dollars
from taximeter.report import verdicts
from taximeter.report.case_lines import Detail, check_lines, detailed_lines, same_error_line
from taximeter.report.cost_sheet import CostSheet
from taximeter.report.files import open_report
from taximeter.report.lines import amount, run_cost_facts, with_facts
from taximeter.report.repeats import SeenDiagnoses, alike_errors
from taximeter.report.text import clip, labelled, one_line
from taximeter.wording import counted

_MOST_BYTES = 60_000  # GitHub refuses a comment of over 65,536 characters
_MOST_ROWS = 30
_MOST_NOTES = 10
_CASE_COLUMNS = ["Case", "Result", "Passed", "Cost per trial", "Passed before", "Cost change"]
_LONG_TICKS = re.compile("`{30,}")  # GitHub's parser stops counting them, and would end the span early
_HEADLINES = {"pass": "PASS", "fail": "FAIL", "error": "NO VERDICT"}


def write_markdown(run: Run, path: str | Path) -> None:
    with open_report(path) as file:
        file.write(_summary(run))


def append_step_summary(run: Run) -> None:
    """Add the summary to the page of the GitHub Actions job, if this is one."""
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    if not path:
        return
    try:
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(f"\n{_summary(run)}")
    except OSError as error:
        raise UsageError(f"cannot write {path} (GITHUB_STEP_SUMMARY): {error.strerror or error}") from error


def _summary(run: Run) -> str:
    """Blocks come in order of importance, and end where the next would not fit."""
    blocks, room = [], _MOST_BYTES
    for block in _blocks(run):
        room -= len(block.encode()) + 2
        if room < 0:
            blocks.append(f"The rest does not fit in a comment: {code(f'taximeter show {run.id}')} has it all.")
            break
        blocks.append(block)
    return "\n\n".join(blocks) + "\n"


def _blocks(run: Run) -> Iterator[str]:
    sheet, cost = CostSheet(run.calls()), run.cost
    yield with_facts(f"## taximeter {_headline(run)}: {verdicts.passed_count(run)}", verdicts.outcome_facts(run))
    where = f"{code(run.suite)}, run" if run.suite else "Run"
    yield with_facts(f"{where} {code(run.id)}: total cost **{amount(cost)}**", run_cost_facts(run))
    if run.stop:
        yield f"**Stopped early:** {code(run.stop.message, 500)}"
    if change := _suite_cost_change(run.cases):
        yield change
    notes = [*run.all_notes[:_MOST_NOTES], *verdicts.reliability(run), *sheet.price_notes(run.kind)[:_MOST_NOTES]]
    if notes:
        yield "\n".join(f"- {code(note, 500)}" for note in notes)
    cases = sorted((case for case in run.cases if not verdicts.was_stopped(case, run)), key=_urgency)
    columns = _CASE_COLUMNS if any(case.before for case in cases) else _CASE_COLUMNS[:-2]
    if run.kind == "import":
        costliest = sorted(cases, key=lambda case: -case.cost.dollars)[:_MOST_ROWS]
        traces = [[code(case.name, 100), f"{case.cost.calls:,}", amount(case.cost)] for case in costliest]
        yield from table(["Trace", "Calls", "Cost"], traces, len(cases), "trace")
        cases = []
    yield from table(columns, [_case_row(case)[: len(columns)] for case in cases[:_MOST_ROWS]], len(cases), "case")
    yield from _tolerated_failures(cases)
    if rows := sheet.rows():
        shown = [[code(name), f"{calls:,}", dollars] for name, calls, dollars in rows[-_MOST_ROWS:]]
        yield _folded("The bill", "\n\n".join(table(["", "Calls", "Cost"], shown, len(rows), "line")))
    diagnoses = SeenDiagnoses()
    for first, *others in alike_errors(case for case in cases if _status(case) in ("REGRESSION", "FAIL", "ERROR")):
        yield _problem(diagnoses.shorten(first), run)
        if others:
            yield code(same_error_line(others), 500)


def _headline(run: Run) -> str:
    if run.stop and run.verdict != "fail":
        return "STOPPED"
    if run.kind == "import":
        return "IMPORT"
    if run.verdict == "pass" and (run.kind == "baseline" or run.measured):
        return "BASELINE" if run.kind == "baseline" else "MEASURED"
    return _HEADLINES[run.verdict]


def _tolerated_failures(cases: Sequence[CaseResult]) -> Iterator[str]:
    """The checks that failed in cases which are not red, and so get no section of their own."""
    rows = [
        [code(case.name, 100), code(sentence)]
        for case in cases
        if _status(case).islower() and len(case.trials) > 1
        for sentence in verdicts.failing_checks(case)
    ]
    yield from table(["Case", "Check"], rows[:_MOST_ROWS], len(rows), "check")


def _status(case: CaseResult) -> str:
    if case.verdict == "fail" and case.known_failing:
        return "known failing"
    if case.verdict == "fail" and case.before and case.before.passed:
        return "REGRESSION"
    return verdicts.case_word(case) if case.verdict == "pass" else case.verdict.upper()


def _urgency(case: CaseResult) -> tuple[int, bool, Decimal]:
    order = ("REGRESSION", "FAIL", "ERROR", "known failing", "measured", "pass")
    before = _cost_before(case)
    moved = Decimal(0) if before is None else abs(_cost_now(case) - before)
    return order.index(_status(case)), not verdicts.marks(case), -moved


def _case_row(case: CaseResult) -> list[str]:
    status = _status(case)
    result = [f"**{status}**" if status.isupper() else status, *(m for m in verdicts.marks(case) if m != status)]
    passed = f"{case.passes}/{len(case.trials)}" + (f", {counted(case.errors, 'error')}" if case.errors else "")
    now, before = _cost_now(case), _cost_before(case)
    return [
        code(case.name, 100),
        ", ".join(result),
        passed,
        amount(Cost(now, unknown=case.cost.unknown)),
        f"{case.before.passed}/{case.before.trials}" if case.before else "-",
        "-" if before is None else _change(before, now),
    ]


def _problem(case: CaseResult, run: Run) -> str:
    reasons = labelled("gate:", case.explanation) if verdicts.explains_more(case) else []
    reasons += check_lines(case)
    reasons += labelled("-", one_line(complaint, 500)) if (complaint := verdicts.first_complaint(case)) else []
    reasons += [line for entry in case.diagnosis for line in labelled("why:", entry)]
    details = detailed_lines(replace(case, diagnosis=()), run.id, Detail(kind=run.kind))
    blocks = [f"### {_status(case)} {code(case.name, 100)}", *([fence(reasons)] if reasons else [])]
    return "\n\n".join([*blocks, _folded("What happened", fence(details))])


def _cost_now(case: CaseResult) -> Decimal:
    """Per trial, to the nano-dollar."""
    return round(case.cost.dollars / max(len(case.trials), 1), 9)


def _cost_before(case: CaseResult) -> Decimal | None:
    """None unless both sides are whole: an unpriced call or a trial cut short would read as a saving."""
    comparable = case.trials and case.cost.complete and not case.errors
    return case.before.cost_per_trial if case.before and comparable else None


def _suite_cost_change(cases: Sequence[CaseResult]) -> str | None:
    pairs = [(before, _cost_now(case)) for case in cases if (before := _cost_before(case)) is not None]
    if not pairs:
        return None
    before, now = (sum(side, Decimal(0)) for side in zip(*pairs, strict=True))
    return (
        f"Cost change: **{_change(before, now)}**. One trial of the {counted(len(pairs), 'case')} that can be compared "
        f"cost {format_dollars(before)} in the baseline and {format_dollars(now)} now."
    )


def _change(before: Decimal, now: Decimal) -> str:
    if not before:
        return f"+{format_dollars(now)}" if now else "0%"
    percent = round((now - before) / before * 100)
    return f"{percent:+}%" if percent else "0%"


def table(columns: list[str], rows: list[list[str]], count: int, noun: str) -> Iterator[str]:
    if rows:
        lines = [columns, ["---"] * len(columns), *([cell.replace("|", "\\|") for cell in row] for row in rows)]
        yield "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    if count > len(rows):
        yield f"{counted(count - len(rows), f'more {noun}')} not listed."


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def code(text: str, limit: int = 200) -> str:
    line = _LONG_TICKS.sub("``````...", one_line(text, limit))
    ticks = _ticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line or not line else f"`{line}`"


def fence(lines: Iterable[str]) -> str:
    body = _LONG_TICKS.sub("``````...", clip("\n".join(lines), 4000, 80))
    ticks = _ticks(body, 3)
    return f"{ticks}text\n{body}\n{ticks}"


def _ticks(text: str, least: int) -> str:
    """More backticks than any run of them in the text."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
