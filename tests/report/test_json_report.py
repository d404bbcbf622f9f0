import json

import pytest
from report.samples import HOSTILE, call, case, run, run_with_text_everywhere, trial

from taximeter.records import Stop, ToolCall, Trace
from taximeter.report.json_report import write_json


@pytest.fixture
def written(tmp_path):
    def write(finished):
        write_json(finished, tmp_path / "run.json")
        return json.loads((tmp_path / "run.json").read_bytes(), parse_constant=pytest.fail)

    return write


def test_format_1(written):
    finished = run(case("sums", trial(), trial("fail", "expected 43")))
    report = written(finished)
    top = {"format": 1, "verdict": "fail", "cost": "0.002086", "cost_complete": True, "spent": "0.002086"}
    assert report.items() >= {**top, "pass_k": {"1": 0.5, "2": 0.0}, "pass_at_k": {"1": 0.5, "2": 1.0}}.items()
    [only] = report["cases"]
    assert only.items() >= {"name": "sums", "verdict": "fail", "pass_rate": 0.5, "flaky": True}.items()
    assert only["trials"][1].items() >= {"verdict": "fail", "reply": "It is 42.", "complaints": ["expected 43"]}.items()
    assert only["trials"][1]["trace"] == json.loads(finished.trials[1].trace.to_json())


def test_an_unknown_cost_is_null_and_replay_is_not_spent(written):
    report = written(run(case("a", trial(calls=[call(replayed=True), call(model="made-up-9", cost=None)]))))
    assert (report["cost"], report["cost_complete"], report["spent"]) == ("0.000547", False, "0")
    assert [each["cost"] for each in report["cases"][0]["trials"][0]["trace"]] == ["0.000547", None]
    assert report["cost_by_model"]["made-up-9"]["cost_complete"] is False


def test_the_bill_includes_calls_outside_any_trial(written):
    stop = Stop("interrupted", "interrupted")
    report = written(
        run(case("a", trial()), case("never"), other_calls=Trace([call(agent="judge", role="judge")]), stop=stop)
    )
    assert {name: part["cost"] for name, part in report["cost_by_agent"].items()} == {
        "main": "0.001043",
        "judge": "0.000547",
    }
    assert (report["cost"], len(report["other_calls"]), report["stop"]["cause"]) == ("0.00159", 1, "interrupted")


@pytest.mark.parametrize("kind", ["chat", "trace"])
def test_a_session_has_a_trace_and_no_verdict(written, kind):
    report = written(run(case("session", trial()), kind=kind))
    assert report.items() >= {"format": 1, "cost": "0.001043", "cost_complete": True, "spent": "0.001043"}.items()
    assert [each["tools"] for each in report["trace"]] == [["calculator"], []]
    assert not {"cases", "verdict"} & report.keys()


def test_what_json_cannot_hold_becomes_text(written):
    odd = call(tool_calls=(ToolCall("t", {"x": [float("nan"), float("-inf")], (1, 2): 3}),))
    [saved] = written(run(case("a", trial(calls=[odd]))))["cases"][0]["trials"][0]["trace"]
    assert saved["tool_calls"][0]["arguments"] == {"x": ["NaN", "-Infinity"], "(1, 2)": 3}


def test_text_comes_back_exactly(written):
    assert written(run_with_text_everywhere(HOSTILE))["cases"][0]["trials"][0]["reply"] == HOSTILE
