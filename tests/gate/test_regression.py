import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taximeter.evals.cases import Case
from taximeter.evals.gate.regression import BaselineGate
from taximeter.records import Before

SOLID = "P" * 10
NAMES = [f"case {number}" for number in range(49)]


@pytest.fixture(scope="module")
def against(make):
    """Runs case "a", with the given baseline, among 49 solid cases."""
    cases = make.cases(["a", *NAMES])

    def run(before, scripts, rounds=100, **options):
        baseline = make.baseline({"a": before, **dict.fromkeys(NAMES, SOLID)})
        return make.drive(BaselineGate(cases, baseline, **options), cases, scripts, rounds)

    return run


def test_an_unchanged_suite_costs_one_trial_a_case(against):
    verdict, results, notes = against(SOLID, {})
    assert (verdict, notes, results["a"].before) == ("pass", "", Before(10, 10, 0))
    assert {len(result.trials) for result in results.values()} == {1}


@pytest.mark.parametrize(("size", "screen", "trials"), [(3, None, 4), (20, None, 2), (40, None, 1), (3, 2, 2)])
def test_a_small_suite_gets_a_longer_screen(make, size, screen, trials):
    names = NAMES[:size]
    gate = BaselineGate(make.cases(names), make.baseline(dict.fromkeys(names, SOLID)), screen=screen)
    assert gate.wanted({}) == dict.fromkeys(names, trials)


@pytest.mark.parametrize(
    ("before", "now", "verdict", "explanation"),
    [
        (SOLID, "F", "fail", "passed 10/10 before, 0/5 now: not luck"),
        (SOLID, "FP", "fail", "passed 10/10 before, 8/17 now: not luck"),
        (SOLID, "FPPPP", "pass", "passed 10/10 before, 4/5 now: could be luck"),
        ("PF" * 5, "FP", "pass", "passed 5/10 before, 2/5 now: could be luck"),
        ("PF" * 5, "F", "fail", "passed 5/10 before, 0/17 now: not luck"),
        ("F" * 10, "F", "pass", "passed 0/10 before, 0/1 now: the baseline is too weak to show a drop"),
        (SOLID, "EP", "pass", "passed 10/10 before, 1/1 now (1 error aside)"),
        (SOLID, "FEFFF", "fail", "passed 10/10 before, 0/5 now (1 error aside): not luck"),
        (SOLID, "E", "error", "passed 10/10 before, 0/0 now (3 errors aside): too many errors to tell"),
        (SOLID, "FEEEE", "error", "passed 10/10 before, 0/1 now (4 errors aside): too many errors to tell"),
    ],
)
def test_a_suspect_is_settled_on_fresh_trials(against, before, now, verdict, explanation):
    run_verdict, results, _ = against(before, {"a": now})
    assert (run_verdict, results["a"].verdict, results["a"].explanation) == (verdict, verdict, explanation)


def test_the_screens_failures_are_not_evidence(against):
    assert against(SOLID, {"a": "FFPPPP"}, screen=2)[0] == "pass"


def test_a_stop_before_confirmation_is_an_error(against):
    verdict, results, _ = against(SOLID, {"a": "F"}, rounds=1)
    assert (verdict, results["a"].verdict, results["case 1"].verdict) == ("error", "error", "pass")
    assert "stopped" in results["a"].explanation


def test_a_stop_during_the_screen_passes_neither_a_suspect_nor_a_case_that_never_ran(make):
    cases = make.cases("ab")
    gate = BaselineGate(cases, make.baseline({"a": SOLID, "b": SOLID}), screen=1)
    assert [gate.judge(case, {"a": make.trials("F")}).verdict for case in cases] == ["error", "error"]


def test_a_stop_while_the_suite_looks_lower_is_an_error(against):
    assert against(SOLID, dict.fromkeys(NAMES[:2], "FPPPP"), rounds=2)[0] == "error"


@pytest.mark.parametrize(("before", "verdict"), [("P", "error"), ("PF", "pass")])
def test_a_dead_case_with_a_weak_baseline_is_said_loudly(against, before, verdict):
    run_verdict, results, notes = against(before, {"a": "F"})
    assert run_verdict == verdict
    assert "FAILS EVERY FRESH TRIAL" in results["a"].explanation
    assert notes.startswith("WARNING: 1 case failed every fresh trial")


def test_a_run_in_which_nothing_passed_is_not_green(make):
    cases = make.cases("a")
    assert make.drive(BaselineGate(cases, make.baseline({"a": "F" * 10})), cases, {"a": "F"})[0] == "error"


def test_a_collapse_is_red_without_confirming_each_case(against):
    verdict, results, notes = against(SOLID, dict.fromkeys(NAMES[:20], "F"))
    assert verdict == "fail"
    assert {len(result.trials) for result in results.values()} == {1}
    assert [name for name, result in results.items() if result.verdict == "fail"] == NAMES[:20]
    assert notes.startswith('the suite as a whole passed 100% before, 60% now: not luck. Fell most: "case 0" (10/10')


def test_a_drop_spread_over_the_suite_is_red_and_names_what_fell_most(against):
    scripts = {"a": "FPPPP", "case 0": "FPPPP", **dict.fromkeys(NAMES[1:6], "PFPP")}
    verdict, results, notes = against(SOLID, scripts)
    assert verdict == "fail"
    assert results["case 1"].explanation == "passed 10/10 before, 1/2 now: part of a drop across the suite"
    assert "Fell most" in notes


def test_new_edited_and_removed_cases_are_said_plainly(make):
    baseline = make.baseline({"kept": SOLID, "edited": "PF" * 5, "gone": SOLID})
    cases = [*make.cases(["kept", "new"]), Case("edited", "another prompt")]
    verdict, results, notes = make.drive(BaselineGate(cases, baseline), cases, {"edited": "F"})
    assert (verdict, results["edited"].before, len(results["new"].trials)) == ("fail", None, 1)
    assert (results["new"].verdict, results["new"].explanation) == ("pass", "not in the baseline")
    assert notes.splitlines() == [
        '1 case not in the baseline, so judged as usual: "new"',
        '1 case edited since the baseline, so judged as usual: "edited"',
        '1 case in the baseline but no longer in the suite: "gone"',
    ]
    assert "gone" not in make.drive(BaselineGate(cases, baseline, partial=True), cases, {})[2]


def test_a_new_case_is_held_to_the_minimum_pass_rate(make):
    cases = make.cases(["new"])
    assert (
        make.drive(BaselineGate(cases, make.baseline({}), screen=2, min_pass_rate=0.5), cases, {"new": "FP"})[0]
        == "pass"
    )


def test_a_known_failing_case_is_not_confirmed_and_does_not_block(make):
    cases = [*make.cases("a", known_failing=True), *make.cases("b")]
    verdict, results, _ = make.drive(BaselineGate(cases, make.baseline({"a": SOLID, "b": SOLID})), cases, {"a": "F"})
    assert (verdict, results["a"].verdict, len(results["a"].trials)) == ("pass", "fail", 1)


def test_a_regression_comes_with_its_diagnosis(make, against):
    broken = make.trials("F", make.research(found="Nothing found.", model="smaller"))
    _, results, _ = against(make.trials(SOLID, make.research()), {"a": broken})
    model, route = results["a"].diagnosis
    assert model == "main: model changed from small to smaller"
    assert re.match(r"first difference in trial \d+, at step 1 inside research: search returned something else", route)


@given(st.lists(st.tuples(st.integers(0, 10), st.text("PPFE", min_size=1, max_size=6)), min_size=1, max_size=8))
def test_every_run_ends_and_a_new_gate_agrees_with_it(make, suite):
    names = NAMES[: len(suite)]
    baseline = make.baseline({name: "P" * n + "F" * (10 - n) for name, (n, _) in zip(names, suite, strict=True)})
    cases, scripts = make.cases(names), {name: script for name, (_, script) in zip(names, suite, strict=True)}
    verdict, results, _ = make.drive(BaselineGate(cases, baseline), cases, scripts)
    trials, resumed = {name: result.trials for name, result in results.items()}, BaselineGate(cases, baseline)
    assert all(count <= len(trials[name]) <= 70 for name, count in resumed.wanted(trials).items())
    assert [resumed.judge(case, trials) for case in cases] == list(results.values())
    assert (verdict == "fail") == any(result.verdict == "fail" for result in results.values())


def test_every_case_of_a_drop_across_the_suite_is_diagnosed(make):
    cases = make.cases(f"case {n}" for n in range(12))
    baseline = make.baseline({case.name: make.trials(SOLID, make.research()) for case in cases})
    broken = {case.name: make.trials("F", make.research(found="Nothing found.")) for case in cases}
    _, results, notes = make.drive(BaselineGate(cases, baseline), cases, broken)
    assert "the suite as a whole" in notes
    assert ["search returned something else" in "".join(each.diagnosis) for each in results.values()] == [True] * 12


def test_a_new_case_that_a_rate_of_0_lets_through_is_named(make):
    cases = make.cases(["old", "new"])
    gate = BaselineGate(cases, make.baseline({"old": SOLID}), min_pass_rate=0)
    verdict, _, notes = make.drive(gate, cases, {"new": "F"})
    assert verdict == "pass" and 'let through 1 case that never passed: "new"' in notes
