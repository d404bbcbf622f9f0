"""The files in `format-2-commands/` are those of an audit, an export, an import and a grading. They never change."""

import json
import shutil
from pathlib import Path

import pytest
from release.test_format_1 import assert_holds
from typer.testing import CliRunner

from taximeter.cli.app import build_app

FILES = Path(__file__).with_name("format-2-commands")
REPORTS = json.loads((FILES / "reports.json").read_text())
IDS = {report["kind"]: run_id for run_id, report in REPORTS.items()}


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FILES, tmp_path / "project"))
    monkeypatch.setenv("TAXIMETER_DIR", "store")
    runner = CliRunner()
    return lambda *words: json.loads(runner.invoke(build_app(), [*words, "--json", "-"], catch_exceptions=False).stdout)


@pytest.mark.parametrize("kind", ["eval", "audit", "import"])
def test_each_stored_run_opens_whole(report, kind):
    assert_holds(report("show", IDS[kind]), REPORTS[IDS[kind]])


def test_the_export_imports_as_it_did(report):
    assert_holds(report("import", "export.otlp")["cases"], REPORTS[IDS["import"]]["cases"])


def test_labels_in_the_viewers_form_meet_the_cases_of_a_spreadsheet(report):
    agreement = report("grade", "suite.yaml", IDS["eval"], "--labels", "labels.csv")["agreement"]
    [wrong] = agreement["disagreements"]
    assert (agreement["tp"], wrong["name"], wrong["note"]) == (1, "=is told a lie", "says 17, \u201cmugs\u201d")


def test_transcripts_in_each_form_are_graded(report):
    [case] = report("grade", "suite.yaml", "transcripts.jsonl", "-k", "counts")["cases"]
    assert [trial["verdict"] for trial in case["trials"]] == ["pass", "pass", "pass", "fail"]
