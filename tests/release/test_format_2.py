"""The files in `format-2/` hold the real model's answers of `format-1/` in the newer formats. They never change."""

import json
import shutil
from pathlib import Path

import pytest
from release.test_format_1 import FILES as FORMAT_1
from release.test_format_1 import assert_holds
from typer.testing import CliRunner

from taximeter.cli.app import build_app
from taximeter.evals.checks.identity import fingerprint
from taximeter.evals.suites.load import load_suite
from taximeter.metering.cassettes.files import CassetteFiles

FILES = Path(__file__).with_name("format-2")
REPORTS = json.loads((FILES / "reports.json").read_text())


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FILES, tmp_path / "project"))
    monkeypatch.setenv("TAXIMETER_DIR", "store")
    for name in ("agent.py", "suite.yaml"):
        shutil.copy(FORMAT_1 / name, name)
    runner = CliRunner()
    return lambda *words: json.loads(runner.invoke(build_app(), [*words, "--json", "-"], catch_exceptions=False).stdout)


@pytest.mark.parametrize("run_id", REPORTS)
def test_each_stored_run_opens_whole(report, run_id):
    assert_holds(report("show", run_id), REPORTS[run_id])


def test_the_cassettes_replay(report):
    run = report("eval", "suite.yaml", "--replay", "cassettes")
    assert [case["verdict"] for case in run["cases"]] == ["pass", "fail"]
    assert (run["cost"], run["spent"]) == ("0.0006247", "0")


def test_both_formats_hold_the_same_exchanges():
    old, new = (CassetteFiles(folder / "cassettes") for folder in (FORMAT_1, FILES))
    assert [*map(new.read, new.case_paths())] == [*map(old.read, old.case_paths())] != []


def test_baselines_still_know_cases_with_users_and_tool_rules_as_unedited(report):
    cases = load_suite(Path("scenarios.yaml")).cases
    assert [*map(fingerprint, cases)] == ["439562759e27", "067b4f3195bb", "bfa30800d8d4"]
