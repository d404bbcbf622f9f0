"""Turns a run into the data that the page's scripts read. The layout is private to the page."""

from collections.abc import Iterator, Sequence

from taximeter.costs.analysis import CostAnalysis
from taximeter.records import AuditFinding, Call, CaseResult, Run, RunSummary, Trace, Trial, format_dollars
from taximeter.redaction import redact, redact_deep
from taximeter.report.html.bill import pack_bill
from taximeter.report.html.calls import pack_trace, steps_of
from taximeter.report.html.pools import Packed, Pools, sparse
from taximeter.report.html.spending import ShownCall, add_contexts, pack_spending
from taximeter.report.lines import cost_phrase
from taximeter.report.verdicts import case_word, explains_more, remarks


def pack_run(run: Run, history: Sequence[RunSummary] = ()) -> Packed:
    packer = _Packer(run)
    analysis = CostAnalysis(packer.traces())
    add_contexts(analysis, packer.shown, packer.pools)
    return {
        "run": redact_deep(_heading(run)),
        "cases": packer.cases,
        "otherCalls": packer.other_calls,
        "bill": redact_deep(pack_bill([billed.call for billed in analysis.calls], packer.rejected)),
        "spending": redact_deep(pack_spending(run, analysis, packer.shown)),
        "history": [redact_deep(_summary(past)) for past in sorted(history, key=lambda past: past.started_at)],
        "texts": packer.pools.texts,
        "messages": packer.pools.messages,
        "attachments": packer.pools.attachments,
        "traits": packer.pools.traits,
    }


class _Packer:
    """Packs one run's trials while the cost analysis reads them, since a stored trace is fetched on each use."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.pools = Pools()
        self.rejected = 0
        self.cases: list[Packed] = []
        self.other_calls: Packed = {"cost": cost_phrase(run.other_calls.cost)}
        self.shown: dict[str, ShownCall] = {}

    def traces(self) -> Iterator[tuple[str | None, list[Call]]]:
        run, audited = self._run, self._run.audit_outcomes()
        for position, case in enumerate(run.cases):
            trials: list[Packed] = []
            self.cases.append(_case(case, run, audited.get(case.name)) | {"trials": trials})
            for trial in case.trials:
                calls, packed = self._read(trial.trace, (position, trial.number))
                trials.append(_trial(trial, run, calls, self.pools) | packed)
                yield case.name, calls
        calls, packed = self._read(run.other_calls, None)
        self.other_calls |= packed
        yield None, calls

    def _read(self, trace: Trace, place: tuple[int, int] | None) -> tuple[list[Call], Packed]:
        calls = list(iter(trace))  # list(trace) also asks for its length, which fetches a stored trace again
        self.rejected += sum(call.rejected for call in calls)
        packed = pack_trace(calls, self.pools)
        for number, (call, each) in enumerate(zip(steps_of(calls), packed["calls"], strict=True), 1):
            self.shown[call.id] = ShownCall(each, (*place, number) if place else None)
        return calls, packed


def _heading(run: Run) -> Packed:
    return {
        "id": run.id,
        "kind": run.kind,
        "suite": run.suite,
        "variant": run.variant,
        "verdict": run.verdict,
        "measured": run.measured,
        "notes": run.other_notes,
        "findings": [_finding(finding) for finding in run.findings],
        "stop": run.stop and {"cause": run.stop.cause, "message": run.stop.message},
        "startedAt": run.started_at,
        "seconds": run.seconds,
        "passK": list(run.pass_k.values()),
        "passAtK": list(run.pass_at_k.values()),
    }


def _finding(finding: AuditFinding) -> Packed:
    return {
        "sabotage": finding.sabotage,
        "outcome": finding.outcome,
        "crashed": finding.crashed,
        "advice": list(finding.advice),
        "cases": [name for name, _ in finding.cases],
    }


def _outcome(case: CaseResult, run: Run) -> str | None:
    """The word for a case, where its verdict would mislead. Nobody has judged an imported trace."""
    if run.kind == "import":
        return None
    if case.verdict == "pass" and run.kind == "baseline":
        return "recorded"
    return case_word(case)


def _case(case: CaseResult, run: Run, audited: str | None) -> Packed:
    """`audited` is what an audit made of the case's sabotaged trial."""
    return {
        "name": redact(case.name),
        "verdict": case.verdict,
        "outcome": audited.replace("_", " ") if audited else _outcome(case, run),
        "tags": list(map(redact, case.tags)),
        "knownFailing": case.known_failing,
        "flaky": case.flaky,
        "explanation": redact(case.explanation) if explains_more(case) and not audited else "",
        "diagnosis": list(map(redact, case.diagnosis)),
        "passes": case.passes,
        "failures": case.failures,
        "errors": case.errors,
        "interval": case.interval,
        "cost": cost_phrase(case.cost),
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


def _trial(trial: Trial, run: Run, calls: Sequence[Call], pools: Pools) -> Packed:
    positions = {call.id: position for position, call in enumerate(steps_of(calls) if trial.complaints else ())}
    return {
        "number": trial.number,
        "verdict": None if run.kind == "import" else trial.verdict,
        "cost": cost_phrase(trial.cost),
        "seconds": 0 if run.kind == "grade" else round(trial.seconds, 4),  # a grading times only its checks
        "turns": [
            {"prompt": pools.text(turn.prompt), "reply": None if turn.reply is None else pools.text(turn.reply)}
            for turn in trial.turns
        ],
        "complaints": [
            {"text": pools.text(complaint), "call": positions.get(complaint.call_id or ""), "turn": complaint.turn}
            | sparse(crash=complaint.crash)
            for complaint in trial.complaints
        ],
        "checks": [
            {"name": pools.text(check.name), "verdict": check.verdict}
            | sparse(turn=check.turn, reason=pools.text(check.reason))
            for check in trial.checks
        ],
        **sparse(
            traceback=pools.text(trial.traceback),
            endedBy=trial.ended_by,
            startedAt=run.kind == "import" and min((call.started_at for call in calls), default=0),
            notes=[pools.text(note) for note in remarks(trial)],
        ),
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
        **sparse(partial=not summary.cost.complete, measured=summary.measured, variant=summary.variant),
    }
