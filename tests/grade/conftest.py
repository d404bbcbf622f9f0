import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from taximeter.cli.app import build_app


@pytest.fixture
def taximeter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = build_app()
    return lambda *words, **options: CliRunner().invoke(app, words, catch_exceptions=False, **options)


@pytest.fixture
def grade(taximeter):
    """Takes the suite's text, and a run's name or the lines of a file of transcripts."""

    def run(suite, source, *flags):
        Path("graded.yaml").write_text(suite, encoding="utf-8")
        if not isinstance(source, str):
            lines = (line if isinstance(line, str) else json.dumps(line) for line in source)
            Path(source := "logs.jsonl").write_text("\n".join(lines), encoding="utf-8")
        result = taximeter("grade", "graded.yaml", source, "--json", "report.json", *flags)
        report = json.loads(Path("report.json").read_text(encoding="utf-8"))
        return SimpleNamespace(
            code=result.exit_code,
            output=result.output,
            report=report,
            verdicts={case["name"]: case["verdict"] for case in report["cases"]},
            trials=[trial for case in report["cases"] for trial in case["trials"]],
        )

    return run
