"""Finds the step at which a failing route leaves the passing ones.

A model words its queries and replies afresh on every trial, so the first difference is nearly always harmless.
Each difference is therefore weighed, and the first of the heaviest is the one reported.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from taximeter.evals.diagnosis.routes import Route, Step, canonical_json, every_step
from taximeter.records import COMPACTOR

_ALIKE = 0.5
_ACKNOWLEDGEMENT = 40
"""A result this short, such as "ok", says nothing about the arguments that led to it."""


class _Weight(IntEnum):
    REPLY = 1
    DETOUR = 2
    LIKELY = 3
    CLEAR = 4


@dataclass(frozen=True, slots=True)
class _StepDifference:
    weight: _Weight
    what: str
    place: str
    passing: Step | None
    failing: Step | None


def first_difference(passing: Sequence[Route], failing: Route, trial: int | None = None) -> str:
    """What differs and where, the passing step, the failing one, and any other tools that only one side called.

    `trial` is the number of the failing trial, which a baseline file does not keep.
    """
    known = [step for route in passing for step in every_step(route)]
    candidates = [list(_differences(route, failing, known, ())) for route in passing]
    closest = min(candidates, key=lambda found: (sum(map(_is_structural, found)), sum(d.weight for d in found)))
    if not closest:
        who = "the failing trial" if trial is None else f"trial {trial}"
        return f"{who} took the same steps as a passing one: the cause is not in its model calls"
    chosen = max(closest, key=lambda difference: difference.weight)
    lines = [
        f"first difference{'' if trial is None else f' in trial {trial}'}, at {chosen.place}: {chosen.what}",
        f"passing: {_shown(chosen.passing)}",
        f"failing: {_shown(chosen.failing)}",
    ]
    each, called = [_tools(route) for route in passing], _tools(failing)
    shown = {step.tool for step in (chosen.passing, chosen.failing) if step}
    if strange := called - set.union(*each) - shown:
        lines.append(f"only the failing trial called {', '.join(sorted(strange))}")
    if missed := set.intersection(*each) - called - shown:
        lines.append(f"the failing trial never called {', '.join(sorted(missed))}")
    return "\n  ".join(lines)


def _tools(route: Route) -> set[str]:
    return {step.tool for step in every_step(route) if step.tool}


def _differences(
    passing: Route, failing: Route, known: Sequence[Step], under: Sequence[str]
) -> Iterator[_StepDifference]:
    """Pairs steps greedily from the front, unlike a diff: of three searches, the first matches a single search."""
    i = j = 0
    while i < len(passing) or j < len(failing):
        good, bad = passing[i] if i < len(passing) else None, failing[j] if j < len(failing) else None
        place = f"step {j + 1}" + (f" inside {' > '.join(under)}" if under else "")
        if good and bad and _kind(good) == _kind(bad):
            if good.steps and bad.steps:
                yield from _differences(good.steps, bad.steps, known, (*under, bad.tool))
            found = _same_tool(good, bad, known) if bad.tool else _both_replied(good, bad, inner=bool(under))
            i, j = i + 1, j + 1
        elif bad and (good is None or _comes_in_this_turn(good, failing[j:])):
            found = _extra(bad, known)
            twin = next((step for step in known if (step.tool, step.arguments) == (bad.tool, bad.arguments)), None)
            if twin and bad.tool and (changed := _same_tool(twin, bad, known)):  # the same call, only moved
                good, found = twin, changed
            j += 1
        else:
            found = _skipped(passing[i], bad, failing)
            i += 1
        if found:
            yield _StepDifference(*found, place, good, bad)


def _comes_in_this_turn(wanted: Step, steps: Route) -> bool:
    for step in steps:
        if _kind(step) == _kind(wanted):
            return True
        if _kind(step) == "":
            break
    return False


def _kind(step: Step) -> str:
    return step.tool or ("(compaction)" if step.agent == COMPACTOR else "")


def _is_structural(difference: _StepDifference) -> bool:
    good, bad = difference.passing, difference.failing
    return good is None or bad is None or _kind(good) != _kind(bad)


def _extra(bad: Step, known: Sequence[Step]) -> tuple[_Weight, str]:
    weight = _Weight.DETOUR if not bad.tool or any(step.tool == bad.tool for step in known) else _Weight.LIKELY
    return weight, f"{bad.agent} {_did(bad)}, which the passing trial did not do here"


def _skipped(good: Step, bad: Step | None, failing: Route) -> tuple[_Weight, str]:
    if bad is None:
        return _Weight.CLEAR, "the failing trial went no further"
    only_moved = good.agent == COMPACTOR or (good.tool and any(step.tool == good.tool for step in failing))
    weight = _Weight.DETOUR if only_moved else _Weight.CLEAR
    return weight, f"{bad.agent} {_did(bad)} where the passing trial {_did(good)}"


def _same_tool(good: Step, bad: Step, known: Sequence[Step]) -> tuple[_Weight, str] | None:
    seen = [step for step in known if step.tool == bad.tool]
    if bad.trouble and not any(step.trouble for step in seen):
        return _Weight.CLEAR, f"{bad.tool} returned an error"
    if good.steps and bad.steps:
        return None  # the result is a subagent's reply, and its steps were compared
    if any(step.text == bad.text for step in seen):
        if len(bad.text or "") < _ACKNOWLEDGEMENT and all(_words(s.arguments) != _words(bad.arguments) for s in seen):
            return _Weight.DETOUR, f"{bad.tool} was given other arguments"
        return None
    if bad.text is None:
        return _Weight.CLEAR, f"the result of {bad.tool} never reached the model"
    return _new_result(bad, seen)


def _new_result(bad: Step, seen: Sequence[Step]) -> tuple[_Weight, str] | None:
    alike = any(_overlap(step.text, bad.text) >= _ALIKE for step in seen)
    answers = {step.text for step in seen if step.arguments == bad.arguments}
    if len(answers) > 1:  # a clock or an id, which differs among passing trials too
        return None if alike else (_Weight.DETOUR, f"{bad.tool} returned something else")
    if answers:
        return _Weight.CLEAR, f"{bad.tool} returned something else for the same arguments"
    return _Weight.LIKELY if alike else _Weight.CLEAR, f"{bad.tool} returned something else (its arguments differ too)"


def _both_replied(good: Step, bad: Step, inner: bool) -> tuple[_Weight, str] | None:
    if bad.trouble and bad.trouble != good.trouble:
        return _Weight.CLEAR, f"the reply of {bad.agent} ended with {bad.trouble}"
    if good.text == bad.text or bad.agent == COMPACTOR:
        return None
    if inner and _numbers(good.text) == _numbers(bad.text):
        return None  # a subagent's rewording; the reply that the checks read comes later
    return _Weight.REPLY, f"{bad.agent} replied differently"


def _words(text: str | None) -> set[str]:
    return set(re.findall(r"\w+|[-+*/^%<>]", re.sub(r"\w*\.\.\. #\w{8}$", "", text or "").lower()))


def _numbers(text: str | None) -> set[str]:
    return {word for word in _words(text) if word.isdigit()}


def _overlap(one: str | None, other: str | None) -> float:
    ours, theirs = _words(one), _words(other)
    return len(ours & theirs) / max(len(ours), len(theirs), 1)


def _did(step: Step) -> str:
    if step.tool:
        return f"called {step.tool}"
    return "compacted the history" if step.agent == COMPACTOR else "replied"


def _shown(step: Step | None) -> str:
    if step is None:
        return "(nothing)"
    text = "(no result)" if step.text is None else canonical_json(step.text)
    trouble = f" [{step.trouble}]" if step.trouble else ""
    return f"{step.tool}({step.arguments}) -> {text}{trouble}" if step.tool else f"reply {text}{trouble}"
