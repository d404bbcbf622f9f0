"""The files in `format-1/` were written by the first release, from a real model's answers. They never change."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from taximeter.cli.app import build_app
from taximeter.evals.checks.identity import fingerprint
from taximeter.evals.gate.baseline_file import read_baseline
from taximeter.evals.suites.load import load_suite
from taximeter.store.resuming import find_resumable

FILES = Path(__file__).with_name("format-1")
REPORTS = json.loads((FILES / "reports.json").read_text())


@pytest.fixture
def taximeter(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FILES, tmp_path / "project"))
    monkeypatch.setenv("TAXIMETER_DIR", "store")
    return lambda *words: CliRunner().invoke(build_app(), words, catch_exceptions=False)


def assert_holds(now, then, path=""):
    """Later releases may add keys."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{path}.{key}")
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair, path)
    else:
        assert now == then, path


@pytest.mark.parametrize("run_id", REPORTS)
def test_each_stored_run_opens_whole(taximeter, run_id):
    assert_holds(json.loads(taximeter("show", run_id, "--json", "-").stdout), REPORTS[run_id])


def test_the_stopped_run_still_has_its_paid_response_to_resume_from(taximeter):
    [[(call, saved_response)]] = find_resumable(None, "suite.yaml", "eval").saved_responses.values()
    assert call.tools == ["stock"] and b"mugs" in saved_response.body


def test_the_suite_replays_from_its_cassettes_into_the_old_store(taximeter):
    report = json.loads(taximeter("eval", "suite.yaml", "--replay", "cassettes", "--json", "-").stdout)
    recorded = next(iter(REPORTS.values()))
    assert [case["verdict"] for case in report["cases"]] == ["pass", "fail"]
    assert (report["verdict"], report["cost"], report["spent"]) == ("pass", recorded["cost"], "0")
    assert len(json.loads(taximeter("runs", "--json", "-").stdout)["runs"]) == len(REPORTS) + 1


def test_the_baseline_still_knows_its_cases_as_unedited(taximeter):
    baseline = read_baseline("baseline.json")
    assert {name: case.fingerprint for name, case in baseline.cases.items()} == {
        case.name: fingerprint(case) for case in load_suite("suite.yaml").cases
    }
    assert taximeter("diff", "baseline.json", next(iter(REPORTS))).exit_code == 0


def test_judges_replay_where_the_conversation_is_now_written_differently(taximeter, provider):
    folder = Path(__file__).with_name("format-1-judges")
    assert taximeter("eval", str(folder / "suite.py"), "--replay", str(folder / "cassettes")).exit_code == 0
    assert provider.requests == []
