import csv
from collections import defaultdict
from itertools import product

import pytest

from taximeter.errors import UsageError
from taximeter.evals.cases import Case
from taximeter.evals.gate.threshold import RecordingGate, ThresholdGate


def verdict_of(make, letters, planned, rate=None):
    case = Case("a", "ask")
    return ThresholdGate([case], planned, rate).judge(case, {"a": make.trials(letters)}).verdict


@pytest.mark.parametrize(
    ("letters", "planned", "rate", "verdict"),
    [
        ("P", 1, None, "pass"),
        ("F", 1, None, "fail"),
        ("E", 1, None, "error"),
        ("", 1, None, "error"),
        ("PEEE", 4, None, "error"),
        ("PFE", 4, None, "fail"),
        ("PPPE", 4, 0.75, "pass"),
        ("PP", 4, 0.5, "pass"),
        ("EE", 2, 0, "error"),
        ("FF", 2, 0, "pass"),
        ("P" * 7 + "F" * 3, 10, 0.7, "pass"),
        ("P" * 6 + "F" * 4, 10, 0.7, "fail"),
        ("P" * 7 + "F" * 93, 100, 0.07, "pass"),
        ("PPPPPF", 6, 5 / 6, "pass"),
        ("PPF", 3, 0.67, "fail"),
    ],
)
def test_a_case_must_reach_its_rate(make, letters, planned, rate, verdict):
    assert verdict_of(make, letters, planned, rate) == verdict


@pytest.mark.parametrize("rate", [0.25, 0.5, 0.8, 1])
def test_a_verdict_stands_only_if_no_error_could_have_changed_it(make, rate):
    for letters in map("".join, product("PFE", repeat=4)):
        best, worst = (verdict_of(make, letters.replace("E", filling), 4, rate) for filling in "PF")
        assert verdict_of(make, letters, 4, rate) == (best if best == worst else "error")


def test_crashes_are_counted_apart(make):
    cases = make.cases("a")
    _, results, _ = make.drive(ThresholdGate(cases, 4), cases, {"a": "PEEE"})
    assert results["a"].explanation == "passed 1/4, 3 errors; needs 4/4"


def test_a_cases_own_rate_wins(make):
    cases = [Case("lenient", "ask", min_pass_rate=0.5), Case("usual", "ask")]
    _, results, _ = make.drive(ThresholdGate(cases, 2, 0.9), cases, {"lenient": "PF", "usual": "PF"})
    assert [result.verdict for result in results.values()] == ["pass", "fail"]


def test_the_average_does_not_hide_a_dead_case(make):
    cases = make.cases("abcdefghij")
    assert make.drive(ThresholdGate(cases, 10, 0.8), cases, {"j": "F"})[0] == "fail"
    assert make.run({"a": "PPPPPPPPFF"}).pass_k[2] == pytest.approx(28 / 45)


@pytest.mark.parametrize(("letters", "verdict"), [("PP", "pass"), ("PE", "error"), ("EF", "fail"), ("", "error")])
def test_a_run_is_as_bad_as_its_worst_case(make, letters, verdict):
    cases = make.cases("ab"[: len(letters)])
    assert make.drive(ThresholdGate(cases), cases, dict(zip("ab", letters, strict=False)))[0] == verdict


def test_known_failing_cases_do_not_block_and_are_named_when_they_pass(make):
    cases = [*make.cases("a"), *make.cases("bc", known_failing=True)]
    verdict, results, notes = make.drive(ThresholdGate(cases), cases, {"b": "F"})
    assert (verdict, results["b"].verdict, notes) == ("pass", "fail", 'marked known_failing, but passed: "c"')


def test_a_run_of_nothing_but_known_failures_is_not_green(make):
    cases = make.cases("a", known_failing=True)
    verdict, _, notes = make.drive(ThresholdGate(cases), cases, {"a": "F"})
    assert verdict == "error"
    assert "every case is marked known_failing" in notes


@pytest.mark.parametrize(("trials", "rate"), [(0, None), (-1, None), (1, 80), (1, -0.1), (1, float("nan"))])
def test_impossible_settings_are_refused(make, trials, rate):
    with pytest.raises(UsageError):
        ThresholdGate(make.cases("a"), trials, rate)


def test_a_failing_case_is_compared_with_its_own_passing_trial(make):
    cases = make.cases("a")
    script = [*make.trials("P", make.research()), *make.trials("F", make.research(found="timeout", error=True))]
    _, results, _ = make.drive(ThresholdGate(cases, 2), cases, {"a": script})
    assert "search returned an error" in results["a"].diagnosis[0]


def test_recording_takes_failures_and_names_cases_too_weak_to_guard(make):
    cases = make.cases(["solid", "flaky", "rare", "dead"])
    scripts = {"flaky": "PF", "rare": "PFFFFFFFFF", "dead": "F"}
    verdict, results, notes = make.drive(RecordingGate(cases), cases, scripts)
    assert (verdict, results["dead"].verdict) == ("pass", "pass")
    assert notes.endswith(': "rare", "dead"')


@pytest.mark.parametrize("letters", ["PPE", "PP"])
def test_a_recording_with_a_hole_is_an_error(make, letters):
    [case] = make.cases("a")
    gate = RecordingGate([case], 3)
    assert gate.conclude([gate.judge(case, {"a": make.trials(letters)})])[0] == "error"


def test_pass_k_matches_the_figures_published_for_tau_bench(make, shared):
    letters = defaultdict(str)
    for row in csv.DictReader((shared / "tau" / "rewards-gpt-4o-airline.csv").read_text().splitlines()):
        letters[row["task"]] += "FP"[int(row["reward"])]
    assert {k: round(value, 3) for k, value in make.run(letters).pass_k.items()} == {1: 0.42, 2: 0.273, 3: 0.22, 4: 0.2}


def test_a_rate_of_0_only_reports_and_names_the_cases_that_never_passed(make):
    cases = [*make.cases("ab"), *make.cases("c", known_failing=True)]
    verdict, _, notes = make.drive(ThresholdGate(cases, 2, 0), cases, {"a": "F", "b": "FP", "c": "F"})
    assert (verdict, notes) == ("pass", 'a minimum pass rate of 0 let through 2 cases that never passed: "a", "c"')
    assert make.drive(ThresholdGate(cases[:2], 2, 0), cases[:2], {"a": "FP"})[2] == ""
