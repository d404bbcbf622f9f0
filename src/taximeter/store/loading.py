"""Builds a `Run` from its rows, leaving the calls on disk. The caller holds the transaction."""

import json
from collections import defaultdict
from decimal import Decimal
from functools import cache, partial
from operator import attrgetter
from typing import Any

from taximeter.records import (
    AuditFinding,
    Before,
    CaseResult,
    CheckResult,
    Complaint,
    Cost,
    DeferredTrace,
    Run,
    Stop,
    Trace,
    Trial,
    TurnLog,
    Verdict,
)
from taximeter.store import locks
from taximeter.store.calls import fetch_trace
from taximeter.store.database import Database, to_json
from taximeter.store.totals import (
    COST_COLUMNS,
    HALF_DONE,
    OUTSIDE_TRIALS,
    SUM_OF_CALLS,
    read_cost,
    seconds_so_far,
    summed_calls,
)

NOT_JUDGED = "not judged: the run did not finish"

_RUN = """
SELECT kind, suite, verdict, stop_cause, stop_message, notes, started_at, seconds, findings, variant, group_id
FROM runs WHERE id = ?
"""
_CASES = """
SELECT name, verdict, tags, known_failing, measured, explanation, diagnosis,
    before_passed, before_trials, before_cost_per_trial
FROM cases WHERE run_id = ? ORDER BY position
"""
_TRIALS = f"""
SELECT case_name, trial, verdict, turns, complaints, traceback, ended_by, notes, started_at, seconds, call_keys,
    {COST_COLUMNS}
FROM trials WHERE run_id = ? ORDER BY case_name, trial
"""
_CHECKS = """
SELECT case_name, trial, name, turn, verdict, reason FROM checks WHERE run_id = ? ORDER BY case_name, trial, position
"""
_HALF_DONE_TRIALS = f"""
SELECT case_name, trial, min(started_at), max(started_at + seconds), group_concat(key), {SUM_OF_CALLS}
FROM {OUTSIDE_TRIALS} AND {HALF_DONE} GROUP BY case_name, trial
"""


def load_run(database: Database, run_id: str) -> Run:
    kind, suite, verdict, cause, message, notes, started_at, seconds, findings, variant, group = database.row(
        _RUN, (run_id,)
    )
    trials, others = finished_trials(database, run_id), "1"
    if verdict is None:
        trials, others = trials + _half_done_trials(database, run_id), f"NOT ({HALF_DONE})"
        trials.sort(key=attrgetter("number"))
    running = verdict is None and locks.is_held(database.directory, run_id)
    unfinished = "This run is still running." if running else "This run did not finish; here is what it stored."
    return Run(
        id=run_id,
        kind=kind,
        suite=suite,
        verdict=verdict or "error",
        cases=_cases(database, run_id, trials),
        other_calls=_other_calls(database, run_id, others),
        notes=tuple(json.loads(notes)) if verdict else (unfinished,),
        stop=Stop(cause, message) if cause else None,
        findings=tuple(_finding(**finding) for finding in json.loads(findings)),
        variant=variant,
        group=group,
        started_at=started_at,
        seconds=seconds if verdict else seconds_so_far(database, run_id),
    )


def finished_trials(database: Database, run_id: str) -> list[Trial]:
    checks = defaultdict(list)
    shared = cache(CheckResult)  # Most trials of a case have the same results.
    for case, number, *result in database.rows(_CHECKS, (run_id,)):
        checks[case, number].append(shared(*result))
    return [
        Trial(
            case=case,
            number=number,
            verdict=verdict,
            turns=tuple([TurnLog(turn["prompt"], turn["reply"]) for turn in json.loads(turns)]),
            complaints=tuple([Complaint(**each) for each in json.loads(complaints)]) if complaints != "[]" else (),
            checks=tuple(checks.get((case, number), ())),
            ended_by=ended_by,
            notes=_texts(notes),
            traceback=traceback,
            trace=_deferred(database, run_id, keys, read_cost(*cost)),
            started_at=started_at,
            seconds=seconds,
        )
        for case, number, verdict, turns, complaints, traceback, ended_by, notes, started_at, seconds, keys, *cost in (
            database.rows(_TRIALS, (run_id,))
        )
    ]


def read_fingerprints(database: Database, run_id: str) -> dict[str, str]:
    find = "SELECT name, fingerprint FROM cases WHERE run_id = ? AND fingerprint IS NOT NULL ORDER BY position"
    return dict(database.rows(find, (run_id,)))


def _deferred(database: Database, run_id: str, keys: str, cost: Cost) -> Trace:
    return DeferredTrace(partial(fetch_trace, database, run_id, keys), cost)


def _in_order(keys: str | None) -> str:
    """A call gets its key when its request leaves."""
    return to_json(sorted(map(int, keys.split(",") if keys else ())))


def _half_done_trials(database: Database, run_id: str) -> list[Trial]:
    return [
        Trial(
            case=case,
            number=number,
            verdict="error",
            complaints=(Complaint("this trial did not finish"),),
            trace=_deferred(database, run_id, _in_order(keys), summed_calls(*cost)),
            started_at=first,
            seconds=last - first,
        )
        for case, number, first, last, keys, *cost in database.rows(_HALF_DONE_TRIALS, (run_id,))
    ]


def _other_calls(database: Database, run_id: str, condition: str) -> Trace:
    find = f"SELECT group_concat(key), {SUM_OF_CALLS} FROM {OUTSIDE_TRIALS} AND {condition}"
    keys, *cost = database.row(find, (run_id,))
    return _deferred(database, run_id, _in_order(keys), summed_calls(*cost))


def _cases(database: Database, run_id: str, trials: list[Trial]) -> tuple[CaseResult, ...]:
    by_case = defaultdict(list)
    for trial in trials:
        by_case[trial.case].append(trial)
    cases = []
    for name, verdict, tags, known_failing, measured, explanation, diagnosis, *before in database.rows(
        _CASES, (run_id,)
    ):
        own = by_case.pop(name, [])
        case = CaseResult(
            name=name,
            verdict=verdict or _verdict_so_far(own),
            trials=tuple(own),
            tags=_texts(tags),
            known_failing=bool(known_failing),
            measured=bool(measured),
            explanation=explanation if verdict else (NOT_JUDGED if own else "not run"),
            diagnosis=_texts(diagnosis),
            before=_before(*before),
        )
        cases.append(case)
    # A chat need not name its case before its trial ends.
    cases += [CaseResult(name=name, verdict="error", trials=tuple(own)) for name, own in by_case.items()]
    return tuple(cases)


def _finding(advice: list[str], cases: list[list[str]], **rest: Any) -> AuditFinding:
    return AuditFinding(advice=tuple(advice), cases=tuple((name, outcome) for name, outcome in cases), **rest)


def _texts(stored: str) -> tuple[str, ...]:
    return () if stored == "[]" else tuple(json.loads(stored))


def _before(passed: int | None, trials: int, cost: str | None) -> Before | None:
    return None if passed is None else Before(passed, trials, None if cost is None else Decimal(cost))


def _verdict_so_far(trials: list[Trial]) -> Verdict:
    verdicts = {trial.verdict for trial in trials}
    return "fail" if "fail" in verdicts else "pass" if verdicts == {"pass"} else "error"
