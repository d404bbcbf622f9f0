"""When a suspect's fresh trials prove a drop, and when they clear it.

The cut-off on Fisher's p is not derived from a union bound, which would waste most of the level. The ways in which
an unchanged case can reach red are counted exactly, and the loosest cut-off that keeps the bound is taken.
docs/reference/gate.md has the proof.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cache
from math import comb
from operator import add

from taximeter.evals.gate.exact import Table, fisher_p

LOOKS = (4, 8, 16, 24, 32, 40, 48)
"""Numbers of fresh trials after which a suspect is judged."""
CASES_LEVEL = 0.026
"""The part of the 5% bound on false reds that single cases may use."""
CLEARING_P = 0.3
MOST_RECORDED = 1000
"""Trials of one case in a baseline. The counting grows slow beyond that."""

_CUTOFFS = tuple(0.05 * 0.85**step for step in range(100))
_UNSEEN_TRIALS = 300
"""Counting over trials that are never run does not change a chance, but makes the bound on it nearly tight."""


@dataclass(frozen=True, slots=True)
class Limits:
    """For each of `LOOKS`, the number of failures from which a case is red, and below which it is cleared."""

    red_from: tuple[int, ...]
    clear_below: tuple[int, ...]

    @property
    def can_prove(self) -> bool:
        return self.red_from[-1] <= LOOKS[-1]


def is_flaky(failures: int, trials: int) -> bool:
    """Only such cases can go red by luck at all often, so only they divide the level."""
    return (2 if trials >= 8 else 1) <= failures < trials


def limits_for(failures: int, trials: int, flaky_others: int) -> Limits:
    """For a suspect with this baseline, when so many of the other suspects were flaky in theirs."""
    return _limits(failures, trials, _loosest_cutoff(trials, 1 + flaky_others))


def can_guard(passes: int, trials: int) -> bool:
    """Whether a case with this baseline could ever go red, were it the only suspect."""
    return passes > 0 and limits_for(trials - passes, trials, 0).can_prove


@cache
def _loosest_cutoff(trials: int, shares: int) -> float:
    index = bisect_left(_CUTOFFS, True, key=lambda cutoff: _worst_risk(trials, cutoff) <= CASES_LEVEL / shares)
    return _CUTOFFS[index] if index < len(_CUTOFFS) else 0.0


@cache
def _limits(failures: int, trials: int, cutoff: float) -> Limits:
    def fewest(look: int, p: float) -> int:
        return bisect_left(range(look + 1), True, key=lambda f: fisher_p(Table(failures, trials, f, look)) <= p)

    red_from = tuple(fewest(look, cutoff * look / LOOKS[-1]) for look in LOOKS)
    # Cleared once it looks ordinary (but not while every trial fails), or once red is out of reach.
    clear_below = tuple(max(min(fewest(look, CLEARING_P), look), red_from[-1] - (LOOKS[-1] - look)) for look in LOOKS)
    return Limits(red_from, clear_below)


@cache
def _worst_risk(trials: int, cutoff: float) -> float:
    """The most that P(red) / P(flaky baseline) can be for an unchanged case, whatever its pass rate.

    Given their number, all orders of an unchanged case's failures are equally likely. So it is enough to compare,
    for each number, the orders that end red with the orders that start with a flaky baseline.
    """
    red, flaky = [0] * (trials + LOOKS[-1] + 1), [0] * (trials + LOOKS[-1] + 1)
    for failures in range(trials + 1):
        orders = comb(trials, failures)
        for fresh, ways in enumerate(_red_orders(_limits(failures, trials, cutoff))):
            red[failures + fresh] += orders * ways
            flaky[failures + fresh] += orders * comb(LOOKS[-1], fresh) * is_flaky(failures, trials)
    pairs = zip(_extended(red, _UNSEEN_TRIALS), _extended(flaky, _UNSEEN_TRIALS), strict=True)
    return max((reds / flakies if flakies else float("inf") for reds, flakies in pairs if reds), default=0.0)


@cache
def _red_orders(limits: Limits) -> list[int]:
    """How many orders of all the fresh trials end red, by their number of failures."""
    undecided, red, seen = [1], [0], 0
    for look, red_from, clear_below in zip(LOOKS, limits.red_from, limits.clear_below, strict=True):
        undecided, red, seen = _extended(undecided, look - seen), _extended(red, look - seen), look
        red = [
            count + (ways if f >= red_from else 0) for f, (count, ways) in enumerate(zip(red, undecided, strict=True))
        ]
        undecided = [ways if clear_below <= f < red_from else 0 for f, ways in enumerate(undecided)]
    return red


def _extended(orders: list[int], trials: int) -> list[int]:
    """Counts of orders by their number of failures, after more trials that may go either way."""
    for _ in range(trials):
        orders = list(map(add, [*orders, 0], [0, *orders]))
    return orders
