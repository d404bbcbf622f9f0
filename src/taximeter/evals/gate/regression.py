"""The gate that compares a run with a baseline, and says what it found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, inf

from taximeter.errors import UsageError
from taximeter.evals.cases import Case
from taximeter.evals.checks.identity import fingerprint
from taximeter.evals.diagnosis.behaviour import Behaviour, diagnose
from taximeter.evals.diagnosis.noise import Patterns
from taximeter.evals.diagnosis.setups import setup_changes
from taximeter.evals.diagnosis.spending import Spending, explain_rise
from taximeter.evals.gate.baseline_file import Baseline, RecordedCase
from taximeter.evals.gate.cost_limit import CostFinding, CostLimit
from taximeter.evals.gate.drops import Sample, SuiteDrop, find_drops
from taximeter.evals.gate.protocol import TrialsByCase
from taximeter.evals.gate.stopping import can_guard
from taximeter.evals.gate.threshold import ThresholdGate, let_through
from taximeter.evals.gate.verdicts import first_few, result_of, run_verdict, some_names
from taximeter.records import CaseResult, Verdict
from taximeter.wording import counted

_SCREEN_TRIALS = 40
_MOST_SCREEN = 4
_NO_COST_FINDING = CostFinding("within")


@dataclass(frozen=True, slots=True)
class _Findings:
    samples: Mapping[str, Sample]
    suite: SuiteDrop | None
    costs: Mapping[str, CostFinding]


class BaselineGate:
    """Screens every case, then confirms the suspects on fresh trials. A case with no baseline must pass as usual."""

    adaptive = True

    def __init__(
        self,
        cases: Sequence[Case],
        baseline: Baseline,
        *,
        screen: int | None = None,
        min_pass_rate: float | None = None,
        max_cost_rise: float | None = None,
        partial: bool = False,
        ignore: Patterns = (),
    ) -> None:
        self._usual = ThresholdGate(cases, 1 if screen is None else screen, min_pass_rate, ignore)
        self._ignore = ignore
        self._unguarded = {case.name: why for case in cases if (why := _why_unguarded(case, baseline))}
        self._guarded = {case.name: baseline.cases[case.name] for case in cases if case.name not in self._unguarded}
        names = {case.name for case in cases}
        self._removed = [] if partial else [name for name in baseline.cases if name not in names]
        self._screen = screen or min(_MOST_SCREEN, ceil(_SCREEN_TRIALS / max(len(self._guarded), 1)))
        self._cost_limit = None if max_cost_rise is None else _cost_limit(max_cost_rise, self._guarded)
        self._judged: tuple[TrialsByCase, _Findings] | None = None

    def wanted(self, trials: TrialsByCase) -> Mapping[str, int]:
        self._judged = None
        return {**self._usual.wanted(trials), **{name: s.wanted for name, s in self._examine(trials).samples.items()}}

    def judge(self, case: Case, trials: TrialsByCase) -> CaseResult:
        if why := self._unguarded.get(case.name):
            result = self._usual.judge(case, trials)
            return replace(result, explanation="; ".join(filter(None, (_SAID[why], result.explanation))))
        findings, recorded = self._findings_for(case.name, trials), self._guarded[case.name]
        sample, cost = findings.samples[case.name], findings.costs.get(case.name, _NO_COST_FINDING)
        result = result_of(case, trials.get(case.name, ()), _verdict(sample, cost))
        diagnosed = sample.finding in ("dropped", "dropped with the suite") or _stopped_passing(sample)
        return replace(
            result,
            before=recorded.before,
            explanation="; ".join(filter(None, (_explanation(sample), cost.explanation))),
            diagnosis=_diagnosis(recorded, sample, cost, diagnosed, self._ignore),
        )

    def conclude(self, results: Sequence[CaseResult]) -> tuple[Verdict, Sequence[str]]:
        findings = self._examine({result.name: result.trials for result in results})
        verdict, notes = run_verdict(results)
        if verdict == "pass" and not any(result.passes for result in results):
            verdict, notes = "error", ["no trial passed, and the baseline is too weak to say whether that is new"]
        unguarded = [result for result in results if result.name in self._unguarded]
        return verdict, [*_warnings(findings), *let_through(unguarded), *self._coverage_notes(findings), *notes]

    def _examine(self, trials: TrialsByCase) -> _Findings:
        samples = {
            name: Sample(name, recorded.before, self._screen, trials.get(name, ()))
            for name, recorded in self._guarded.items()
        }
        suite = find_drops(list(samples.values()), self._screen)
        costs = {}
        if self._cost_limit and not suite:
            for name, sample in samples.items():
                if sample.finding != "dropped":
                    costs[name] = self._cost_limit.check(sample, self._guarded[name].spending.costs or ())
        return _Findings(samples, suite, costs)

    def _findings_for(self, name: str, trials: TrialsByCase) -> _Findings:
        """Examines the suite once for all its cases, as long as they are judged on the same trials."""
        if self._judged:
            judged, findings = self._judged
            sample = findings.samples[name]
            if len(sample.decided) + sample.errors == len(trials.get(name, ())) and (
                judged is trials or judged == trials
            ):
                return findings
        self._judged = trials, self._examine(trials)
        return self._judged[1]

    def _coverage_notes(self, findings: _Findings) -> list[str]:
        weak = [
            name
            for name, sample in findings.samples.items()
            if sample.finding == "weak" or not can_guard(sample.before.passed, sample.before.trials)
        ]
        groups = {
            "not in the baseline, so judged as usual": [name for name, why in self._unguarded.items() if why == "new"],
            "edited since the baseline, so judged as usual": [
                n for n, why in self._unguarded.items() if why == "edited"
            ],
            "in the baseline but no longer in the suite": self._removed,
            "with too few passes in the baseline to be guarded": weak,
        }
        return [
            f"{counted(len(names), 'case')} {group}: {some_names(names)}" for group, names in groups.items() if names
        ]


_SAID = {"new": "not in the baseline", "edited": "edited since the baseline", "known": "known to fail"}


def _why_unguarded(case: Case, baseline: Baseline) -> str | None:
    recorded = baseline.cases.get(case.name)
    if case.known_failing:
        return "known"
    if recorded is None or not recorded.before.trials:
        return "new"
    return None if recorded.fingerprint == fingerprint(case) else "edited"


def _cost_limit(max_rise: float, guarded: Mapping[str, RecordedCase]) -> CostLimit:
    if not 0 <= max_rise < inf:
        raise UsageError(f"the limit on the rise in cost must be 0% or more, not {max_rise * 100:g}%")
    if unknown := [name for name, recorded in guarded.items() if not recorded.spending.costs]:
        raise UsageError(
            f"a cost limit needs costs to compare with, but the baseline has an unpriced, cut or lost call in "
            f"{some_names(unknown)}; record it again, with a price for every model"
        )
    return CostLimit(max_rise, len(guarded))


def _stopped_passing(sample: Sample) -> bool:
    """It used to pass, fails every fresh trial, and its baseline is too weak to prove that this is not luck."""
    fresh = sample.failed[sample.screen :]
    return sample.finding == "weak" and 2 * sample.before.passed >= sample.before.trials and bool(fresh) and all(fresh)


def _verdict(sample: Sample, cost: CostFinding) -> Verdict:
    if sample.finding in ("dropped", "dropped with the suite") or cost.state == "risen":
        return "fail"
    if sample.short or sample.finding == "unconfirmed" or cost.state in ("unknown", "weak"):
        return "error"
    return "error" if _stopped_passing(sample) and sample.before.passed == sample.before.trials else "pass"


def _tally(sample: Sample) -> str:
    now = len(sample.failed)
    return f"{sample.before.passed}/{sample.before.trials} before, {now - sum(sample.failed)}/{now} now"


def _explanation(sample: Sample) -> str:
    if not sample.decided and not sample.errors:
        return "did not run"
    tally = f"passed {_tally(sample)}" + (f" ({counted(sample.errors, 'error')} aside)" if sample.errors else "")
    if sample.finding == "dropped":
        return f"{tally}: not luck"
    if sample.finding == "dropped with the suite":
        return f"{tally}: part of a drop across the suite"
    if sample.short and not sample.waiting:
        return f"{tally}: too many errors to tell"
    if sample.short or sample.finding == "unconfirmed":
        return f"{tally}: the run stopped before this was settled"
    if _stopped_passing(sample):
        return f"{tally}: FAILS EVERY FRESH TRIAL, but the baseline is too weak to rule out luck"
    if sample.finding == "weak":
        return f"{tally}: the baseline is too weak to show a drop"
    if sample.table(len(sample.failed)).drop > 0:
        return f"{tally}: could be luck" if sample.finding == "luck" else f"{tally}: it passed the screen"
    return tally if any(sample.failed) or sample.errors else ""


def _diagnosis(
    recorded: RecordedCase, sample: Sample, cost: CostFinding, dropped: bool, ignore: Patterns
) -> tuple[str, ...]:
    if not dropped and cost.state != "risen":
        return ()
    now = Behaviour.of(sample.decided)
    return (
        *explain_rise(recorded.spending, Spending.of(cost.evidence)),
        *(
            diagnose(recorded.behaviour, now, ignore)
            if dropped
            else setup_changes(recorded.behaviour.setups, now.setups, ignore)
        ),
    )


def _warnings(findings: _Findings) -> list[str]:
    notes = []
    if drop := findings.suite:
        fell = first_few([f'"{sample.name}" ({_tally(sample)})' for sample in drop.fallen])
        rates = f"{drop.rate_before:.0%} before, {drop.rate_now:.0%} now"
        notes.append(f"the suite as a whole passed {rates}: not luck. Fell most: {fell}")
    if stopped := [name for name, sample in findings.samples.items() if _stopped_passing(sample)]:
        notes.append(
            f"WARNING: {counted(len(stopped), 'case')} failed every fresh trial and may be broken, but the baseline "
            f"is too weak to prove it; record it with more trials: {some_names(stopped)}"
        )
    if costlier := [name for name, cost in findings.costs.items() if cost.state == "unproved"]:
        notes.append(f"WARNING: over the cost limit on average, though it could be luck: {some_names(costlier)}")
    return notes
