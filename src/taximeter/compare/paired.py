"""The difference between two variants' pass rates on the same cases, and how sure it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, fsum, pi, sqrt, tan
from statistics import NormalDist, fmean

_ERROR_RATE = 0.05


@dataclass(frozen=True, slots=True)
class Difference:
    """In pass rate, from -1 to 1. Cases are the sample, since the trials of one case are not independent."""

    mean: float
    low: float
    high: float
    standard_error: float | None
    cases: int

    def cases_to_decide(self, boundary: float) -> int | None:
        """About how many cases would put the whole interval on one side of `boundary`, if the mean held."""
        if not (gap := abs(self.mean - boundary)) > 1e-9:
            return None
        reach = self.mean - self.low if self.mean > boundary else self.high - self.mean
        # The part of the reach that allows for cases not yet seen shrinks faster than the part due to spread.
        spread = min(reach, 2 * (self.standard_error or 0.0))
        return ceil(self.cases * max((spread / gap) ** 2, reach / gap))


def paired_difference(differences: Sequence[float], comparisons: int = 1) -> Difference:
    """From each case's difference. The intervals of all `comparisons` with one reference hold together, at 95%.

    It is Student's interval, made wider in two ways. Near a pass rate of 100% most differences are 0, and a sample may
    miss the few cases that break: so it always reaches as far as the share of cases that could have been missed. And a
    few large differences on one side say little about how many there are, so it reaches further on that side.
    """
    count, mean, error_rate = len(differences), fmean(differences), _ERROR_RATE / comparisons
    if count == 1:
        return Difference(mean, -1.0, 1.0, None, 1)
    squares, cubes = (fsum((each - mean) ** power for each in differences) for power in (2, 3))
    standard_error = sqrt(squares / (count - 1) / count)
    z = NormalDist().inv_cdf(1 - error_rate / 2)
    reach, missed = _student(1 - error_rate / 2, count - 1) * standard_error, 1 - error_rate ** (1 / count)
    skew = (2 * z * z + 1) / 6 * cubes / squares / count if squares > 1e-12 else 0.0
    below, above = max(reach, missed * (1 + mean)) - min(skew, 0), max(reach, missed * (1 - mean)) + max(skew, 0)
    return Difference(mean, max(-1.0, mean - below), min(1.0, mean + above), standard_error, count)


def _student(probability: float, freedom: int) -> float:
    """The quantile of Student's t: exact for 1 and 2 degrees of freedom, and otherwise Fisher's expansion."""
    if freedom == 1:
        return tan(pi * (probability - 0.5))
    if freedom == 2:
        return (2 * probability - 1) / sqrt(2 * probability * (1 - probability))
    z = NormalDist().inv_cdf(probability)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + fsum(term / freedom**power for power, term in enumerate(terms, 1))
