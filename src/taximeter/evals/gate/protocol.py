"""What a run asks of its gate."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from taximeter.evals.cases import Case
from taximeter.records import CaseResult, Trial, Verdict

TrialsByCase = Mapping[str, Sequence[Trial]]
"""Each case's trials so far, in order of their numbers, which is the order in which they were launched."""


class Gate(Protocol):
    """Decides how many trials each case of one run needs, and turns them into verdicts.

    It runs nothing itself: `run_cases` asks what is `wanted`, runs it, and asks again until nothing more is.
    """

    adaptive: bool
    """If false, a case can be judged as soon as its own trials are in."""

    def wanted(self, trials: TrialsByCase) -> Mapping[str, int]:
        """How many trials each case should have in all. Depends on `trials` alone, so a run can be resumed."""
        ...

    def judge(self, case: Case, trials: TrialsByCase) -> CaseResult:
        """Also called after an early stop, when wanted trials are missing."""
        ...

    def conclude(self, results: Sequence[CaseResult]) -> tuple[Verdict, Sequence[str]]:
        """The run's verdict, and notes on the suite as a whole."""
        ...
