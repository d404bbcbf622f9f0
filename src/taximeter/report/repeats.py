"""What several cases have in common, so that a report says it once."""

from collections.abc import Iterable
from dataclasses import replace

from taximeter.records import CaseResult
from taximeter.report.text import one_line


class SeenDiagnoses:
    """Remembers under which case each entry of a diagnosis was printed."""

    def __init__(self) -> None:
        self._first_under: dict[str, str] = {}

    def shorten(self, case: CaseResult) -> CaseResult:
        """The case as it is about to be printed: an entry that was printed before keeps only its first line."""
        return replace(case, diagnosis=tuple(self._entry(entry, case.name) for entry in case.diagnosis))

    def _entry(self, entry: str, name: str) -> str:
        heading, _, body = entry.partition("\n")
        first = self._first_under.setdefault(entry, name)
        return f"{heading.rstrip(':')} (as under {one_line(repr(first), 60)})" if body and first != name else entry


def alike_errors(cases: Iterable[CaseResult]) -> list[list[CaseResult]]:
    """The cases in order, those with no verdict for the very same reasons in one group."""
    groups: dict[object, list[CaseResult]] = {}
    for position, case in enumerate(cases):
        complaints = frozenset(str(complaint) for trial in case.trials for complaint in trial.complaints)
        only_errors = case.verdict == "error" and complaints and not case.failures
        groups.setdefault(complaints if only_errors else position, []).append(case)
    return list(groups.values())
