"""Sets the checks' verdicts against a person's labels. A pass is the positive class."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from taximeter.grade.labels import Label
from taximeter.grade.plan import spelling
from taximeter.records import CheckResult, Run, Trial, Verdict
from taximeter.records.run import wilson_interval
from taximeter.wording import counted, listed

# With fewer, even a judge that never errs may be wrong one time in six, for all that the interval can tell.
_ENOUGH_OF_A_KIND = 20
_MOST_SHOWN = 3


@dataclass(frozen=True, slots=True)
class LabelledVerdict:
    label: Label
    check: str | None
    """The check's own name, or None for the trial's verdict."""
    verdict: Verdict
    reason: str

    @property
    def disagrees(self) -> bool:
        return self.verdict != "error" and (self.verdict == "pass") != self.label.passed


@dataclass(frozen=True, slots=True)
class Confusion:
    """How many verdicts fall in each cell. `fp` is a false pass: the person failed it and the check passed it."""

    tp: int
    fn: int
    fp: int
    tn: int
    no_verdict: int

    @classmethod
    def of(cls, pairs: Sequence[LabelledVerdict]) -> "Confusion":
        cells = Counter((pair.label.passed, pair.verdict) for pair in pairs)
        errors = cells[True, "error"] + cells[False, "error"]
        return cls(cells[True, "pass"], cells[True, "fail"], cells[False, "pass"], cells[False, "fail"], errors)

    @property
    def good(self) -> int:
        return self.tp + self.fn

    @property
    def bad(self) -> int:
        return self.fp + self.tn

    @property
    def total(self) -> int:
        return self.good + self.bad

    @property
    def kappa(self) -> float | None:
        """Cohen's. It is undefined when labels and verdicts are all the same."""
        apart_by_chance = self.good * (self.fn + self.tn) + self.bad * (self.tp + self.fp)
        return 1 - (self.fn + self.fp) * self.total / apart_by_chance if apart_by_chance else None

    def to_dict(self) -> dict[str, Any]:
        return {
            **{cell: getattr(self, cell) for cell in ("tp", "fn", "fp", "tn", "kappa", "no_verdict")},
            "accuracy": (self.tp + self.tn) / self.total if self.total else None,
            "false_pass_rate": self.fp / self.bad if self.bad else None,
            "false_pass_interval": wilson_interval(self.fp, self.bad),
            "false_fail_rate": self.fn / self.good if self.good else None,
            "false_fail_interval": wilson_interval(self.fn, self.good),
        }


class Agreement:
    """What one finished grading and its labels say of each other."""

    def __init__(self, run: Run, labels: Sequence[Label], warnings: Sequence[str] = ()) -> None:
        trials = {(trial.case, trial.number): trial for trial in run.trials}
        found = [(label, _pair(label, trials.get((label.name, label.trial or 1)))) for label in labels]
        pairs = [pair for _, pair in found if isinstance(pair, LabelledVerdict)]
        by_check: dict[str | None, list[LabelledVerdict]] = defaultdict(list)
        for pair in pairs:
            by_check[pair.check].append(pair)
        self.overall = Confusion.of(pairs)
        self.by_check = {check: Confusion.of(group) for check, group in by_check.items()}
        # False passes first: they are the ones that let a fault through.
        self.disagreements = sorted((pair for pair in pairs if pair.disagrees), key=lambda pair: pair.label.passed)
        strangers = [f"{label.origin} ({cause})" for label, cause in found if isinstance(cause, str)]
        self.warnings = [*warnings, *self._warnings(strangers)]

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.overall.to_dict(),
            "checks": [{"check": check, **counts.to_dict()} for check, counts in self.by_check.items()],
            "disagreements": [
                {
                    "name": pair.label.name,
                    "trial": pair.label.trial,
                    "check": pair.check,
                    "label": "pass" if pair.label.passed else "fail",
                    "verdict": pair.verdict,
                    "reason": pair.reason,
                    "note": pair.label.note,
                }
                for pair in self.disagreements
            ],
            "warnings": self.warnings,
        }

    def _warnings(self, strangers: Sequence[str]) -> Iterator[str]:
        if strangers:
            yield f"no one check goes with {counted(len(strangers), 'label')}: {listed(strangers, _MOST_SHOWN)}"
        if self.overall.no_verdict:
            yield f"{counted(self.overall.no_verdict, 'label')} had no verdict to be set against, and count as neither"
        if not self.overall.total:
            yield "no label was set against a verdict, so nothing was measured"
        elif shortage := _shortage(self.overall):
            yield shortage
        elif short := [repr(check or "the trial") for check, counts in self.by_check.items() if _shortage(counts)]:
            enough = f"{_ENOUGH_OF_A_KIND} of each kind"
            yield f"too few labels, or only one kind, for {listed(short, _MOST_SHOWN)}; label at least {enough}"


def _shortage(counts: Confusion) -> str | None:
    if not counts.good or not counts.bad:
        kind, other = ("pass", "fail") if counts.good else ("fail", "pass")
        return (
            f"the labels are all of one kind ({kind}), so a check that always says {kind} would look perfect; "
            f"label some that should {other}"
        )
    if min(counts.good, counts.bad) < _ENOUGH_OF_A_KIND:
        return (
            f"too few labels to trust these rates: {counts.good:,} pass and {counts.bad:,} fail; "
            f"label at least {_ENOUGH_OF_A_KIND} of each"
        )
    return None


def _pair(label: Label, trial: Trial | None) -> LabelledVerdict | str:
    """The verdict that the label is about, or why there is no such check."""
    if trial is None or (label.check and not trial.checks):
        return LabelledVerdict(label, label.check or None, "error", "it was not checked")
    if not label.check:
        judges = [result for result in trial.checks if "judge:" in result.name]
        reasons = trial.complaints or [result.reason for result in judges or trial.checks]
        return LabelledVerdict(label, None, trial.verdict, "; ".join(reasons))
    results = _named(label.check, [result for result in trial.checks if label.turn in (None, result.turn)])
    if len(results) == 1:
        return LabelledVerdict(label, results[0].name, results[0].verdict, results[0].reason)
    names = list(dict.fromkeys(repr(result.name) for result in results or trial.checks))
    if results and len(names) == 1:
        return f"{names[0]} is checked more than once; add a `turn` column"
    return f"{label.check[:80]!r} {'could be any' if results else 'is none'} of {listed(names, _MOST_SHOWN)}"


def _named(given: str, results: Sequence[CheckResult]) -> list[CheckResult]:
    """By its whole name, else by its kind or its argument alone. A long name is cut, so its start is enough."""
    wanted = spelling(given).casefold()

    def fits(name: str) -> bool:
        name = spelling(name).casefold()
        return name == wanted or (name.endswith("...") and wanted.startswith(name.removesuffix("...")))

    whole = [result for result in results if fits(result.name)]
    return whole or [result for result in results if any(map(fits, result.name.split(": ", 1)))]
