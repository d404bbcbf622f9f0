"""The paired interval: its coverage by simulation, and published figures."""

import csv
from collections import defaultdict
from decimal import Decimal

import pytest
from support.interval_coverage import POPULATIONS, coverage

from taximeter.compare.figures import compare
from taximeter.records import Call, CaseResult, Run, Trace, Trial


@pytest.mark.parametrize(
    "population", ["alike", "nearly perfect", "10% break", "28% break", "noisy, and 4% break", "mixed"]
)
@pytest.mark.parametrize(("cases", "trials", "others"), [(10, 1, 1), (10, 3, 3), (40, 1, 2)])
def test_all_the_intervals_together_cover_the_truth(population, cases, trials, others):
    assert coverage(POPULATIONS[population], cases, trials, others, rounds=400) >= 0.93


def runs_in(path):
    """A cost of zero in these files was not logged, and is unknown."""
    trials = defaultdict(lambda: defaultdict(list))
    with path.open() as file:
        for row in csv.DictReader(file):
            trace = Trace([Call(cost=Decimal(row["cost"] or 0) or None)])
            verdict = "pass" if float(row["reward"]) else "fail"
            trials[row["model"]][row["task"]].append(Trial(case=row["task"], verdict=verdict, trace=trace))
    return {
        model: Run(
            variant=model, cases=tuple(CaseResult(name=n, verdict="pass", trials=tuple(t)) for n, t in cases.items())
        )
        for model, cases in trials.items()
    }


def test_the_published_humaneval_figures(shared):
    runs = runs_in(shared / "compare/humaneval.csv")
    comparison = compare(list(runs.values()))
    rows = {v.name: (round(100 * v.pass_rate, 1), float(f"{v.cost_per_pass:.2g}")) for v in comparison.variants}
    assert rows["gpt-3.5"] == (73.9, 0.00045)
    assert rows["escalation"] == (85.0, 0.002)
    assert rows["gpt-4-turbo+warming"] == (93.2, 0.016)
    assert [v.name for v in comparison.variants if not comparison.on_frontier(v)] == ["gpt-4-turbo+retry"]


@pytest.mark.parametrize(
    ("file", "before", "after", "points", "error", "decided"),
    [
        ("humaneval", "gpt-3.5", "gpt-4-turbo", 15.73, 3.23, True),
        ("humaneval", "escalation", "gpt-4-turbo", 4.63, 2.43, False),
        ("humaneval", "gpt-4-turbo", "gpt-4-turbo+warming", 3.54, 1.13, True),
        ("swe-bench", "claude-opus-4-6", "GPT-5.5", 1.40, 1.54, False),
        ("swe-bench", "claude-opus-4-6", "MiniMax-M2.5", -4.20, 1.63, True),
    ],
)
def test_the_reference_differences(shared, file, before, after, points, error, decided):
    runs = runs_in(shared / f"compare/{file}.csv")
    found = compare([runs[before], runs[after]]).variants[1].difference
    assert (round(100 * found.mean, 2), round(100 * found.standard_error, 2)) == (points, error)
    assert (found.low > 0 or found.high < 0) == decided
    assert 100 * (found.high - found.low) == pytest.approx(2 * 1.96 * error, rel=0.15)


def test_costs_that_were_not_logged_keep_a_variant_off_the_frontier(shared):
    comparison = compare(list(runs_in(shared / "compare/swe-bench.csv").values()))
    [sonnet] = [variant for variant in comparison.variants if not variant.cost_complete]
    assert (sonnet.name, round(100 * sonnet.pass_rate, 1), comparison.on_frontier(sonnet)) == (
        "claude-sonnet-4-6",
        74.4,
        False,
    )
