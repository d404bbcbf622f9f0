"""The limit on the rise in what a case costs per trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from math import comb
from typing import Literal

from taximeter.evals.checks.base import visible_calls
from taximeter.evals.gate.drops import Sample
from taximeter.evals.gate.exact import rank_p
from taximeter.evals.gate.stopping import CLEARING_P
from taximeter.records import Cost, Trial, format_dollars
from taximeter.records.cost import exactly

_LOOKS = ((4, 0.002), (8, 0.002), (16, 0.002), (32, 0.014))
"""Numbers of fresh trials, each with its part of the 2% bound on false reds, which all the cases share."""


@dataclass(frozen=True, slots=True)
class CostFinding:
    state: Literal["within", "unconfirmed", "unknown", "weak", "unproved", "risen"]
    explanation: str = ""
    evidence: Sequence[Trial] = ()


class CostLimit:
    """Red when fresh trials average over the limit, and cost more than the baseline's by more than luck."""

    def __init__(self, max_rise: float, cases: int) -> None:
        self._max_rise = Decimal(str(max_rise))
        self._cases = cases
        self._known: dict[int, tuple[Trial, Cost]] = {}

    @exactly
    def check(self, sample: Sample, before: Sequence[Decimal]) -> CostFinding:
        """Asks the sample for more trials while the case looks too costly."""
        costs = [self._cost(trial) for trial in sample.decided]
        if not all(cost.complete for cost in costs):
            return CostFinding("unknown", "a call was unpriced, cut or lost, so the cost limit cannot be checked")
        dollars, limit = [cost.dollars for cost in costs], _mean(before) * (1 + self._max_rise)
        if len(dollars) < sample.screen or _mean(dollars[: sample.screen]) <= limit:
            return CostFinding("within")
        for look, level in _LOOKS:
            if not sample.ask_for(sample.screen + look):
                return CostFinding("unconfirmed")
            window = slice(sample.screen, sample.screen + look)
            fresh = dollars[window]
            if _mean(fresh) <= limit or (p := rank_p(before, fresh)) > CLEARING_P:
                return CostFinding("within")
            rise = self._rise(_mean(before), _mean(fresh))
            if p <= level / self._cases:
                return CostFinding("risen", f"{rise}: not luck", sample.decided[window])
            if not self._can_prove(len(before)):
                return CostFinding("weak", f"{rise}, but the baseline has too few trials to rule out luck")
        return CostFinding("unproved", f"{rise}, but it varies too much to rule out luck")

    def _can_prove(self, trials_before: int) -> bool:
        look, level = _LOOKS[-1]
        return self._cases <= level * comb(trials_before + look, look)

    def _rise(self, before: Decimal, now: Decimal) -> str:
        change = f"{now / before - 1:+.0%}, " if before else ""
        limit = f"{float(self._max_rise) * 100:g}%"
        return f"cost {format_dollars(before)} a trial before, {format_dollars(now)} now ({change}limit +{limit})"

    def _cost(self, trial: Trial) -> Cost:
        """Remembered, because reading a trace may mean a trip to the store."""
        if id(trial) not in self._known:
            self._known[id(trial)] = trial, Cost.of(visible_calls(trial.trace))
        return self._known[id(trial)][1]


def _mean(amounts: Sequence[Decimal]) -> Decimal:
    return sum(amounts, Decimal(0)) / len(amounts)
