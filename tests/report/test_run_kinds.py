"""Baselines, audits and gradings are not worded as evals, and what cases share is said once."""

import json
from dataclasses import replace
from decimal import Decimal

import pytest
from report.samples import START, call, case, live, run, stored, trial

from taximeter.records import AuditFinding, Before, Cost, RunSummary, Stop
from taximeter.report.comparison import CaseChange, RunDiff, SideTotals, diff_lines
from taximeter.report.json_report import write_json
from taximeter.report.markdown import write_markdown
from taximeter.report.tables import runs_table

FAILED = trial("fail", "no")


def markdown(finished, tmp_path):
    write_markdown(finished, tmp_path / "report.md")
    return (tmp_path / "report.md").read_text()


def recording(steady):
    cases = [case(f"good {number}", *[trial()] * 10) for number in range(steady)]
    return run(*cases, case("bad", *[FAILED] * 10, verdict="pass", explanation="passed 0/10"), kind="baseline")


def test_a_baseline_is_a_recording_and_not_a_pass(tmp_path):
    lines = live(recording(1)).splitlines()
    assert lines[:3] == [
        "[baseline] good 0: passed 10/10 ($0.010430)",
        "[baseline] bad: passed 0/10 ($0.010430)",
        "  - no",
    ]
    assert lines[-1] == "[baseline] 2 cases recorded, 10/20 trials passed -- total cost $0.020860"
    assert stored(recording(1)).splitlines() == lines
    assert stored(recording(1), case="bad").startswith("[baseline] bad: passed 0/10")
    assert markdown(recording(1), tmp_path).startswith("## taximeter BASELINE: 2 cases recorded")


def test_a_large_baseline_names_only_the_cases_that_failed_a_trial():
    shown = live(recording(30))
    assert "good" not in shown
    assert "bad: passed 0/10" in shown


def test_a_baseline_with_a_hole_is_not_called_recorded():
    shown = live(run(case("a", trial(), trial("error", "down")), kind="baseline"))
    assert "[baseline] a: passed 1/2, 1 error" in shown
    assert "[baseline] not recorded, 1/2 trials passed" in shown


def test_a_stored_audit_leads_with_what_went_unnoticed():
    probe = case("[hide 'b'] sums", trial())
    advice, cases = ("add:", "- tool_call: b"), ((probe.name, "unnoticed"),)
    findings = (
        AuditFinding(sabotage="hide 'b'", outcome="unnoticed", advice=advice, cases=cases),
        AuditFinding(sabotage="hide 'a'", outcome="noticed"),
    )
    audit = run(probe, kind="audit", verdict="fail", findings=findings, notes=("not auditable: 'c'",))
    shown = stored(audit)
    assert shown.startswith("[audit] UNNOTICED hide 'b'\n  add:\n    - tool_call: b\n[audit] NOTICED hide 'a'\n")
    assert shown.endswith("'c'\n[audit] 1/2 sabotages noticed -- total cost $0.001043 (1 unnoticed)\n")
    for detailed in (stored(audit, verbose=True), stored(audit, case="sums")):
        assert "[audit] UNNOTICED [hide 'b'] sums" in detailed
        assert "PASS" not in detailed


@pytest.mark.parametrize("count", [1, 20])
def test_under_a_baseline_passing_cases_come_to_one_line(count):
    steady = [case(f"c{number}", trial(), trial(), before=Before(10, 10)) for number in range(count)]
    first, _total = live(run(*steady)).splitlines()
    assert first.startswith(f"[eval] no regression was shown in {count} case")
    assert "no regression" not in live(run(*steady, case("broken", FAILED, before=Before(10, 10))))
    assert "no regression" not in live(run(*steady, verdict="error"))


def test_a_shared_diagnosis_is_printed_once(tmp_path):
    finished = run(*(case(name, FAILED, diagnosis=("prompt changed\n-old\n+new", f"own {name}")) for name in "abc"))
    for text in (live(finished), markdown(finished, tmp_path)):
        assert text.count("+new") == 1
        assert text.count("why: prompt changed (as under 'a')") == 2
        assert "why: own c" in text
    assert "+new" in stored(finished, case="c")


def test_the_same_error_is_printed_once_with_a_count(tmp_path):
    missed = [case(f"c{number}", trial("error", "replay miss\nat system")) for number in range(20)]
    finished = run(*missed, case("odd", trial("error", "judge crashed")))
    assert live(finished).count("replay miss") == 1
    for text in (live(finished), markdown(finished, tmp_path)):
        assert "19 more cases had the same error: 'c1', 'c2'" in text
        assert "judge crashed" in text
    assert live(finished, verbose=True).count("replay miss") == 20


def test_trials_that_are_like_the_example_are_listed_only_when_verbose():
    finished = run(case("a", *[FAILED] * 8))
    assert "and 7 more like it" in live(finished)
    assert "trial 2" not in live(finished)
    assert "trial 8" in live(finished, verbose=True)


def test_a_cost_of_which_nothing_is_known_is_called_unknown():
    unmetered = call(model="", api="chat", cost=None, input_tokens=None, output_tokens=None)
    shown = live(run(case("a", trial(calls=[unmetered])), kind="grade"))
    assert "PASS a (cost unknown)" in shown
    assert "total cost at least $0.000000" in shown
    assert "came from an unnamed model" in shown


def test_only_a_stored_run_is_advised_to_resume():
    finished = run(case("a", trial()), case("never"), stop=Stop("budget", "spent"))
    assert "--resume" in live(finished)
    assert "--resume" not in live(finished, stored=False)


@pytest.mark.parametrize("kind", ["chat", "trace"])
def test_the_json_of_a_session_says_whether_it_was_stopped(kind, tmp_path):
    for stop, expected in ((None, None), (Stop("budget", "spent"), {"cause": "budget", "message": "spent"})):
        write_json(run(case(kind, trial()), kind=kind, stop=stop), tmp_path / "run.json")
        assert json.loads((tmp_path / "run.json").read_text())["stop"] == expected


def test_runs_fits_the_terminal_and_calls_a_baseline_done():
    counts = {"cases": 20, "cases_passed": 20, "passes": 0, "failures": 200}
    cost = Cost(Decimal("0.5"), Decimal("0.25"))
    row = RunSummary(
        id="abcd1234", kind="baseline", suite="suite.yaml", verdict="pass", started_at=START, cost=cost, **counts
    )
    long = replace(row, suite="evals/" * 9 + "x.yaml", cost=replace(cost, unknown=1))
    assert runs_table([row], (), 80)[1].split()[3:] == [
        "baseline",
        "done",
        "20",
        "$0.500000",
        "$0.250000",
        "suite.yaml",
    ]
    for rows in ([row], [row, long]):
        assert max(map(len, runs_table(rows, (), 80))) <= 80
    assert runs_table([long], (), 80)[1].endswith("x.yaml")
    assert runs_table([long], ())[1].endswith(long.suite)


def test_a_comparison_leads_with_the_worse_and_only_counts_the_unchanged():
    whole, none = Before(4, 4), Before(0, 4)
    changes = [
        CaseChange("steady", whole, whole),
        CaseChange("edited", whole, whole, remarks=["the case was edited"]),
        CaseChange("broken", whole, none),
    ]
    diff = RunDiff(SideTotals("a", 12, 12, Cost()), SideTotals("b", 8, 12, Cost()), changes)
    lines = [line for line in diff_lines(diff)[2:] if line]
    assert [line.partition(":")[0] for line in lines] == ["worse   broken", "same    edited", "3 cases"]
    assert lines[-1] == "3 cases: 2 same, 1 worse"
