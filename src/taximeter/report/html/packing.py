"""Turns a run into the data that the page's scripts read. The layout is private to the page."""

from collections.abc import Sequence
from dataclasses import asdict

from taximeter.records import Call, CaseResult, Run, RunSummary, Trace, Trial, format_dollars
from taximeter.redaction import redact, redact_deep
from taximeter.report.audit_notes import noted_findings, other_notes, trial_outcome
from taximeter.report.html.bill import Bill
from taximeter.report.html.calls import pack_calls
from taximeter.report.html.pools import Packed, Pools, sparse
from taximeter.report.lines import cost_phrase


def pack_run(run: Run, history: Sequence[RunSummary] = ()) -> Packed:
    pools, bill = Pools(), Bill()
    cases = [
        redact_deep(_case(case, run)) | {"trials": [_trial(trial, pools, bill) for trial in case.trials]}
        for case in run.cases
    ]
    other_calls = _billed(run.other_calls, bill)
    return {
        "run": redact_deep(_heading(run)),
        "cases": cases,
        "otherCalls": {"calls": pack_calls(other_calls, pools), "cost": cost_phrase(run.other_calls.cost)},
        "bill": redact_deep(bill.pack()),
        "history": [_summary(summary) for summary in sorted(history, key=lambda summary: summary.started_at)],
        "texts": pools.texts,
        "messages": pools.messages,
        "attachments": pools.attachments,
    }


def _billed(trace: Trace, bill: Bill) -> list[Call]:
    calls = list(iter(trace))  # list(trace) also asks for its length, which fetches a stored trace again
    bill.add(calls)
    return calls


def _heading(run: Run) -> Packed:
    return {
        "id": run.id,
        "kind": run.kind,
        "suite": run.suite,
        "verdict": run.verdict,
        "notes": other_notes(run) if run.kind == "audit" else list(run.notes),
        "findings": [asdict(finding) for finding in noted_findings(run)] if run.kind == "audit" else [],
        "stop": run.stop and {"cause": run.stop.cause, "message": run.stop.message},
        "startedAt": run.started_at,
        "seconds": run.seconds,
        "passK": list(run.pass_k.values()),
        "passAtK": list(run.pass_at_k.values()),
    }


def _outcome(case: CaseResult, run: Run) -> str:
    """The word for a case, where its verdict would mislead."""
    if run.kind == "audit":
        return trial_outcome(case)
    return "recorded" if run.kind == "baseline" and case.verdict == "pass" else case.verdict


def _case(case: CaseResult, run: Run) -> Packed:
    cost = case.cost
    return {
        "name": case.name,
        "verdict": case.verdict,
        "outcome": _outcome(case, run),
        "tags": list(case.tags),
        "knownFailing": case.known_failing,
        "flaky": case.flaky,
        "explanation": "" if run.kind == "audit" and _outcome(case, run) != case.verdict else case.explanation,
        "diagnosis": list(case.diagnosis),
        "passes": case.passes,
        "failures": case.failures,
        "errors": case.errors,
        "interval": case.interval,
        "cost": cost_phrase(cost),
        "dollars": float(cost.dollars),
        "before": _before(case),
    }


def _before(case: CaseResult) -> Packed | None:
    if case.before is None or not case.before.trials:
        return None
    packed: Packed = {"passes": case.before.passed, "trials": case.before.trials}
    then, now = case.before.cost_per_trial, case.cost
    if then and case.trials and now.complete:
        packed["cost"] = format_dollars(then)
        packed["costChange"] = float(now.dollars / len(case.trials) / then - 1)
    return packed


def _trial(trial: Trial, pools: Pools, bill: Bill) -> Packed:
    calls = _billed(trial.trace, bill)
    positions = {call.id: position for position, call in enumerate(calls)}
    return {
        "number": trial.number,
        "verdict": trial.verdict,
        "cost": cost_phrase(trial.cost),
        "seconds": round(trial.seconds, 4),
        "turns": [
            {"prompt": pools.text(turn.prompt), "reply": None if turn.reply is None else pools.text(turn.reply)}
            for turn in trial.turns
        ],
        "complaints": [
            {"text": redact(complaint), "call": positions.get(complaint.call_id or ""), "turn": complaint.turn}
            for complaint in trial.complaints
        ],
        "calls": pack_calls(calls, pools),
        **sparse(traceback=pools.text(trial.traceback)),
    }


def _summary(summary: RunSummary) -> Packed:
    return {
        "id": summary.id,
        "kind": summary.kind,
        "verdict": summary.verdict,
        "startedAt": summary.started_at,
        "passes": summary.passes,
        "failures": summary.failures,
        "cost": cost_phrase(summary.cost),
        "dollars": float(summary.cost.dollars),
    }
