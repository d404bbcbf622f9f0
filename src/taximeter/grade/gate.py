"""The threshold gate, for cases that each have as many trials as they have conversations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from taximeter.evals.cases import Case
from taximeter.evals.gate.protocol import TrialsByCase
from taximeter.evals.gate.threshold import ThresholdGate, let_through
from taximeter.evals.gate.verdicts import run_verdict
from taximeter.grade.plan import GradingPlan
from taximeter.records import CaseResult, Verdict
from taximeter.redaction import redact


class GradingGate:
    adaptive = False

    def __init__(self, grading: GradingPlan, min_pass_rate: float | None) -> None:
        self._notes = [redact(note) for note in grading.notes]
        self._wanted = {case.name: len(grading.conversations[case.name]) for case in grading.cases}
        self._gates = {
            case.name: ThresholdGate([case], self._wanted[case.name] or 1, min_pass_rate) for case in grading.cases
        }

    def wanted(self, trials: TrialsByCase) -> Mapping[str, int]:
        return self._wanted

    def judge(self, case: Case, trials: TrialsByCase) -> CaseResult:
        result = self._gates[case.name].judge(case, trials)
        return result if self._wanted[case.name] else replace(result, explanation="no saved conversation has this name")

    def conclude(self, results: Sequence[CaseResult]) -> tuple[Verdict, Sequence[str]]:
        verdict, notes = run_verdict(results)
        return verdict, [*self._notes, *let_through(results), *notes]
