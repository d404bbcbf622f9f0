"""Exact one-sided tests: how often would shuffling old and new trials together give a result this bad?"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from math import comb
from typing import NamedTuple

_NEGLIGIBLE = 1e-14
_RANK_LEVELS = 100


class Table(NamedTuple):
    """One case's failures, in the baseline and now."""

    failed_before: int
    trials_before: int
    failed_now: int
    trials_now: int

    @property
    def drop(self) -> float:
        return self.failed_now / self.trials_now - self.failed_before / self.trials_before


def fisher_p(table: Table) -> float:
    return sum(
        _chances(table.failed_before + table.failed_now, table.trials_before, table.trials_now)[table.failed_now :]
    )


@lru_cache(maxsize=8)
def pooled_p(tables: tuple[Table, ...]) -> float:
    """Fisher's test over many cases: trials are shuffled within each case, and the new failures are added up."""
    masses, least, dropped = [1.0], 0, 0.0
    for failed_before, trials_before, failed_now, trials_now in tables:
        if not failed_before + failed_now:
            continue
        spread = [0.0] * (len(masses) + trials_now)
        for shift, chance in enumerate(_chances(failed_before + failed_now, trials_before, trials_now)):
            if chance:
                end = shift + len(masses)
                spread[shift:end] = [old + chance * mass for old, mass in zip(spread[shift:end], masses, strict=True)]
        # Cutting the far tails keeps a large suite quick. Their mass counts towards p, so the test stays valid.
        first = next(index for index, mass in enumerate(spread) if mass > _NEGLIGIBLE)
        last = next(index for index in range(len(spread), 0, -1) if spread[index - 1] > _NEGLIGIBLE)
        dropped += sum(spread[:first]) + sum(spread[last:])
        masses, least = spread[first:last], least + first
    return dropped + sum(masses[max(0, sum(table.failed_now for table in tables) - least) :])


def rank_p(before: Sequence[Decimal], now: Sequence[Decimal]) -> float:
    """The rank-sum test that `now` is higher, exact with ties. One huge value counts no more than a high one."""
    pooled = sorted([*before, *now])
    levels = min(_RANK_LEVELS, 2 * len(pooled))

    def score(value: Decimal) -> int:
        return (bisect_left(pooled, value) + bisect_right(pooled, value)) * levels // (2 * len(pooled))

    # ways[k] counts the choices of k values by their total score, packed into one integer, `width` bits per total.
    width = comb(len(pooled), min(len(now), len(pooled) // 2)).bit_length() + 1
    ways = [1] + [0] * len(now)
    for value in pooled:
        shift = width * score(value)
        for k in range(len(now), 0, -1):
            ways[k] += ways[k - 1] << shift
    as_high = (ways[-1] >> width * sum(map(score, now))) % ((1 << width) - 1)  # the remainder adds up the counts
    return as_high / comb(len(pooled), len(now))


@lru_cache(maxsize=65536)
def _chances(failures: int, trials_before: int, trials_now: int) -> tuple[float, ...]:
    """The chance that 0, 1, 2... of all the failures fall among the new trials."""
    ways = [comb(trials_now, x) * comb(trials_before, failures - x) for x in range(min(trials_now, failures) + 1)]
    total = sum(ways)
    return tuple(way / total for way in ways)
