"""Decides which checks apply to which conversations."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from taximeter.errors import UsageError, did_you_mean
from taximeter.evals.cases import Case
from taximeter.evals.gate.verdicts import first_few, some_names
from taximeter.evals.suite import Suite
from taximeter.evals.suites.validate import select
from taximeter.grade.transcript import Transcript
from taximeter.records import Run
from taximeter.redaction import redact
from taximeter.wording import counted

_MOST_HINTS = 5


@dataclass(frozen=True, slots=True)
class GradingPlan:
    cases: Sequence[Case]
    """The suite's, then one with only the shared checks for each other name and for each nameless line."""
    conversations: Mapping[str, Sequence[Transcript]]
    """By case name, in the order of their trials."""
    notes: Sequence[str] = ()
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The suite's name for a case, by the longer one that a run of several suites may have given it."""


def file_grading(
    suite: Suite, transcripts: Sequence[Transcript], keywords: Sequence[str] | None, tags: Sequence[str]
) -> GradingPlan:
    grading, others = _matched(suite, transcripts, keywords, tags)
    firsts = [grading.conversations[case.name][0] for case in others]
    if firsts and not suite.shared_checks:
        first = firsts[0]
        cause = f"no case is named {first.name!r}" if first.name else "this line has no 'name'"
        hint = _hint(first.name or "", suite)
        raise UsageError(f"{first.origin}: {cause}, and {suite.name} has no shared checks to apply to it{hint}")
    notes = []
    if suite.cases:
        notes += _unknown_names([first for first in firsts if first.name], suite)
        if nameless := [first.origin for first in firsts if not first.name]:
            lines = counted(len(nameless), "line")
            notes.append(f"only the shared checks applied to {lines} with no name: {first_few(nameless)}")
    # Elsewhere a case's prompt may be a mere label, but checks on a turn are about that turn's prompt.
    by_turn = [case for case in grading.cases if any(turn.checks for turn in case.turns)]
    if differing := _asked_otherwise(by_turn, grading):
        notes.append(
            f"turns were matched by position, but their prompts are not the suite's in: {some_names(differing)}"
        )
    return replace(grading, notes=notes)


def run_grading(
    suite: Suite, run: Run, trials: Sequence[Transcript], keywords: Sequence[str] | None, tags: Sequence[str]
) -> GradingPlan:
    notes = [f"graded run {run.id} ({run.kind} {run.suite})"]
    if not trials:
        raise UsageError(f"run {run.id} has no trials to grade")
    if run.kind in ("chat", "trace"):
        if not suite.shared_checks:
            raise UsageError(
                f"run {run.id} is a {run.kind} with no cases, and {suite.name} has no shared checks for it"
            )
        return replace(_matched(replace(suite, cases=()), trials, keywords, tags)[0], notes=notes)
    if run.stop:
        notes.append(f"that run stopped early, so trials may be missing: {run.stop.message}")
    # A run of several suites puts the suite's name before a name that two of them have.
    prefixed = {f"{suite.name}: {case.name}": case.name for case in suite.cases}
    named = [replace(trial, name=prefixed.get(trial.name or "", trial.name)) for trial in trials]
    grading, others = _matched(suite, named, keywords, tags)
    grading = replace(grading, renamed=prefixed)
    own = grading.cases[: len(grading.cases) - len(others)]
    if changed := _asked_otherwise(own, grading):
        notes.append(
            f"the prompts have changed since that run, so old answers met new checks in: {some_names(changed)}"
        )
    if others and not suite.shared_checks:
        if not any(grading.conversations[case.name] for case in own):
            cause = f"no case is named {others[0].name!r}, and {suite.name} has no shared checks to apply to it"
            raise UsageError(f"run {run.id}: {cause}{_hint(others[0].name, suite)}")
        left_out = some_names([case.name for case in others])
        return replace(grading, cases=own, notes=[*notes, f"not graded, since the suite has no such case: {left_out}"])
    if suite.cases:
        notes += _unknown_names([grading.conversations[case.name][0] for case in others], suite)
    return replace(grading, notes=notes)


def _matched(
    suite: Suite, conversations: Sequence[Transcript], keywords: Sequence[str] | None, tags: Sequence[str]
) -> tuple[GradingPlan, list[Case]]:
    """Also gives those of the plan's cases that are not the suite's."""
    known = {spelling(case.name): case.name for case in suite.cases}
    by_name: dict[str, list[Transcript]] = {case.name: [] for case in suite.cases}
    for saved in conversations:
        name = saved.name or saved.origin
        by_name.setdefault(name if name in by_name else known.get(spelling(name)) or redact(name), []).append(saved)
    others = [Case(name, "", suite.shared_checks) for name in list(by_name)[len(suite.cases) :]]
    chosen = select([*suite.cases, *others], keywords, tags)
    return GradingPlan(chosen, by_name), [case for case in chosen if spelling(case.name) not in known]


def spelling(text: str) -> str:
    """Without the differences in spacing and accents that come of typing a name twice."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _hint(name: str, suite: Suite) -> str:
    return did_you_mean(name, [case.name for case in suite.cases])


def _unknown_names(firsts: Sequence[Transcript], suite: Suite) -> list[str]:
    notes = [
        f"{saved.origin}: no case is named {saved.name!r}, so only the shared checks applied"
        + _hint(saved.name or "", suite)
        for saved in firsts[:_MOST_HINTS]
    ]
    if len(firsts) > _MOST_HINTS:
        notes.append(f"the same goes for {counted(len(firsts) - _MOST_HINTS, 'more name')}")
    return notes


def _asked_otherwise(cases: Sequence[Case], grading: GradingPlan) -> list[str]:
    return [case.name for case in cases if any(_differs(case, saved) for saved in grading.conversations[case.name])]


def _differs(case: Case, saved: Transcript) -> bool:
    """A simulated user's turns are no difference, and nor are fewer turns: a trial ends at the first that fails."""
    scripted = saved.turns[: len(case.conversation)] if case.user else saved.turns
    asked = [spelling(redact(turn.prompt)) for turn in scripted]
    return asked != [spelling(redact(turn.prompt)) for turn in case.conversation[: len(asked)]]
