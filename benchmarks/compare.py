"""How often the intervals of `taximeter compare` all hold, by simulation."""

import sys
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.interval_coverage import POPULATIONS, coverage

ROUNDS = 2000

if __name__ == "__main__":
    print("| Cases | Lowest coverage | In | Median |\n|---|---|---|---|")
    for cases in (10, 25, 100):
        found = sorted(
            (coverage(POPULATIONS[name], cases, trials, others, ROUNDS), name, trials, others + 1)
            for name, trials, others in product(POPULATIONS, (1, 5), (1, 3))
        )
        lowest, name, trials, variants = found[0]
        median = found[len(found) // 2][0]
        print(f"| {cases} | {lowest:.1%} | {name}; trials: {trials}, variants: {variants} | {median:.1%} |")
