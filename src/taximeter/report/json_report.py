"""The `--json` report."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

from taximeter.records import AuditFinding, Call, CaseResult, Cost, Run, Trial, json_default
from taximeter.report.cost_sheet import CostSheet
from taximeter.report.files import open_report
from taximeter.report.verdicts import is_session

FORMAT = 1


def write_json(run: Run, path: str | Path, extras: Mapping[str, object] | None = None) -> None:
    """Calls are read and written one trial at a time, so memory does not grow. `extras` join the top level."""
    with open_report(path) as file:
        file.writelines(_object(chain(_session(run) if is_session(run) else _run(run), (extras or {}).items())))
        file.write("\n")


def write_document(members: Mapping[str, object], path: str | Path) -> None:
    """A report that is small enough to hold in memory."""
    with open_report(path) as file:
        file.write(encode({"format": FORMAT, **members}) + "\n")


# Any value below may be an iterator of JSON text, which is written as it comes.
_Members = Iterator[tuple[str, Any]]


def _session(run: Run) -> _Members:
    sheet = CostSheet()
    yield from {"format": FORMAT, **cost_keys(run.cost), **identity_keys(run)}.items()
    yield "stop", run.stop and asdict(run.stop)
    yield "trace", _calls(run.calls(), sheet)
    yield from _bill(sheet)


def _run(run: Run) -> _Members:
    sheet = CostSheet()
    yield from {"format": FORMAT, "verdict": run.verdict, **cost_keys(run.cost), **identity_keys(run)}.items()
    yield "pass_k", run.pass_k
    yield "pass_at_k", run.pass_at_k
    yield "notes", run.all_notes
    yield from {"variant": run.variant, "group": run.group, "measured": run.measured}.items()
    yield "findings", [_finding(finding) for finding in run.findings]
    yield "stop", run.stop and asdict(run.stop)
    yield "cases", _array(_object(_case(case, sheet)) for case in run.cases)
    yield "other_calls", _calls(run.other_calls, sheet)
    yield from _bill(sheet)


def _finding(finding: AuditFinding) -> dict[str, Any]:
    return {**asdict(finding), "cases": [{"name": name, "outcome": outcome} for name, outcome in finding.cases]}


def _case(case: CaseResult, sheet: CostSheet) -> _Members:
    yield from {"name": case.name, "verdict": case.verdict, **cost_keys(case.cost)}.items()
    for key in ("tags", "known_failing", "measured", "pass_rate", "interval", "flaky", "explanation", "diagnosis"):
        yield key, getattr(case, key)
    yield "before", case.before and asdict(case.before)
    yield "trials", _array(_object(_trial(trial, sheet)) for trial in case.trials)


def _trial(trial: Trial, sheet: CostSheet) -> _Members:
    for key in ("number", "verdict", "reply", "complaints", "ended_by", "notes", "traceback", "started_at", "seconds"):
        yield key, getattr(trial, key)
    yield "checks", [asdict(check) for check in trial.checks]
    yield "turns", [{"prompt": turn.prompt, "reply": turn.reply} for turn in trial.turns]
    yield from cost_keys(trial.cost).items()
    yield "trace", _calls(trial.trace, sheet)


def identity_keys(run: Run) -> dict[str, Any]:
    return {key: getattr(run, key) for key in ("id", "kind", "suite", "started_at", "seconds")}


def cost_keys(cost: Cost) -> dict[str, Any]:
    return {"cost": cost.dollars, "cost_complete": cost.complete, "spent": cost.spent}


def _bill(sheet: CostSheet) -> _Members:
    for key, costs in (("cost_by_agent", sheet.by_agent), ("cost_by_model", sheet.by_model)):
        yield key, {name: {**cost_keys(cost), "calls": cost.calls} for name, cost in costs.items()}


def _calls(calls: Iterable[Call], sheet: CostSheet) -> Iterator[str]:
    def encoded(call: Call) -> list[str]:
        sheet.add([call])
        return [encode(call.to_dict())]

    return _array(map(encoded, calls))


def _object(members: _Members) -> Iterator[str]:
    yield "{"
    for index, (key, value) in enumerate(members):
        yield f'{", " if index else ""}"{key}": '
        yield from value if isinstance(value, Iterator) else [encode(value)]
    yield "}"


def _array(items: Iterable[Iterable[str]]) -> Iterator[str]:
    yield "["
    for index, item in enumerate(items):
        yield ",\n" if index else "\n"
        yield from item
    yield "]"


_ENCODER = json.JSONEncoder(allow_nan=False, default=json_default)


def encode(value: object) -> str:
    """Strict JSON in ASCII."""
    try:
        return _ENCODER.encode(value)
    except (ValueError, TypeError):
        return _ENCODER.encode(_representable(value))


def _representable(value: object) -> object:
    """JSON has no NaN or infinity, which a model can still write in a tool's arguments, and only text keys."""
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, Mapping):
        return {str(key): _representable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_representable(item) for item in value]
    return value
