"""How often the intervals of `taximeter compare` all hold, by a seeded simulation."""

import random

from taximeter.compare.paired import paired_difference

# Kinds of case, each as its share of the population and its pass rates before and after.
POPULATIONS = {
    "alike": [(1, 0.7, 0.7)],
    "nearly perfect": [(1, 0.99, 0.97)],
    **{f"{share:.0%} break": [(1 - share, 1, 1), (share, 1, 0)] for share in (0.01, 0.03, 0.06, 0.1, 0.18, 0.28, 0.4)},
    "noisy, and 4% break": [(0.96, 0.9, 0.9), (0.04, 1, 0)],
    "noisy, and 15% break": [(0.85, 0.8, 0.8), (0.15, 1, 0)],
    "mixed": [(0.5, 0.95, 0.9), (0.3, 0.5, 0.7), (0.2, 0.1, 0.1)],
}


def coverage(kinds, cases, trials, others, rounds):
    """The share of `rounds` in which every variant's interval holds the true difference."""
    chance = random.Random(1)
    truth = sum(share * (after - before) for share, before, after in kinds)

    def rate(probability):
        return sum(chance.random() < probability for _ in range(trials)) / trials

    def covers():
        drawn = [(rate(before), after) for _, before, after in chance.choices(kinds, [k[0] for k in kinds], k=cases)]
        found = (paired_difference([rate(after) - seen for seen, after in drawn], others) for _ in range(others))
        return all(each.low <= truth <= each.high for each in found)

    return sum(covers() for _ in range(rounds)) / rounds
