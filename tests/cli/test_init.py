import json
import shlex
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml
from support.markdown import code_blocks
from support.shop import shop_assistant
from typer.testing import CliRunner

from taximeter import UsageError
from taximeter.cli.app import build_app

WORKFLOW = Path(".github/workflows/evals.yml")
FILES = {"agent.py", "suite.yaml", "suite.schema.json", ".env.example", ".gitignore", WORKFLOW.as_posix()}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def taximeter(*arguments):
    return CliRunner().invoke(build_app(), arguments, catch_exceptions=False)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def workflow_commands():
    jobs = yaml.safe_load(WORKFLOW.read_text())["jobs"]
    return {name: [step["run"] for step in job["steps"] if "run" in step] for name, job in jobs.items()}


def test_it_says_what_it_wrote_and_what_to_run_with_no_key(folder):
    output = taximeter("init", "my shop/é").output
    assert set(contents(folder / "my shop/é")) == FILES
    assert all(f"wrote my shop/é/{name}\n" in output for name in FILES)
    for advice in ("cd 'my shop/é'", "cp .env.example .env", "--model local", "not on PyPI"):
        assert advice in output


@pytest.mark.parametrize(
    ("key", "advice"), [("ANTHROPIC_API_KEY", "eval suite.yaml\n"), ("OPENAI_API_KEY", "--model openai:")]
)
def test_the_advice_fits_the_key(monkeypatch, key, advice):
    monkeypatch.setenv(key, "set")
    output = taximeter("init").output
    assert advice in output
    assert "cp .env.example" not in output
    assert "cd " not in output


def test_it_overwrites_nothing(folder):
    Path("agent.py").write_text("mine")
    Path(".env.example").symlink_to("elsewhere")
    first = taximeter("init").output
    assert "skipped agent.py: it exists" in first
    assert "written for the starter agent" in first
    Path("suite.yaml").write_text("edited")
    before = contents(folder)
    second = taximeter("init")
    assert (second.exit_code, second.output.count("skipped"), contents(folder)) == (0, len(FILES), before)
    assert before["agent.py"] == b"mine"
    assert "elsewhere" not in before


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"dist", b"dist\n.env\n"),
        (b"dist\r\n.envrc\r\n# .env\r\n", b"dist\r\n.envrc\r\n# .env\r\n.env\r\n"),
        (b"", b".env\n"),
        (b"/.env\r\n", b"/.env\r\n"),
        ("dist".encode("utf-16"), "dist".encode("utf-16")),
    ],
)
def test_a_gitignore_only_gains_a_line(before, after):
    Path(".gitignore").write_bytes(before)
    assert ("added .env" in taximeter("init").output) == (before != after)
    assert Path(".gitignore").read_bytes() == after


def test_it_warns_of_a_workflow_that_github_would_not_see():
    Path(".git").mkdir()
    assert "repository's root" in taximeter("init", "evals").output
    assert "repository's root" not in taximeter("init").output


@pytest.mark.parametrize("target", ["taken", "taken/below", "x" * 300])
def test_a_folder_that_cannot_be_made_is_a_usage_error(target):
    Path("taken").write_text("")
    with pytest.raises(UsageError, match="cannot write"):
        taximeter("init", target)


def test_the_suite_fits_the_schema_that_it_names():
    taximeter("init")
    suite = Path("suite.yaml").read_text()
    schema = Path(suite.splitlines()[0].partition("$schema=")[2])
    jsonschema.validate(yaml.safe_load(suite), json.loads(schema.read_text()))


def test_the_workflow_passes_once_its_comment_is_followed(provider, monkeypatch):
    provider.respond = shop_assistant
    taximeter("init")
    preparation = code_blocks("ci.md", "sh")[0].text.splitlines()
    for command in preparation:
        assert command in WORKFLOW.read_text()
        assert taximeter(*shlex.split(command)[1:]).exit_code == 0
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    for job, (install, command) in workflow_commands().items():
        assert install == "pip install -r requirements.txt"
        assert f"{command}\n" in [block.text for block in code_blocks("ci.md", "sh")]
        sent = len(provider.requests)
        with monkeypatch.context() as environment:
            if job == "replay":
                environment.delenv("ANTHROPIC_API_KEY")
            result = taximeter(*shlex.split(command)[1:])
        assert (result.exit_code, "4/4 passed" in result.output) == (0, True)
        assert (len(provider.requests) > sent) == (job == "live")
        assert set(contents(Path("reports"))) == {"junit.xml", "evals.html"}
        shutil.rmtree("reports")
    assert Path("summary.md").read_text().count("4/4 passed") == 2


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflow_is_valid():
    taximeter("init")
    linted = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout
