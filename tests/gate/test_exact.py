from decimal import Decimal
from itertools import combinations, pairwise, product
from math import comb
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taximeter.evals.gate.drops import SUITE_LOOKS
from taximeter.evals.gate.exact import Table, fisher_p, pooled_p, rank_p
from taximeter.evals.gate.stopping import CASES_LEVEL, LOOKS, is_flaky, limits_for

tables = st.builds(Table, st.integers(0, 3), st.just(3), st.integers(0, 2), st.just(2))
amounts = st.lists(st.integers(0, 4).map(Decimal), min_size=1, max_size=5)


def test_fisher_gives_a_known_value():
    assert fisher_p(Table(0, 10, 16, 32)) == pytest.approx(0.00361, abs=5e-6)


@given(st.lists(tables, min_size=1, max_size=3))
def test_the_pooled_test_equals_trying_every_shuffle(rows):
    shuffles = [
        [sum(i < t.failed_before + t.failed_now for i in now) for now in combinations(range(5), 2)] for t in rows
    ]
    seen = sum(table.failed_now for table in rows)
    assert pooled_p(tuple(rows)) == pytest.approx(fmean(sum(each) >= seen for each in product(*shuffles)))


def test_cutting_the_tails_of_a_large_suite_leaves_p_as_it_is():
    rows = (Table(0, 1, 1, 1),) * 330 + (Table(1, 1, 0, 1),) * 270
    assert pooled_p(rows) == pytest.approx(sum(comb(600, k) for k in range(330, 601)) / 2**600)


@given(amounts, amounts)
def test_the_rank_test_equals_trying_every_shuffle(before, now):
    pooled = before + now
    ranks = [sum(2 * (other < value) + (other == value) for other in pooled) for value in pooled]
    seen = sum(ranks[len(before) :])
    assert rank_p(before, now) == pytest.approx(fmean(sum(each) >= seen for each in combinations(ranks, len(now))))


def binomial(count, chance):
    return [comb(count, k) * chance**k * (1 - chance) ** (count - k) for k in range(count + 1)]


def chance_of_red(limits, failure_rate):
    alive, red, seen = {0: 1.0}, 0.0, 0
    for look, red_from, clear_below in zip(LOOKS, limits.red_from, limits.clear_below, strict=True):
        reached = [0.0] * (look + 1)
        for (failures, mass), (more, chance) in product(alive.items(), enumerate(binomial(look - seen, failure_rate))):
            reached[failures + more] += mass * chance
        red += sum(reached[red_from:])
        alive, seen = {f: mass for f, mass in enumerate(reached) if clear_below <= f < red_from}, look
    return red


@pytest.mark.parametrize(("trials", "others"), [(1, 0), (2, 0), (3, 2), (5, 0), (10, 0), (10, 2), (10, 40), (20, 3)])
def test_an_unchanged_suspect_stays_within_its_share_at_every_pass_rate(trials, others):
    for rate in (0.01, *(step / 20 for step in range(1, 20)), 0.99):
        baselines = list(enumerate(binomial(trials, rate)))
        red = sum(chance * chance_of_red(limits_for(failed, trials, others), rate) for failed, chance in baselines)
        flaky = sum(chance for failed, chance in baselines if is_flaky(failed, trials))
        assert red <= flaky * CASES_LEVEL / (1 + others)


@pytest.mark.parametrize(("trials", "others"), [(5, 0), (10, 0), (10, 9), (20, 3)])
def test_a_better_baseline_never_makes_red_harder_to_reach(trials, others):
    for better, worse in pairwise(limits_for(failed, trials, others) for failed in range(trials + 1)):
        pairs = zip(better.red_from + better.clear_below, worse.red_from + worse.clear_below, strict=True)
        assert all(ours <= theirs for ours, theirs in pairs)


def test_the_levels_add_up_to_the_stated_bound():
    assert CASES_LEVEL + sum(level for _, level in SUITE_LOOKS) == pytest.approx(0.05)
