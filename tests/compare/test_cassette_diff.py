import json
import shlex
import subprocess

import pytest
from support.agents import calculator
from support.provider import Reply
from typer.testing import CliRunner

from taximeter import Agent, Case, UsageError, evaluate, expect_max_calls
from taximeter.cli.app import build_app


@pytest.fixture
def taximeter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(build_app(), shlex.split(line), catch_exceptions=False).stdout


def record(provider, folder, system, answers):
    provider.script(*(answer for each in answers.values() for answer in each))
    cases = [Case(name, name, [expect_max_calls(5)]) for name in answers]
    assert evaluate(Agent(system=system, tools=[calculator]), cases, record=folder, concurrency=1).verdict == "pass"


def multiply(expression):
    return [Reply(tools=[("calculator", {"expression": expression})]), "Done."]


def record_both(provider, before, now, between=lambda: None):
    record(
        provider,
        before,
        "Be brief.",
        {"skips": multiply("6*7"), "a|b": multiply("1*2"), "same": ["Hi"], "words": ["Hi"]},
    )
    between()
    answers = {"skips": ["42"], "a|b": multiply("2*1"), "same": ["Hi"], "words": ["Hello"], "added": ["Hi"]}
    record(provider, now, "Be terse.", answers)


def test_two_folders_give_the_set_up_the_behaviour_and_the_cost(provider, taximeter):
    record_both(provider, "old", "new")
    report = json.loads(taximeter("diff old new --json -"))
    assert {case["name"]: case["change"] for case in report["cases"]} == {
        "skips": "tools",
        "a|b": "arguments",
        "words": "reply",
        "added": "new",
        "same": "same",
    }
    [setup] = report["setup"]
    assert (setup["cases"], "Be terse." in setup["change"]) == (4, True)
    assert "$0.003282 -> $0.002735 (-17%)" in taximeter("diff old new")
    summary = taximeter("diff old new --markdown -")
    assert "| `skips` | calls other tools | `calculator` | `no tool` |" in summary
    assert "`a\\|b`" in summary


def test_a_folder_is_compared_with_itself_at_a_revision(provider, taximeter):
    def commit():
        for line in ("init -q", "add evals", "-c user.name=t -c user.email=t@example.test commit -qm first"):
            subprocess.run(["git", *line.split()], check=True)

    record_both(provider, "evals/cassettes", "evals/cassettes", commit)
    for line in ("HEAD evals/cassettes", "evals/cassettes HEAD", "evals/cassettes"):
        assert "1 calls other tools, 1 passes other arguments, 1 replies differently" in taximeter(f"diff {line}")
    with pytest.raises(UsageError, match="neither a folder nor a revision"):
        taximeter("diff origin/main evals/cassettes")
