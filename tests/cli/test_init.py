import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml
from support.markdown import code_blocks
from support.processes import PLAIN_AGENT
from support.shop import shop_assistant
from typer.testing import CliRunner

from taximeter import UsageError
from taximeter.cli.app import build_app
from taximeter.evals.suites.load import load_suite

WORKFLOW = Path(".github/workflows/evals.yml")
STARTER = {"agent.py", "world.py", "other_models.py"}
FILES = {*STARTER, "suite.yaml", "suite.schema.json", ".env.example", ".gitignore", WORKFLOW.as_posix()}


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
    output = taximeter("init", "--built-in").output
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


@pytest.mark.parametrize(("without", "api"), [("OPENAI_API_KEY", "messages"), ("ANTHROPIC_API_KEY", "responses")])
def test_the_starter_is_on_the_sdk_that_there_is_a_key_for(provider, monkeypatch, without, api):
    monkeypatch.delenv(without)
    provider.respond = shop_assistant
    taximeter("init")
    assert "5/5 passed" in taximeter("eval", "suite.yaml").output
    assert {seen.api for seen in provider.requests if seen.tools} == {api}
    assert "from taximeter" not in Path("agent.py").read_text()
    assert without not in WORKFLOW.read_text()


def test_the_starter_takes_a_model_as_the_manual_spells_it(provider):
    taximeter("init")
    taximeter("eval", "suite.yaml", "-k", "greets", "--model", "anthropic:claude-sonnet-4-5")
    assert [seen.model for seen in provider.requests] == ["claude-sonnet-4-5"]


@pytest.mark.parametrize(
    ("model", "key"), [("ollama:qwen3", None), ("openai:gpt-4.1-mini", "OPENAI_API_KEY"), (None, "ANTHROPIC_API_KEY")]
)
def test_a_starter_that_was_written_with_no_key_runs_as_it_advises(provider, monkeypatch, model, key):
    provider.respond, provider.keys = shop_assistant, None
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("OPENAI_API_KEY")
    taximeter("init", "shop")
    Path("shop/.env").write_text(f"{key}={provider.environment[key]}" if key else "")
    result = taximeter("eval", "shop/suite.yaml", *(["--model", model] if model else []))
    assert (result.exit_code, "4/4 passed" in result.output) == (0, True), result.output
    assert {seen.model for seen in provider.requests} == {model.partition(":")[2] if model else "claude-haiku-4-5"}


def test_with_no_key_the_simulated_user_is_only_commented_out(monkeypatch):
    assert "commented out" in taximeter("init", "without").output
    monkeypatch.setenv("ANTHROPIC_API_KEY", "set")
    taximeter("init", "with")
    before, note, after = re.split(r"(?m)^(.*remove the `#`.*\n)", Path("without/suite.yaml").read_text())
    assert "five lines" in note
    assert before + after.replace("  # ", "  ", 5) == Path("with/suite.yaml").read_text()


def test_another_providers_model_gets_the_starters_prompt_and_state(provider):
    provider.respond, provider.keys = shop_assistant, None
    taximeter("init")
    Path("agent.py").write_text(Path("agent.py").read_text().replace("a web shop", "a bakery"))
    assert "5/5 passed" in taximeter("eval", "suite.yaml", "--model", "ollama:qwen3").output
    assert all(b"a bakery" in seen.content and seen.model == "qwen3" for seen in provider.requests if seen.tools)


def test_given_an_agent_it_writes_a_suite_that_runs_it(provider):
    Path("my: bot.py").write_text(PLAIN_AGENT)
    taximeter("init", "evals", "--agent", "my: bot.py:ask")
    assert set(contents(Path("evals"))) == FILES - STARTER
    assert "1/1 passed" in taximeter("eval", "evals/suite.yaml").output


@pytest.mark.parametrize(
    "flags", [["--agent", "gone.py:x"], ["--service", "npm start"], ["--command", ""], ["--command", "x", "--built-in"]]
)
def test_a_wrong_agent_is_refused_before_anything_is_written(folder, flags):
    with pytest.raises(UsageError):
        taximeter("init", *flags)
    assert not contents(folder)


@pytest.mark.parametrize(
    "flags",
    [[], ["--built-in"], ["--command", "x '#: y"], ["--service", "x {port}"], ["--service", "http://shop.test"]],
)
def test_the_suite_fits_the_schema_that_it_names(flags):
    taximeter("init", *flags)
    assert load_suite("suite.yaml").cases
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
    for job, (install, command, *_) in workflow_commands().items():
        assert install == "pip install -r requirements.txt"
        assert f"{command}\n" in [block.text for block in code_blocks("ci.md", "sh")]
        sent = len(provider.requests)
        with monkeypatch.context() as environment:
            if job == "replay":
                environment.delenv("ANTHROPIC_API_KEY")
            result = taximeter(*shlex.split(command)[1:])
        assert (result.exit_code, "5/5 passed" in result.output) == (0, True)
        assert (len(provider.requests) > sent) == (job == "live")
        assert set(contents(Path("reports"))) == {"junit.xml", "evals.html"}
        shutil.rmtree("reports")
    assert Path("summary.md").read_text().count("5/5 passed") == 2

    for line in (
        "init -qb main",
        "add .",
        "-c user.name=t -c user.email=t@example.test commit -qm a",
        "branch origin/main",
    ):
        subprocess.run(["git", *line.split()], check=True)
    summarising = workflow_commands()["replay"][-1].splitlines()[0].replace("$GITHUB_BASE_REF", "main")
    assert taximeter(*shlex.split(summarising)[1:]).exit_code == 0
    assert "origin/main" in Path("reports/changes.md").read_text()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflow_is_valid():
    taximeter("init")
    linted = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout


def test_audit_takes_the_starters_tag(provider):
    provider.respond = shop_assistant
    taximeter("init")
    assert "first a clean pass of 3 cases" in taximeter("audit", "suite.yaml", "--tag", "refunds").output
