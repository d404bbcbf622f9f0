"""Gates that run every case a fixed number of times."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil

from taximeter.errors import UsageError
from taximeter.evals.cases import Case
from taximeter.evals.diagnosis.behaviour import diagnose_flaky
from taximeter.evals.diagnosis.noise import Patterns
from taximeter.evals.gate.protocol import TrialsByCase
from taximeter.evals.gate.stopping import MOST_RECORDED, can_guard
from taximeter.evals.gate.verdicts import result_of, run_verdict, some_names
from taximeter.records import CaseResult, Trial, Verdict
from taximeter.wording import counted


class ThresholdGate:
    """Each case must reach its pass rate, whatever its errored and missing trials would have been."""

    adaptive = False

    def __init__(
        self, cases: Sequence[Case], trials: int = 1, min_pass_rate: float | None = None, ignore: Patterns = ()
    ) -> None:
        _check_trials(trials)
        self._ignore = ignore
        for rate in (min_pass_rate, *(case.min_pass_rate for case in cases)):
            if rate is not None and not 0 <= rate <= 1:
                raise UsageError(f"the minimum pass rate must be between 0 and 1, such as 0.8, not {rate}")
        self._wanted = {case.name: trials for case in cases}
        self._trials = trials
        self._min_pass_rate = 1.0 if min_pass_rate is None else min_pass_rate

    def wanted(self, trials: TrialsByCase) -> Mapping[str, int]:
        return self._wanted

    def judge(self, case: Case, trials: TrialsByCase) -> CaseResult:
        rate = self._min_pass_rate if case.min_pass_rate is None else case.min_pass_rate
        return _against_threshold(case, trials.get(case.name, ()), self._trials, rate, self._ignore)

    def conclude(self, results: Sequence[CaseResult]) -> tuple[Verdict, Sequence[str]]:
        verdict, notes = run_verdict(results)
        return verdict, [*let_through(results), *notes]


class RecordingGate:
    """For recording a baseline: a failure is a measurement, but a trial with no verdict leaves a hole."""

    adaptive = False

    def __init__(self, cases: Sequence[Case], trials: int = 10) -> None:
        _check_trials(trials)
        if trials > MOST_RECORDED:
            raise UsageError(f"a baseline holds at most {MOST_RECORDED:,} trials of a case, not {trials:,}")
        self._wanted = {case.name: trials for case in cases}
        self._trials = trials

    def wanted(self, trials: TrialsByCase) -> Mapping[str, int]:
        return self._wanted

    def judge(self, case: Case, trials: TrialsByCase) -> CaseResult:
        result = result_of(case, trials.get(case.name, ()), "pass")
        explanation = _tally(result, self._trials)
        whole = result.passes + result.failures >= self._trials and not result.errors
        return replace(result, verdict="pass" if whole else "error", explanation=explanation)

    def conclude(self, results: Sequence[CaseResult]) -> tuple[Verdict, Sequence[str]]:
        holes = [result.name for result in results if result.verdict == "error"]
        if not results:
            return "error", ["no case ran"]
        if holes:
            return "error", [f"{counted(len(holes), 'case')} had trials with no verdict: {some_names(holes)}"]
        weak = [result.name for result in results if not can_guard(result.passes, len(result.trials))]
        advice = "mend them or record more trials"
        return "pass", [
            f"too few passes to guard {counted(len(weak), 'case')}; {advice}: {some_names(weak)}"
        ] if weak else []


def let_through(results: Sequence[CaseResult]) -> list[str]:
    """A note on the cases, of those judged by a threshold, that are green only because it is 0."""
    names = [result.name for result in results if result.verdict == "pass" and not result.passes]
    if not names:
        return []
    return [
        f"a minimum pass rate of 0 let through {counted(len(names), 'case')} that never passed: {some_names(names)}"
    ]


def _against_threshold(case: Case, trials: Sequence[Trial], planned: int, rate: float, ignore: Patterns) -> CaseResult:
    result = result_of(case, trials, "pass")
    total = max(planned, len(trials))
    needed = ceil(rate * total - 1e-9)  # 0.7 * 10 is a hair over 7 in floating point
    verdict: Verdict = "error"
    if result.passes >= needed and result.pass_rate is not None:
        verdict = "pass"
    elif total - result.failures < needed:
        verdict = "fail"
    explanation = _tally(result, total) if total > 1 or not trials else ""
    if total > 1 and trials and (verdict != "pass" or result.passes < total):
        explanation += f"; needs {needed}/{total}"
    if verdict == "pass" and rate and not explanation:
        return result
    diagnosis = diagnose_flaky(trials, ignore) if verdict == "fail" else ()
    return replace(result, verdict=verdict, explanation=explanation, diagnosis=diagnosis, measured=rate == 0)


def _tally(result: CaseResult, total: int) -> str:
    if not result.trials:
        return "did not run"
    parts = [f"passed {result.passes}/{max(total, len(result.trials))}"]
    if result.errors:
        parts.append(counted(result.errors, "error"))
    if total > len(result.trials):
        parts.append(f"{total - len(result.trials)} not run")
    return ", ".join(parts)


def _check_trials(trials: int) -> None:
    if trials < 1:
        raise UsageError(f"the number of trials must be at least 1, not {trials}")
