"""Drives BaselineGate on simulated agents: how often is it red, and for how many trials?

    python benchmarks/gate.py                         # the table in docs/reference/benchmarks.md
    python benchmarks/gate.py --cases 50 --screen 2   # one row
    python benchmarks/gate.py --costs                 # the cost limit
    python benchmarks/gate.py --reuse                 # one baseline used for many runs
    python benchmarks/gate.py --speed                 # the gate's own time on 2,000 cases

Every run draws a new suite and a new baseline. Figures are seeded, and ± is one standard error.
"""

import argparse
import random
import time
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from statistics import fmean, median, stdev

from taximeter.evals.cases import Case
from taximeter.evals.checks.identity import fingerprint
from taximeter.evals.diagnosis.behaviour import Behaviour
from taximeter.evals.diagnosis.spending import Spending
from taximeter.evals.gate.baseline_file import Baseline, RecordedCase
from taximeter.evals.gate.regression import BaselineGate
from taximeter.records import Before, Call, Trace, Trial

PASS, FAIL = Trial(case="", verdict="pass"), Trial(case="", verdict="fail")
FINGERPRINT = fingerprint(Case("any", "prompt"))
NO_SPENDING = Spending.of([])

PROFILES = {
    "typical": lambda rng: rng.choices([0.99, 0.9, 0.6], [80, 15, 5])[0],
    "noisy": lambda rng: rng.betavariate(0.64, 0.88),  # pass^1 0.42 and pass^2 0.27, as for gpt-4o on tau-bench airline
    "flaky": lambda rng: 0.65,  # near the rate at which luck most easily looks like a drop
}
CHANGES = ("unchanged", "broken", "halved", "diffuse")
HEADLINE = ("typical", 50, 10, None)  # this row gets six times as many runs
ROWS = [
    *(("typical", cases, 10, None) for cases in (3, 20, 50, 200)),
    *(("typical", 50, recorded, None) for recorded in (5, 20)),
    ("typical", 50, 10, 2),
    ("noisy", 50, 10, None),
    ("flaky", 50, 10, None),
]


@cache
def suite_of(size: int) -> list[Case]:
    return [Case(f"case {index}", "prompt") for index in range(size)]


def drive(gate: BaselineGate, cases: list[Case], run_trial: Callable[[int], Trial]) -> tuple[bool, float]:
    """Does what the runner does. Returns whether the run was red, and its trials per case."""
    trials: dict[str, list[Trial]] = {case.name: [] for case in cases}
    ran = -1
    while ran < (ran := sum(map(len, trials.values()))):
        wanted = gate.wanted(trials)
        for index, case in enumerate(cases):
            trials[case.name] += [run_trial(index) for _ in range(wanted[case.name] - len(trials[case.name]))]
    verdict, _ = gate.conclude([gate.judge(case, trials) for case in cases])
    return verdict == "fail", ran / len(cases)


def record(rng: random.Random, rates: list[float], trials: int) -> Baseline:
    befores = [Before(sum(rng.random() < rate for _ in range(trials)), trials) for rate in rates]
    recorded = [RecordedCase(FINGERPRINT, before, NO_SPENDING, Behaviour()) for before in befores]
    return Baseline("", {case.name: entry for case, entry in zip(suite_of(len(rates)), recorded, strict=True)})


def run_against(rng: random.Random, baseline: Baseline, rates: list[float], screen: int | None) -> tuple[bool, float]:
    cases = suite_of(len(rates))
    gate = BaselineGate(cases, baseline, screen=screen)
    return drive(gate, cases, lambda index: PASS if rng.random() < rates[index] else FAIL)


def simulate(rng, change: str, profile: str, size: int, recorded: int, screen: int | None) -> tuple[bool, float]:
    before = [PROFILES[profile](rng) for _ in range(size)]
    now = [max(rate - 0.1, 0) for rate in before] if change == "diffuse" else list(before)
    if change in ("broken", "halved"):
        victim = rng.randrange(size)
        before[victim], now[victim] = 0.99, 0.05 if change == "broken" else 0.5
    return run_against(rng, record(rng, before, recorded), now, screen)


def simulate_costs(rng: random.Random, cost_of: Callable[[], float], factor: float) -> tuple[bool, float]:
    """20 cases that always pass, under a limit of 20%. The first one's cost is multiplied by `factor`."""

    def trial(scale: float) -> Trial:
        return Trial(case="", verdict="pass", trace=Trace([Call(id="", cost=Decimal(f"{scale * cost_of():.4f}"))]))

    def entry() -> RecordedCase:
        return RecordedCase(FINGERPRINT, Before(10, 10), Spending.of([trial(1) for _ in range(10)]), Behaviour())

    cases = suite_of(20)
    gate = BaselineGate(cases, Baseline("", {case.name: entry() for case in cases}), max_cost_rise=0.2)
    return drive(gate, cases, lambda index: trial(1 if index else factor))


def summary(results: list[tuple[bool, float]]) -> tuple[str, str]:
    reds, trials = [100.0 * red for red, _ in results], [count for _, count in results]
    root = len(results) ** 0.5
    return f"{fmean(reds):.1f} ± {stdev(reds) / root:.1f}", f"{fmean(trials):.2f} ± {stdev(trials) / root:.2f}"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def pass_rate_table(rows: list[tuple[str, int, int, int | None]], runs: int) -> None:
    print_row("suite", "cases", "baseline trials", "screen", *(f"% red, {c}" for c in CHANGES), "trials per case")
    for row in rows:
        results = {}
        for change in CHANGES:
            rng = random.Random(f"{change} {row}")
            results[change] = [simulate(rng, change, *row) for _ in range(runs * (6 if row == HEADLINE else 1))]
        reds = [summary(results[change])[0] for change in CHANGES]
        print_row(*row[:3], row[3] or "default", *reds, summary(results["unchanged"])[1])


def cost_table(runs: int) -> None:
    rng = random.Random("costs")
    shapes = {
        "steady (sd 5%)": lambda: rng.lognormvariate(0, 0.05),
        "variable (sd 30%)": lambda: rng.lognormvariate(0, 0.3),
        "one trial in 10 costs 5 times as much": lambda: rng.lognormvariate(0, 0.05) * (5 if rng.random() < 0.1 else 1),
    }
    print_row("cost of a trial", "% red, unchanged", "% red, +50%", "% red, +100%", "trials per case")
    for name, cost_of in shapes.items():
        cells = [summary([simulate_costs(rng, cost_of, factor) for _ in range(runs)]) for factor in (1, 1.5, 2)]
        print_row(name, *(red for red, _ in cells), cells[0][1])


def reuse(baselines: int = 100, runs: int = 100) -> None:
    rng, shares = random.Random("reuse"), []
    for _ in range(baselines):
        rates = [PROFILES["typical"](rng) for _ in range(50)]
        baseline = record(rng, rates, 10)
        shares.append(fmean(run_against(rng, baseline, rates, None)[0] for _ in range(runs)))
    over = fmean(share > 0.05 for share in shares)
    print(f"false reds of {baselines} baselines, {runs} runs each: median {median(shares):.0%}, ", end="")
    print(f"worst {max(shares):.0%}; {over:.1%} of the baselines are over 5%")


def speed() -> None:
    for profile in ("typical", "noisy"):
        for change in ("unchanged", "diffuse"):
            started = time.process_time()
            simulate(random.Random("speed"), change, profile, 2000, 10, None)
            print(f"2,000 {profile} cases, {change}: {time.process_time() - started:.2f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000, help="simulated runs per figure")
    parser.add_argument("--cases", type=int, help="print one row, for a suite of this size")
    parser.add_argument("--profile", choices=PROFILES, default="typical")
    parser.add_argument("--baseline-trials", type=int, default=10)
    parser.add_argument("--screen", type=int)
    for flag in ("--costs", "--reuse", "--speed"):
        parser.add_argument(flag, action="store_true")
    asked = parser.parse_args()
    rows = [(asked.profile, asked.cases, asked.baseline_trials, asked.screen)] if asked.cases else ROWS
    if asked.costs:
        cost_table(asked.runs)
    elif asked.reuse:
        reuse()
    elif asked.speed:
        speed()
    else:
        pass_rate_table(rows, asked.runs)


if __name__ == "__main__":
    main()
