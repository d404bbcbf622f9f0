"""The `--junit` report: one test for each case."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from html import escape
from pathlib import Path
from typing import Literal

from taximeter.records import CaseResult, Cost, Run, decimal_text
from taximeter.report import verdicts
from taximeter.report.case_lines import Detail, detailed_lines
from taximeter.report.files import open_report
from taximeter.report.text import one_line, printable

_Outcome = Literal["failure", "error", "skipped"]


def write_junit(run: Run, path: str | Path) -> None:
    counts = Counter(_outcome(case, run) for case in run.cases)
    overall = _outcome_that_no_case_shows(run, counts)
    if overall:
        counts[overall] += 1
    totals = {"tests": counts.total(), "failures": counts["failure"], "errors": counts["error"]}
    totals_and_time = {**totals, "time": f"{run.seconds:.3f}"}
    started = datetime.fromtimestamp(run.started_at, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    suite = {"name": _suite_name(run), **totals_and_time, "skipped": counts["skipped"], "timestamp": started}
    with open_report(path) as file:
        file.write('<?xml version="1.0" encoding="utf-8"?>\n')
        file.write(f"{_tag('testsuites', {'name': 'taximeter', **totals_and_time})}\n{_tag('testsuite', suite)}\n")
        file.write(_properties({"run": run.id, "verdict": run.verdict, **_cost(run.cost)}))
        for case in run.cases:
            file.writelines(_test_case(case, run))
        if overall:
            file.write(_run_as_a_test(run, overall))
        if run.all_notes:
            file.write(_element("system-out", {}, printable("\n".join(run.all_notes))))
        file.write("</testsuite>\n</testsuites>\n")


def _outcome(case: CaseResult, run: Run) -> _Outcome | None:
    if run.kind == "import" or verdicts.case_word(case) == "measured":
        return "skipped"
    if case.verdict == "fail":
        return "skipped" if case.known_failing else "failure"
    return "error" if case.verdict == "error" else None


def _outcome_that_no_case_shows(run: Run, counts: Counter[_Outcome | None]) -> _Outcome | None:
    if run.kind == "import":
        return None
    if run.verdict == "fail":
        return None if counts["failure"] else "failure"
    return "error" if (run.stop or run.verdict == "error") and not counts["error"] else None


def _test_case(case: CaseResult, run: Run) -> Iterator[str]:
    seconds = sum(trial.seconds for trial in case.trials)
    yield _tag("testcase", {"classname": _suite_name(run), "name": case.name, "time": f"{seconds:.3f}"}) + "\n"
    yield _properties({**_cost(case.cost), "trials": len(case.trials), "passes": case.passes})
    outcome = _outcome(case, run)
    if outcome == "skipped":
        why = f"{'known failing' if case.verdict == 'fail' else 'measured'}: {_reason(case, run)}"
        yield _element(outcome, {"message": "imported, not judged" if run.kind == "import" else why}, "")
    elif outcome:
        details = "\n".join(detailed_lines(case, run.id, Detail()))
        yield _element(outcome, {"message": _reason(case, run), "type": case.verdict.upper()}, details)
    yield "</testcase>\n"


def _reason(case: CaseResult, run: Run) -> str:
    if run.stop and verdicts.was_stopped(case, run):
        return one_line(f"the run stopped: {run.stop.message}", 300)
    return one_line(": ".join(filter(None, [case.explanation, verdicts.first_complaint(case)])), 300) or case.verdict


def _run_as_a_test(run: Run, outcome: _Outcome) -> str:
    reasons = [*([run.stop.message] if run.stop else []), *run.all_notes] or verdicts.outcome_facts(run)
    opening = _tag("testcase", {"classname": _suite_name(run), "name": "(the run as a whole)", "time": "0"})
    problem = _element(outcome, {"message": one_line("; ".join(reasons), 300)}, printable("\n".join(reasons)))
    return f"{opening}\n{problem}</testcase>\n"


def _suite_name(run: Run) -> str:
    return run.suite or "taximeter"


def _cost(cost: Cost) -> dict[str, str]:
    return {
        "cost": decimal_text(cost.dollars),
        "cost_complete": str(cost.complete).lower(),
        "spent": decimal_text(cost.spent),
    }


def _properties(values: Mapping[str, object]) -> str:
    properties = "".join(_tag("property", {"name": name, "value": value}, "/>") for name, value in values.items())
    return f"<properties>{properties}</properties>\n"


def _element(name: str, attributes: Mapping[str, object], text: str) -> str:
    """`text` is printable already, and so holds no character that XML forbids."""
    return f"{_tag(name, attributes)}{escape(text, quote=False)}</{name}>\n"


def _tag(name: str, attributes: Mapping[str, object], end: str = ">") -> str:
    pairs = "".join(f' {key}="{escape(one_line(str(value), None))}"' for key, value in attributes.items())
    return f"<{name}{pairs}{end}"
