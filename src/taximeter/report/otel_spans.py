"""Turns trials and runs into trees of spans, as plain data."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace

from taximeter.records import Call, CallTree, CaseResult, Cost, Run, ToolCall, Trial, Verdict
from taximeter.records.call import is_retrieval
from taximeter.report import otel_content
from taximeter.report.json_report import encode
from taximeter.report.otel_calls import (
    Attributes,
    Value,
    asked_model,
    call_attributes,
    error_type,
    operation,
    provider_name,
)
from taximeter.report.text import one_line
from taximeter.report.verdicts import is_session


@dataclass(frozen=True, slots=True, kw_only=True)
class Span:
    key: str
    """The source of its id, which is therefore the same in every export of the run."""
    name: str
    start: float
    end: float
    attributes: Attributes
    is_model_call: bool = False
    error: str | None = None
    evaluation: Attributes | None = None
    children: Sequence["Span"] = ()

    @property
    def count(self) -> int:
        return 1 + sum(child.count for child in self.children)


def trial_span(run: Run, trial: Trial, *, include_text: bool) -> Span:
    calls = list(iter(trial.trace))  # asking a deferred trace its length would read it twice
    key = f"{run.id}/trial/{trial.started_at}/{trial.number}/{trial.case}"
    start = trial.started_at or run.started_at
    span = Span(
        key=key,
        name=f"{run.kind} session",
        start=start,
        end=start + trial.seconds,
        attributes={**_about(run), **_total("taximeter.trial", Cost.of(calls)), **_conversation(trial, include_text)},
        children=_SpanBuilder(run.id, key, calls, include_text).top(),
    )
    if is_session(run):
        return _covering(span)
    if run.kind == "import":
        return _covering(replace(span, attributes={**span.attributes, "taximeter.case": trial.case}))
    why = otel_content.shortened("\n".join(trial.complaints)) if include_text else ""
    facts: Attributes = {
        "taximeter.case": trial.case,
        "taximeter.trial.number": trial.number,
        "taximeter.verdict": trial.verdict,
        "taximeter.trial.checks": _checks(trial, include_text),
    }
    return _covering(
        replace(
            span,
            name=f"trial {one_line(trial.case)}",
            attributes={**span.attributes, **facts},
            error=None if trial.verdict == "pass" else why or trial.verdict,
            evaluation=_evaluation(trial.case, trial.verdict, why),
        )
    )


def run_span(run: Run, *, include_text: bool) -> Span | None:
    """The gate's verdicts, and the calls that belong to no trial."""
    key, end = f"{run.id}/run/{run.seconds}", run.started_at + run.seconds
    children = _SpanBuilder(run.id, key, list(run.other_calls), include_text).top()
    attributes: dict[str, Value] = {
        **_about(run),
        **_total("taximeter.run", run.cost),
        "taximeter.run.stop": run.stop.cause if run.stop else None,
    }
    has_verdict = not is_session(run) and run.kind != "import"
    if not has_verdict and not children:
        return None
    if has_verdict:
        findings = [asdict(each if include_text else replace(each, advice=())) for each in run.findings]
        attributes["taximeter.run.verdict"] = run.verdict
        attributes["taximeter.run.measured"] = run.measured or None
        attributes["taximeter.run.findings"] = encode(findings) if findings else None
        judged = [case for case in run.cases if len(case.trials) > 1 or case.known_failing or case.before]
        children += [_case_span(case, key, end, include_text) for case in judged]
    error = None if not has_verdict or run.verdict == "pass" else run.verdict
    name = f"{run.kind} run"
    return _covering(
        Span(key=key, name=name, start=run.started_at, end=end, attributes=attributes, error=error, children=children)
    )


def _conversation(trial: Trial, include_text: bool) -> Attributes:
    said = [[text and otel_content.shortened(text) for text in (turn.prompt, turn.reply)] for turn in trial.turns]
    return {
        "taximeter.trial.ended_by": trial.ended_by,
        "taximeter.trial.turns": encode(said) if include_text and said else None,
        "taximeter.trial.notes": tuple(map(otel_content.shortened, trial.notes)) or None if include_text else None,
    }


def _checks(trial: Trial, include_text: bool) -> str | None:
    """A check's reason, and the argument in its name, may quote what was said."""
    checks = [
        asdict(replace(check, reason=otel_content.shortened(check.reason)))
        if include_text
        else {"name": check.kind, "turn": check.turn, "verdict": check.verdict}
        for check in trial.checks
    ]
    return encode(checks) if checks else None


def _case_span(case: CaseResult, run_key: str, moment: float, include_text: bool) -> Span:
    attributes: Attributes = {
        "taximeter.case": case.name,
        "taximeter.case.verdict": case.verdict,
        "taximeter.case.trials": len(case.trials),
        "taximeter.case.pass_rate": case.pass_rate,
        "taximeter.case.flaky": case.flaky,
        "taximeter.case.known_failing": case.known_failing,
        "taximeter.case.explanation": case.explanation if include_text else None,
    }
    key, name = f"{run_key}/case/{case.name}", f"case {one_line(case.name)}"
    return Span(key=key, name=name, start=moment, end=moment, attributes=attributes)


class _SpanBuilder:
    """Each agent holds its calls and tools, and a tool holds the agents that ran under it."""

    def __init__(self, run_id: str, key: str, calls: Sequence[Call], include_text: bool) -> None:
        self._run_id, self._key, self._include_text = run_id, key, include_text
        self._tree = CallTree(calls)

    def top(self) -> list[Span]:
        return self._agents(self._tree.top)

    def _agents(self, calls: Iterable[Call]) -> list[Span]:
        by_agent: dict[tuple[str, str], list[Call]] = defaultdict(list)
        retrievals = []
        for call in calls:
            if is_retrieval(call):
                retrievals.append(self._call(call))
            else:
                by_agent[call.agent, call.role].append(call)
        return [*(self._agent(name, own) for (name, _), own in by_agent.items()), *retrievals]

    def _agent(self, name: str, calls: Sequence[Call]) -> Span:
        children = []
        for call, following in zip(calls, [*calls[1:], None], strict=True):
            children.append(self._call(call))
            answered_at = following.started_at if following and following.turn == call.turn else 0.0
            tools = [*self._tree.tools(call), *((used, ()) for used in call.provider_tool_calls)]
            children += [self._tool(call, index, *tool, answered_at) for index, tool in enumerate(tools)]
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": name,
            "gen_ai.provider.name": provider_name(calls[0]),
        }
        key, start = f"{self._key}/agent/{calls[0].id}", calls[0].started_at
        title = f"invoke_agent {one_line(name)}"
        return _covering(Span(key=key, name=title, start=start, end=start, attributes=attributes, children=children))

    def _call(self, call: Call) -> Span:
        attributes = {**call_attributes(call), **(otel_content.call_content(call) if self._include_text else {})}
        problem = error_type(call)
        return Span(
            key=f"{self._run_id}/call/{call.id}",
            name=f"{operation(call)} {one_line(asked_model(call))}".strip(),
            start=call.started_at,
            end=call.started_at + call.seconds,
            attributes={**attributes, "error.type": problem},
            is_model_call=True,
            error=one_line(call.error) if call.error and self._include_text else problem,
        )

    def _tool(self, call: Call, index: int, tool_call: ToolCall, under: Sequence[Call], answered_at: float) -> Span:
        """A tool is seen only from the wire: it ran between the call that asked for it and the next one."""
        start, error = call.started_at + call.seconds, "tool_error" if tool_call.is_error else None
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool_call.name,
            "gen_ai.tool.type": "extension" if tool_call.by_provider else "function",
            "gen_ai.tool.call.id": tool_call.id or None,
            "taximeter.tool.call_id": call.id,
            "taximeter.tool.position": index,
            "taximeter.tool.by_provider": tool_call.by_provider or None,
            "taximeter.tool.result_changed": tool_call.original_result is not None or None,
            "taximeter.tool.answered": tool_call.result is not None,
            "error.type": error,
            **(otel_content.tool_content(tool_call) if self._include_text else {}),
        }
        span = Span(
            key=f"{self._run_id}/tool/{call.id}/{index}",
            name=f"execute_tool {one_line(tool_call.name)}",
            start=start,
            end=start if tool_call.result is None or tool_call.by_provider else max(start, answered_at),
            attributes=attributes,
            error=error,
            children=self._agents(under),
        )
        return _covering(span)


def _about(run: Run) -> Attributes:
    # A traced command's line may hold a prompt.
    suite = None if run.kind == "trace" else run.suite or None
    return {
        "taximeter.run.id": run.id,
        "taximeter.run.kind": run.kind,
        "taximeter.run.variant": run.variant,
        "taximeter.run.group": run.group,
        "taximeter.suite": suite,
    }


def _total(prefix: str, cost: Cost) -> Attributes:
    return {
        f"{prefix}.cost_usd": float(cost.dollars),
        f"{prefix}.spent_usd": float(cost.spent),
        f"{prefix}.cost_complete": cost.complete,
    }


def _evaluation(name: str, verdict: Verdict, explanation: str) -> Attributes:
    return {
        "gen_ai.evaluation.name": name,
        "gen_ai.evaluation.score.label": verdict,
        "gen_ai.evaluation.score.value": {"pass": 1.0, "fail": 0.0}.get(verdict),
        "gen_ai.evaluation.explanation": explanation or None,
    }


def _covering(span: Span) -> Span:
    """Stretched to hold its children."""
    spans = [span, *span.children]
    return replace(span, start=min(s.start for s in spans), end=max(s.end for s in spans))
