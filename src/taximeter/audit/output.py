"""An audit's plan, progress and findings, for a terminal."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

from taximeter.records import Call, Cost, Run, SavedResponse, Sink, Trial, TrialId, format_dollars
from taximeter.report.cost_sheet import CostSheet
from taximeter.report.lines import cost_facts, with_facts
from taximeter.report.run_lines import cost_lines, other_call_lines
from taximeter.report.screen import Screen
from taximeter.report.text import one_line
from taximeter.wording import counted

if TYPE_CHECKING:
    from taximeter.audit.advice import Advice
    from taximeter.audit.findings import SabotageResult
    from taximeter.audit.planning import AuditPlan

_MOST_NAMED = 3
_MOST_LEFT_OUT = 10
_TO_PASTE = "    "


class AuditProgress(Sink):
    """A status line while trials run. Whoever prints in between hides it first."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._costs: dict[str, Cost] = {}
        self._done = self._most = 0

    def trials_planned(self, count: int) -> None:
        self._done, self._most = 0, count
        self._screen.show_status(self._status)

    def call_finished(self, trial_id: TrialId | None, call: Call, saved_response: SavedResponse | None) -> None:
        self._costs[call.id] = Cost.of([call])

    def trial_finished(self, trial: Trial) -> None:
        self._done += 1

    def run_finished(self, run: Run) -> None:
        self._screen.hide_status()

    def _status(self) -> str:
        cost = sum(list(self._costs.values()), Cost())
        return f"auditing: {self._done:,} of at most {counted(self._most, 'trial')}, {cost} so far"


def clean_pass_lines(cases: Sequence[str], side_effects: Sequence[str], budget: Decimal | None) -> list[str]:
    cap = "nothing caps it without --budget" if budget is None else f"the budget is {format_dollars(budget)} in all"
    return [
        f"[audit] plan: first a clean pass of {counted(len(cases), 'case')}, to see the agents and tools in use",
        f"  no stored run shows them as they are now: {_some(cases)}",
        f"  it runs each once, as `taximeter eval` would; its cost cannot be estimated yet, and {cap}",
        "  then each passing case may run once for each of its agents and twice for each of its tools, sabotaged",
        _tools_line(side_effects),
    ]


def plan_lines(
    plan: "AuditPlan", source_runs: Sequence[str], side_effects: Sequence[str], budget: Decimal | None
) -> list[str]:
    source = f", from stored run {', '.join(source_runs)}" if source_runs else ""
    lines = [f"[audit] plan: {counted(len(plan.experiments), 'sabotage')}{source}"]
    for experiment in plan.experiments:
        cases = [witness.case.name for witness in experiment.witnesses]
        lines.append(f"  {one_line(str(experiment.sabotage))}: {counted(len(cases), 'case')} ({_some(cases)})")
    lines += [f"  left out: {counted(len(plan.left_out), 'case')} that cannot be audited"] if plan.left_out else []
    low, high = _total(plan.fewest), _total(plan.most)
    trials = counted(len(plan.most), "trial")
    if len(plan.fewest) < len(plan.most):
        trials = f"{len(plan.fewest):,} to {trials}"
    dollars = " to ".join(dict.fromkeys(format_dollars(cost.dollars) for cost in (low, high)))
    estimate = dollars if high.complete else f"at least {format_dollars(low.dollars)} (some calls have no price)"
    cap = "" if budget is None else f"; the budget is {format_dollars(budget)} in all"
    return [*lines, f"  {trials}, estimated cost {estimate}{cap}", _tools_line(side_effects)]


def warning_lines(warnings: Sequence[str]) -> list[str]:
    return [f"[audit] warning: {one_line(warning, None)}" for warning in warnings]


def print_findings(
    screen: Screen, run: Run, plan: "AuditPlan", findings: Sequence["SabotageResult"], *, python: bool
) -> None:
    """`python` says in which language to suggest checks."""
    for line in _result_lines(run, plan, findings, python=python):
        if line.startswith(_TO_PASTE):
            screen.write_whole(line)
        else:
            screen.write([line])


def _result_lines(run: Run, plan: "AuditPlan", findings: Sequence["SabotageResult"], *, python: bool) -> list[str]:
    lines = [""]
    for outcome in ("noticed", "undecided", "unnoticed"):
        lines += [line for each in findings if each.outcome == outcome for line in _finding_lines(each, python=python)]
    lines += _gap_lines(plan)
    lines += [*other_call_lines(run, verbose=False), *cost_lines(CostSheet(run.calls()), verbose=False)]
    lines += [stop_line(run)] if run.stop else []
    counts = Counter(finding.outcome for finding in findings)
    facts = [f"{counts[outcome]} {outcome}" for outcome in ("unnoticed", "undecided") if counts[outcome]]
    facts += [f"{counted(len(plan.left_out), 'case')} not auditable"] if plan.left_out else []
    tally = f"{counts['noticed']}/{len(findings)} sabotages noticed" if findings else "nothing could be sabotaged"
    return [*lines, with_facts(f"[audit] {tally} -- total cost {run.cost}", [*facts, *cost_facts(run.cost)])]


def stop_line(run: Run) -> str:
    return f"[audit] stopped: {one_line(run.stop.message if run.stop else '', None)}"


def _finding_lines(finding: "SabotageResult", *, python: bool) -> list[str]:
    lines = [
        f"[audit] {finding.outcome.upper()} {one_line(str(finding.sabotage))}",
        f"  {one_line(finding.reason, 400)}",
    ]
    if finding.advice:
        sentence, check = suggestion(finding.advice, python=python)
        lines += [f"  {sentence}", f"{_TO_PASTE}{check}"]
    return lines


def suggestion(advice: "Advice", *, python: bool) -> tuple[str, str]:
    """A sentence, and the check that it speaks of."""
    claim = "would have noticed" if advice.proven else "is the kind of check that could notice"
    sentence = f"this {claim}, in the checks of {one_line(repr(advice.case))}:"
    return sentence, one_line(advice.python if python else advice.yaml, None)


def _gap_lines(plan: "AuditPlan") -> list[str]:
    lines = []
    for each in plan.left_out[:_MOST_LEFT_OUT]:
        lines += [f"[audit] NOT AUDITABLE {one_line(each.case)}", f"  {one_line(each.reason, 400)}"]
    if (more := len(plan.left_out) - _MOST_LEFT_OUT) > 0:
        lines.append(f"[audit] NOT AUDITABLE {counted(more, 'more case')}, which --json lists")
    if plan.unaudited:
        lines.append(f"[audit] tools that only cases which are not auditable call: {_all(plan.unaudited)}")
    if plan.unexercised:
        seen_all = all(each.cause != "error" for each in plan.left_out)
        claim = "no case exercises, so none would notice losing" if seen_all else "no case was seen to call"
        lines.append(f"[audit] tools that {claim}: {_all(plan.unexercised)}")
    return lines


def _total(trials: Sequence[Trial]) -> Cost:
    return sum((trial.cost for trial in trials), Cost())


def _tools_line(side_effects: Sequence[str]) -> str:
    if side_effects:
        return f"  tools really run, except those under side_effects: {_all(side_effects)}"
    return "  tools really run; list any that must not under `side_effects` in the suite"


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(one_line(repr(name), 60) for name in names[:_MOST_NAMED])
    return f"{shown}, ..." if len(names) > _MOST_NAMED else shown


def _all(names: Sequence[str]) -> str:
    return ", ".join(one_line(name) for name in names)
