"""A case as lines of text."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from taximeter.errors import UsageError, did_you_mean
from taximeter.records import CaseResult, Run, Trial
from taximeter.report import verdicts
from taximeter.report.lines import cost_phrase, trace_line
from taximeter.report.text import labelled, one_line
from taximeter.report.transcript import TranscriptPrinter
from taximeter.wording import counted, listed

_MOST_EXAMPLES = 5
_MOST_NAMED = 5
_MOST_CHECKS, _MOST_REMARKS = 10, 3
_UNGATED = ("audit", "baseline", "import")
_INDENT = "  "


@dataclass(frozen=True, slots=True)
class Detail:
    every_call: bool = False
    """Of the trials that are shown."""
    every_trial: bool = False
    """The calls of the trials that are not examples, too."""
    whole: bool = False
    """Every trial, with no text clipped."""
    kind: str = "eval"
    """The run's, which says what a verdict means."""
    audit_outcome: str | None = None
    """What a sabotaged trial showed, which stands in place of its verdict."""


def verdict_line(case: CaseResult, kind: str = "eval", audit_outcome: str | None = None) -> str:
    name, cost = one_line(case.name, None), cost_phrase(case.cost)
    if kind == "baseline":
        errors = f", {counted(case.errors, 'error')}" if case.errors else ""
        return f"[baseline] {name}: passed {case.passes}/{len(case.trials)}{errors} ({cost})"
    if kind == "audit":
        return f"[audit] {(audit_outcome or case.verdict).replace('_', ' ').upper()} {name} ({cost})"
    if kind == "import":
        return f"[import] {name} ({counted(case.cost.calls, 'call')}, {cost})"
    marks = (f"[{mark}]" for mark in verdicts.marks(case))
    return " ".join([f"[eval] {verdicts.case_word(case).upper()} {name} ({cost})", *marks])


def passing_lines(case: CaseResult, *, every_call: bool, kind: str = "eval") -> list[str]:
    calls = [trace_line(call) for trial in case.trials for call in trial.trace] if every_call else []
    return [*calls, *brief_lines(case, kind), *_diagnosis(case)]


def brief_lines(case: CaseResult, kind: str = "eval") -> list[str]:
    """The verdict and its first reason. Reads no trace."""
    complaint = verdicts.first_complaint(case)
    reason = [f"{_INDENT}- {one_line(complaint)}"] if complaint else []
    return [verdict_line(case, kind), *_statistics(case, kind), *reason, *_remarks(case), *_explanation(case, kind)]


def same_error_line(others: Sequence[CaseResult]) -> str:
    names = listed([one_line(repr(case.name), 60) for case in others], _MOST_NAMED)
    return f"{counted(len(others), 'more case')} had the same error: {names}"


def detailed_lines(case: CaseResult, run_id: str, detail: Detail) -> list[str]:
    """The verdict, then all that led to it. `run_id` is empty for a run whose text is not stored."""
    transcript = TranscriptPrinter(whole_text=detail.whole, every_call=detail.every_call)
    lines = [verdict_line(case, detail.kind, detail.audit_outcome), *_statistics(case, detail.kind)]
    if len(case.trials) == 1:
        lines += transcript.lines(case.trials[0], _INDENT)
    elif detail.whole:
        for trial in case.trials:
            lines += [_trial_heading(trial), *transcript.lines(trial, _INDENT * 2)]
    else:
        lines += _example_trials(case, transcript, every_trial=detail.every_trial)
    lines += [*_explanation(case, detail.kind), *_diagnosis(case)]
    if transcript.clipped:
        lines.append(f"{_INDENT}`{show_command(run_id, case.name) if run_id else '--html FILE'}` has it all")
    return lines


def show_command(run_id: str, case_name: str) -> str:
    name = shlex.quote(one_line(case_name, None))
    return f"taximeter show {run_id} {'-- ' if case_name.startswith('-') else ''}{name}"


def find_case(run: Run, name: str) -> CaseResult:
    """By its name, its name as printed, or a part of the name that no other case has."""
    matches = (
        [case for case in run.cases if case.name == name]
        or [case for case in run.cases if one_line(case.name, None) == name][:1]
        or [case for case in run.cases if name.casefold() in case.name.casefold()]
    )
    if len(matches) == 1:
        return matches[0]
    if matches and not name:
        raise UsageError(f"run {run.id} has {len(matches)} cases; name one, as in {matches[0].name!r}")
    if matches:
        some = ", ".join(repr(case.name) for case in matches[:5])
        raise UsageError(f"{name!r} matches {len(matches)} cases of run {run.id}, such as {some}")
    raise UsageError(f"run {run.id} has no case {name!r}{did_you_mean(name, (case.name for case in run.cases))}")


def _example_trials(case: CaseResult, transcript: TranscriptPrinter, *, every_trial: bool) -> list[str]:
    found = verdicts.examples(case)
    shown, left_out = found[:_MOST_EXAMPLES], found[_MOST_EXAMPLES:]
    lines = []
    for example in shown:
        alike = f", and {example.alike} more like it" if example.alike else ""
        lines += [_trial_heading(example.trial) + alike, *transcript.lines(example.trial, _INDENT * 2)]
    if every_trial:
        numbers = {example.trial.number for example in shown}
        for trial in (trial for trial in case.trials if trial.number not in numbers):
            lines += [_trial_heading(trial), *(_INDENT * 2 + trace_line(call) for call in trial.trace)]
    if left_out:
        transcript.clipped = True
        lines.append(f"{_INDENT}{counted(sum(1 + e.alike for e in left_out), 'more trial')} with other complaints")
    return lines


def _trial_heading(trial: Trial) -> str:
    return f"{_INDENT}trial {trial.number}: {trial.verdict.upper()} ({cost_phrase(trial.cost)})"


def _statistics(case: CaseResult, kind: str) -> list[str]:
    if len(case.trials) < 2:
        return []
    tally = [] if kind in _UNGATED else [f"{_INDENT}{verdicts.tally(case)}; {verdicts.pass_rate(case)}"]
    return [*tally, *check_lines(case, _INDENT)]


def check_lines(case: CaseResult, indent: str = "") -> list[str]:
    """Which check fails how often, for a case of several trials."""
    sentences = verdicts.failing_checks(case) if len(case.trials) > 1 else []
    lines = [f"{indent}check {sentence}" for sentence in sentences[:_MOST_CHECKS]]
    if (more := len(sentences) - _MOST_CHECKS) > 0:
        lines.append(f"{indent}{counted(more, 'more check')} did not always pass")
    return lines


def _remarks(case: CaseResult) -> list[str]:
    counts = Counter(remark for trial in case.trials for remark in verdicts.remarks(trial))
    return [
        f"{_INDENT}note: {one_line(remark)}" + (f" ({counted(count, 'trial')})" if len(case.trials) > 1 else "")
        for remark, count in counts.most_common(_MOST_REMARKS)
    ]


def _explanation(case: CaseResult, kind: str) -> list[str]:
    return labelled("gate:", case.explanation, _INDENT) if kind not in _UNGATED and verdicts.explains_more(case) else []


def _diagnosis(case: CaseResult) -> list[str]:
    return [line for entry in case.diagnosis for line in labelled("why:", entry, _INDENT)]
