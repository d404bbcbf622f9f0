"""An audit's findings as the notes of its stored run, which is all that `show` and the viewer have of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from taximeter.records import CaseResult, Run

WORST_FIRST = ("unnoticed", "undecided", "noticed")


@dataclass(frozen=True, slots=True)
class NotedFinding:
    outcome: str
    sabotage: str
    advice: Sequence[str] = ()
    """A sentence and the check to paste, or nothing."""

    @property
    def note(self) -> str:
        return "\n".join([f"{self.outcome}: {self.sabotage}", *self.advice])


def noted_findings(run: Run) -> list[NotedFinding]:
    found = [finding for note in run.notes if (finding := _read(note))]
    return sorted(found, key=lambda finding: WORST_FIRST.index(finding.outcome))


def other_notes(run: Run) -> list[str]:
    return [note for note in run.notes if not _read(note)]


def noticed_count(run: Run) -> str:
    outcomes = [finding.outcome for finding in noted_findings(run)]
    return f"{outcomes.count('noticed')}/{len(outcomes)} sabotages noticed" if outcomes else "no findings"


def trial_outcome(case: CaseResult) -> str:
    """Such as "unnoticed" or "not applied". A trial of the clean pass has only its verdict."""
    word, _, outcome = case.explanation.partition(" ")
    return outcome if word == "sabotage" else case.verdict


def _read(note: str) -> NotedFinding | None:
    heading, *advice = note.split("\n")
    outcome, _, sabotage = heading.partition(": ")
    return NotedFinding(outcome, sabotage, advice) if outcome in WORST_FIRST else None
