"""Screen, then confirm: works out from the trials so far which pass rates fell, and which trials are still needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from taximeter.evals.gate.exact import Table, fisher_p, pooled_p
from taximeter.evals.gate.stopping import CLEARING_P, LOOKS, is_flaky, limits_for
from taximeter.records import Before, Trial

SUITE_LOOKS = ((1, 0.002), (2, 0.002), (4, 0.02))
"""Multiples of the screen, each with the part of the 5% bound on false reds that it may use."""

_SUITE_MARGIN = 0.03
_FEW_SUSPECTS = 5
_SPARE_TRIALS = 2

DropFinding = Literal["steady", "unconfirmed", "luck", "weak", "dropped", "dropped with the suite"]


class Sample:
    """A case's trials that got a verdict, and how many of them the tests have asked for."""

    __slots__ = ("before", "decided", "errors", "failed", "finding", "name", "needed", "screen")

    def __init__(self, name: str, before: Before, screen: int, trials: Sequence[Trial]) -> None:
        self.name, self.before, self.screen = name, before, screen
        self.decided = [trial for trial in trials if trial.verdict != "error"]
        self.failed = [trial.verdict == "fail" for trial in self.decided]
        self.errors = len(trials) - len(self.decided)
        self.needed = screen
        self.finding: DropFinding = "unconfirmed" if any(self.failed[:screen]) else "steady"

    def ask_for(self, count: int) -> bool:
        """Ask for at least `count` trials with a verdict, and return whether the case already has them."""
        self.needed = max(self.needed, count)
        return len(self.decided) >= count

    @property
    def short(self) -> bool:
        return len(self.decided) < self.needed

    @property
    def waiting(self) -> bool:
        """Short, and not yet given up: errored trials are replaced, but only so often."""
        return self.short and self.errors <= _SPARE_TRIALS + self.needed // 4

    @property
    def wanted(self) -> int:
        return self.errors + (self.needed if self.waiting else len(self.decided))

    def table(self, count: int) -> Table:
        return Table(self.before.trials - self.before.passed, self.before.trials, sum(self.failed[:count]), count)


@dataclass(frozen=True, slots=True)
class SuiteDrop:
    rate_before: float
    rate_now: float
    fallen: Sequence[Sample]
    """Those that fell most come first."""


def find_drops(samples: Sequence[Sample], screen: int) -> SuiteDrop | None:
    """Sets each sample's `finding` and `needed`."""
    if any(sample.waiting for sample in samples):
        return None
    screened = [sample for sample in samples if not sample.short]
    suspects = [sample for sample in screened if sample.finding == "unconfirmed"]
    # When much has broken the answer is already in, and confirming case after case would only cost money.
    if len(suspects) > _FEW_SUSPECTS and (drop := _test_suite(screened, screen, SUITE_LOOKS[:1])):
        for sample in suspects:
            if sample.finding == "unconfirmed":
                sample.finding = "luck"
        return drop
    flaky = [is_flaky(sample.before.trials - sample.before.passed, sample.before.trials) for sample in suspects]
    all_flaky = sum(flaky)
    for sample, itself in zip(suspects, flaky, strict=True):
        sample.finding = _confirm(sample, all_flaky - itself)
    if any(sample.waiting or sample.finding == "dropped" for sample in suspects):
        return None
    return _test_suite(screened, screen, SUITE_LOOKS)


def _confirm(sample: Sample, flaky_others: int) -> DropFinding:
    before = sample.before
    limits = limits_for(before.trials - before.passed, before.trials, flaky_others)
    if not limits.can_prove:
        if 2 * before.passed >= before.trials:  # it used to work, so find out whether it now fails every time
            sample.ask_for(sample.screen + LOOKS[0])
        return "weak"
    for look, red_from, clear_below in zip(LOOKS, limits.red_from, limits.clear_below, strict=True):
        if not sample.ask_for(sample.screen + look):
            return "unconfirmed"
        # The screen's trials made it a suspect, so they cannot also be the evidence.
        failures = sum(sample.failed[sample.screen : sample.screen + look])
        if failures >= red_from:
            return "dropped"
        if failures < clear_below:
            break
    return "luck"


def _test_suite(samples: Sequence[Sample], screen: int, looks: Sequence[tuple[int, float]]) -> SuiteDrop | None:
    for multiple, level in looks:
        count = multiple * screen
        ready = [sample for sample in samples if sample.ask_for(count)]
        if not ready or any(sample.waiting for sample in samples):
            return None
        tables = tuple(sample.table(count) for sample in ready)
        if fmean(table.drop for table in tables) < _SUITE_MARGIN - 1e-9:
            return None
        p = pooled_p(tables)
        if p <= level:
            return _suite_drop(ready, tables)
        if p > CLEARING_P:
            return None
    return None


def _suite_drop(samples: Sequence[Sample], tables: Sequence[Table]) -> SuiteDrop:
    lower = [(sample, table) for sample, table in zip(samples, tables, strict=True) if table.drop > 0]
    lower.sort(key=lambda pair: (-pair[1].drop, fisher_p(pair[1])))
    fallen = [sample for sample, table in lower if fisher_p(table) <= CLEARING_P] or [sample for sample, _ in lower]
    for sample in fallen:
        sample.finding = "dropped with the suite"
    rate_before = fmean(sample.before.passed / sample.before.trials for sample in samples)
    return SuiteDrop(rate_before, rate_before - fmean(table.drop for table in tables), fallen)
