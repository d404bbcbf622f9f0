import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.processes import TAXIMETER
from typer.testing import CliRunner

from taximeter.cli.app import build_app

SUITE = """
agent = lambda prompt: prompt
cases = [{"name": "a", "prompt": "hi", "unmetered": True, "checks": [{"reply_contains": "hi"}]}]
"""


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("echoing.py").write_text(SUITE)
    yield lambda output: CliRunner().invoke(build_app(), ["baseline", "echoing.py", "--trials", "3", "-o", output])
    sys.modules.pop("echoing", None)


def test_a_dash_is_stdout_and_gets_nothing_but_the_baseline(record):
    assert json.loads(record("-").stdout)["cases"]["a"]["passed"] == 3
    assert not Path("-").exists()


def test_baseline_and_store_stay_where_the_command_began_though_the_agent_changes_folder(record, tmp_path, monkeypatch):
    monkeypatch.delenv("TAXIMETER_DIR")
    Path("sandbox").mkdir()
    Path("echoing.py").write_text(f"{SUITE}\nimport os\nos.chdir('sandbox')")
    assert record("baseline.json").exit_code == 0
    gate = subprocess.run([*TAXIMETER, "eval", "echoing.py", "--baseline", "baseline.json"], cwd=tmp_path, check=False)
    assert (gate.returncode, list((tmp_path / "sandbox").iterdir())) == (0, [])


@pytest.mark.skipif(sys.platform == "win32", reason="symbolic links need a privilege")
def test_a_link_is_written_through(record):
    Path("link.json").symlink_to("real.json")
    assert record("link.json").exit_code == 0
    assert Path("link.json").is_symlink() and json.loads(Path("real.json").read_text())["format"] == 1
