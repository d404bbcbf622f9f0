import pytest

from taximeter.errors import UsageError
from taximeter.evals.gate.regression import BaselineGate


@pytest.fixture
def against(make):
    def run(before, now, recorded=10, rounds=100, limit=0.2):
        """`before` is one trace, and `now` a list of them."""
        cases = make.cases("a")
        gate = BaselineGate(
            cases, make.baseline({"a": make.trials("P" * recorded, before)}), screen=1, max_cost_rise=limit
        )
        script = [trial for calls in now for trial in make.trials("P", calls)]
        return make.drive(gate, cases, {"a": script}, rounds)[1]["a"]

    return run


@pytest.mark.parametrize(
    ("calls", "change", "cause"),
    [
        (2, {}, "more calls (1 -> 2 a trial)"),
        (1, {"sent": 3000, "cached": 2700}, "longer prompts (1,000 -> 3,000 tokens a call)"),
        (1, {"answer": 200}, "longer answers (100 -> 200 tokens a call)"),
        (1, {"cached": 0}, "lost cache hits (90% -> 0% of the input)"),
        (1, {"times": 3}, "other rates (input $1 -> $3, output $5 -> $15 per million tokens)"),
    ],
)
def test_a_rise_is_red_and_names_its_cause(make, against, calls, change, cause):
    result = against([make.call(cached=900)], [[make.call(**{"cached": 900, **change})] * calls])
    assert (result.verdict, result.diagnosis) == ("fail", (f"the cost rose through {cause}",))


def test_the_explanation_gives_both_costs(make, against):
    result = against([make.call()], [[make.call()] * 2])
    assert result.explanation == "cost $0.001500 a trial before, $0.003000 now (+100%, limit +20%): not luck"


def test_a_rise_up_to_the_limit_costs_no_more_trials(make, against):
    result = against([make.call()], [[make.call(sent=1300)]])
    assert (result.verdict, len(result.trials)) == ("pass", 1)


@pytest.mark.parametrize("long_ones", [1, 2])
def test_unlucky_long_trials_are_not_red(make, against, long_ones):
    result = against([make.call()], [[make.call()] * 50] * long_ones + [[make.call()]] * 40)
    assert result.verdict == "pass"
    assert len(result.trials) > 1


def test_a_judges_cost_is_not_the_agents(make, against):
    assert against([make.call()], [[make.call(), make.call(agent="judge", role="judge")]]).verdict == "pass"


def test_a_free_agent_that_starts_to_cost_is_red(make, against):
    result = against([make.call(times=0)], [[make.call()]])
    assert (result.verdict, result.diagnosis[0][:33]) == ("fail", "the cost rose through other rates")


@pytest.mark.parametrize("fault", [{"cost": None}, {"complete": False}])
def test_an_incomplete_cost_never_passes(make, against, fault):
    assert against([make.call()], [[make.call(sent=1, **fault)]]).verdict == "error"
    with pytest.raises(UsageError, match='unpriced, cut or lost call in "a"'):
        against([make.call(**fault)], [[make.call()]])


def test_a_rise_that_cannot_be_settled_is_an_error(make, against):
    costlier = [[make.call()] * 2]
    assert against([make.call()], costlier, rounds=1).verdict == "error"
    assert against([make.call()], costlier, recorded=1).verdict == "error"


@pytest.mark.parametrize("limit", [-0.1, float("nan"), float("inf")])
def test_an_impossible_limit_is_refused(make, against, limit):
    with pytest.raises(UsageError, match="0% or more"):
        against([make.call()], [[make.call()]], limit=limit)
