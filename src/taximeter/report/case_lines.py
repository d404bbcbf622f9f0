"""A case as lines of text."""

import shlex
from dataclasses import dataclass

from taximeter.records import CaseResult, Trial
from taximeter.report import verdicts
from taximeter.report.lines import trace_line
from taximeter.report.text import labelled, one_line
from taximeter.report.transcript import Transcript
from taximeter.wording import counted

_MOST_EXAMPLES = 5
_INDENT = "  "


@dataclass(frozen=True, slots=True)
class Detail:
    every_call: bool = False
    whole: bool = False
    """Every trial, with no text clipped."""


def verdict_line(case: CaseResult) -> str:
    line = f"[eval] {case.verdict.upper()} {one_line(case.name, None)} ({case.cost})"
    return " ".join([line, *(f"[{mark}]" for mark in verdicts.marks(case))])


def passing_lines(case: CaseResult, *, every_call: bool) -> list[str]:
    calls = [trace_line(call) for trial in case.trials for call in trial.trace] if every_call else []
    return [*calls, *brief_lines(case), *_diagnosis(case)]


def brief_lines(case: CaseResult) -> list[str]:
    """The verdict and its first reason. Reads no trace."""
    complaint = verdicts.first_complaint(case)
    reason = [f"{_INDENT}- {one_line(complaint)}"] if complaint else []
    return [verdict_line(case), *_statistics(case), *reason, *_explanation(case)]


def detailed_lines(case: CaseResult, run_id: str, detail: Detail) -> list[str]:
    """The verdict, then all that led to it. `run_id` is empty for a run whose text is not stored."""
    transcript = Transcript(whole_text=detail.whole, every_call=detail.every_call)
    lines = [verdict_line(case), *_statistics(case)]
    if len(case.trials) == 1:
        lines += transcript.lines(case.trials[0], _INDENT)
    elif detail.whole:
        for trial in case.trials:
            lines += [_trial_heading(trial), *transcript.lines(trial, _INDENT * 2)]
    else:
        lines += _example_trials(case, transcript, every_call=detail.every_call)
    lines += [*_explanation(case), *_diagnosis(case)]
    if transcript.clipped:
        lines.append(f"{_INDENT}`{show_command(run_id, case.name) if run_id else '--html FILE'}` has it all")
    return lines


def show_command(run_id: str, case_name: str) -> str:
    name = shlex.quote(one_line(case_name, None))
    return f"taximeter show {run_id} {'-- ' if case_name.startswith('-') else ''}{name}"


def _example_trials(case: CaseResult, transcript: Transcript, *, every_call: bool) -> list[str]:
    found = verdicts.examples(case)
    shown, left_out = found[:_MOST_EXAMPLES], found[_MOST_EXAMPLES:]
    lines = []
    for example in shown:
        alike = f", and {example.alike} more like it" if example.alike else ""
        lines += [_trial_heading(example.trial) + alike, *transcript.lines(example.trial, _INDENT * 2)]
    if every_call:
        numbers = {example.trial.number for example in shown}
        for trial in (trial for trial in case.trials if trial.number not in numbers):
            lines += [_trial_heading(trial), *(_INDENT * 2 + trace_line(call) for call in trial.trace)]
    if left_out:
        transcript.clipped = True
        lines.append(f"{_INDENT}{counted(sum(1 + e.alike for e in left_out), 'more trial')} with other complaints")
    return lines


def _trial_heading(trial: Trial) -> str:
    return f"{_INDENT}trial {trial.number}: {trial.verdict.upper()} ({trial.cost})"


def _statistics(case: CaseResult) -> list[str]:
    return [f"{_INDENT}{verdicts.tally(case)}; {verdicts.pass_rate(case)}"] if len(case.trials) > 1 else []


def _explanation(case: CaseResult) -> list[str]:
    return labelled("gate:", case.explanation, _INDENT) if verdicts.explains_more(case) else []


def _diagnosis(case: CaseResult) -> list[str]:
    return [line for entry in case.diagnosis for line in labelled("why:", entry, _INDENT)]
