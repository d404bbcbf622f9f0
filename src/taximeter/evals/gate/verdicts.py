"""What every gate shares: a case's result, the run's verdict, and the wording of notes."""

from collections.abc import Sequence

from taximeter.evals.cases import Case
from taximeter.records import CaseResult, Trial, Verdict
from taximeter.wording import listed

_MOST_LISTED = 5


def result_of(case: Case, trials: Sequence[Trial], verdict: Verdict) -> CaseResult:
    return CaseResult(
        name=case.name, verdict=verdict, trials=tuple(trials), tags=tuple(case.tags), known_failing=case.known_failing
    )


def run_verdict(results: Sequence[CaseResult]) -> tuple[Verdict, list[str]]:
    """Fail over error over pass. A known-failing case never blocks, and a run in which nothing passed is not green."""
    if not results:
        return "error", ["no case ran"]
    notes = []
    passed = [result for result in results if result.verdict == "pass" and result.passes]
    if mended := [result.name for result in passed if result.known_failing]:
        notes.append(f"marked known_failing, but passed: {some_names(mended)}")
    blocking = {result.verdict for result in results if not result.known_failing}
    if "fail" in blocking:
        return "fail", notes
    if "error" in blocking:
        return "error", notes
    if not blocking and not mended:
        return "error", ["every case is marked known_failing and none passed, so this run shows nothing"]
    return "pass", notes


def some_names(names: Sequence[str]) -> str:
    """The first few names, quoted because a name may hold commas."""
    return first_few([f'"{name}"' for name in names])


def first_few(items: Sequence[str]) -> str:
    return listed(items, _MOST_LISTED)
