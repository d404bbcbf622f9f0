import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from taximeter.cli.app import build_app


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """Runs a suite that is given as data, in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(suite, *flags):
        Path("suite.json").write_text(json.dumps(suite))
        arguments = ["eval", "suite.json", "--json", "out.json", *flags]
        result = CliRunner().invoke(build_app(), arguments, catch_exceptions=False)
        report = json.loads(Path("out.json").read_text())
        trials = [trial for case in report["cases"] for trial in case["trials"]]
        return SimpleNamespace(code=result.exit_code, output=result.output, report=report, trials=trials)

    return run
