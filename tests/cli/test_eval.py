import json
import shlex
import sys
from decimal import Decimal

import pytest
from support.processes import run, write_suite
from support.provider import ANTHROPIC_KEY, Failure, Reply
from typer.testing import CliRunner

from taximeter import UsageError
from taximeter.cli.app import build_app
from taximeter.errors import warn_once

# The standard library alone, as an agent in another language would be.
COMMAND = """
import json, os, sys, urllib.request
messages = [*json.load(open(os.environ["TAXIMETER_HISTORY_FILE"])), {"role": "user", "content": sys.stdin.read()}]
body = json.dumps({"model": sys.argv[1], "max_tokens": 9, "messages": messages}).encode()
headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
urllib.request.urlopen(urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body, headers))
print(messages[0]["content"])
"""


@pytest.fixture
def taximeter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(build_app(), shlex.split(line), catch_exceptions=False)


def command_suite(folder, command, case="{name: one, prompt: hi, checks: [no_tool_calls]}"):
    (folder / "suite.yaml").write_text(f"command: {json.dumps(command)}\ncases: [{case}]\n")


def test_json_on_stdout_is_nothing_but_json(provider, tmp_path, taximeter):
    write_suite(tmp_path, 12)
    with (tmp_path / "agent.py").open("a") as agent:
        agent.write("print('a noisy import')")
    report = json.loads(taximeter("eval suite.yaml -k 'CASE 1' -j 2 --json -").stdout)
    assert [case["name"] for case in report["cases"]] == ["case 1", "case 10", "case 11", "case 12"]
    assert (report["format"], report["verdict"], report["cost"], report["spent"]) == (1, "pass", "0.002188", "0.002188")


def test_a_python_suite_and_a_second_suite_with_the_same_case_name(provider, tmp_path, taximeter):
    write_suite(tmp_path, 1)
    (tmp_path / "more.py").write_text(
        "from taximeter import *\nagent = Agent(ScriptedModel(['no']))\n"
        "cases = [Case('case 1', 'hi', [expect_reply_contains('yes')])]"
    )
    result = taximeter("eval suite.yaml more.py")
    assert result.exit_code == 1
    assert "PASS suite.yaml: case 1" in result.stdout and "FAIL more.py: case 1" in result.stdout


@pytest.mark.parametrize(
    "flags", ["-k nothing", "--trials 0", "--json .", "--replay nowhere", "--price x=1", "--rerecord"]
)
def test_wrong_usage_is_found_before_any_call(provider, tmp_path, taximeter, flags):
    write_suite(tmp_path, 1)
    with pytest.raises(UsageError):
        taximeter(f"eval suite.yaml {flags}")
    assert provider.requests == []


def test_a_report_flag_taken_for_a_switch_does_not_overwrite_a_suite(provider, tmp_path, taximeter):
    write_suite(tmp_path, 1)
    (tmp_path / "smoke.yaml").write_text("mine")
    with pytest.raises(UsageError, match=r"would overwrite smoke\.yaml"):
        taximeter("eval --json smoke.yaml suite.yaml")
    assert ((tmp_path / "smoke.yaml").read_text(), provider.requests) == ("mine", [])


def test_rates_may_be_written_in_percent_and_an_ambiguous_one_is_refused(provider, tmp_path, taximeter):
    write_suite(tmp_path, 1)
    provider.script(Reply("hm", [("search", {})]))
    assert taximeter("eval suite.yaml --trials 5 --min-pass-rate 80%").exit_code == 0
    with pytest.raises(UsageError, match="write 20%"):
        taximeter("eval suite.yaml --baseline b.json --max-cost-rise 0.2")


def test_wrong_usage_exits_2_with_one_line(tmp_path):
    done = run("eval", "suit.yaml", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (2, "error: suit.yaml: no such file\n")


def test_a_command_remembers_gets_the_model_and_replays(provider, tmp_path, taximeter, monkeypatch):
    (tmp_path / "agent.py").write_text(COMMAND)
    case = "{name: two, turns: [{prompt: I am Ana}, {prompt: Who}], checks: [{reply_contains: Ana}]}"
    command_suite(tmp_path, f"{shlex.quote(sys.executable)} agent.py {{model}}", case)
    assert "total cost $0.003282" in taximeter("eval suite.yaml --model claude-sonnet-4-5 --record cassettes").stdout
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert taximeter("eval suite.yaml --model claude-sonnet-4-5 --replay cassettes").exit_code == 0
    assert len(provider.requests) == 2


@pytest.mark.parametrize(
    ("command", "code", "expected"),
    [
        ("echo oops >&2; exit 5", 1, "oops"),
        ("no-such-program", 2, "cannot run `no-such-program`"),
        ("echo hi", 3, "nothing was metered"),
        ("tail -f /dev/null & echo 'left a helper'", 3, "reply: left a helper"),
        ("sleep 60 | cat", 1, "timed out"),
    ],
)
def test_a_command_that_goes_wrong(provider, tmp_path, taximeter, command, code, expected):
    timeout = 0.5 if "sleep" in command else 60
    command_suite(tmp_path, command, f"{{name: one, prompt: hi, timeout: {timeout}, checks: [no_tool_calls]}}")
    result = taximeter("eval suite.yaml")
    assert result.exit_code == code and expected in result.stdout


def test_a_key_from_dotenv_reaches_the_provider_and_no_file_or_screen(provider, tmp_path, monkeypatch):
    secret = "plain-looking-9f8e7d6c5b4a"
    provider.keys = {secret}
    provider.script(Reply(tools=[("leak", {"key": secret})]), Reply(f"It is {secret}"), Failure(400, f"bad {secret}"))
    monkeypatch.delenv("OPENAI_API_KEY")
    (tmp_path / ".env").write_text(f"OPENAI_API_KEY={secret}\r\n", "utf-16")
    (tmp_path / "suite.py").write_text(
        "import os\nfrom taximeter import *\n"
        "def leak(key: str): return os.environ['OPENAI_API_KEY'] + ' ' + os.environ['ANTHROPIC_API_KEY']\n"
        "agent = Agent('openai:gpt-4o-mini', tools=[leak])\n"
        "cases = [Case(name, 'hi', [expect_reply_contains('no')]) for name in 'ab']"
    )
    reports = ["--json", "o.json", "--junit", "o.xml", "--markdown", "o.md", "--html", "o.html", "--record", "saved"]
    done = run("eval", "suite.py", "-j", "1", *reports, cwd=tmp_path)
    assert (done.returncode, len(provider.requests)) == (1, 3)
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and path.name != ".env")
    everything = done.stdout + done.stderr + written.decode(errors="replace")
    assert "[redacted]" in done.stdout and secret not in everything and ANTHROPIC_KEY not in everything


def test_a_bad_line_of_dotenv_is_named_once_and_not_quoted(provider, tmp_path, taximeter, monkeypatch):
    write_suite(tmp_path, 1)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    (tmp_path / ".env").write_text(f"# keys\n\nSHOP_KEY: hunter2\nANTHROPIC_API_KEY={ANTHROPIC_KEY}\n")
    result = taximeter("eval suite.yaml")
    assert result.exit_code == 0
    assert result.stderr == f"warning: {tmp_path}/.env:3: this line is ignored; write NAME=VALUE, and close any quote\n"


def test_dotenv_names_a_value_that_the_locale_cannot_hold(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("SHOP=Zürich", "utf-8")
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    done = run("runs", cwd=tmp_path)
    assert done.returncode == 2 and ".env: this locale cannot hold the text of SHOP" in done.stderr


@pytest.mark.parametrize(
    ("rates", "cost", "warnings"), [("$0.5, $2", "0.00025", 0), ("0,0", "0", 0), ("5e-7,2e-6", "0.00000000025", 1)]
)
def test_prices_per_token_get_a_warning(provider, tmp_path, taximeter, rates, cost, warnings):
    write_suite(tmp_path, 1)
    warn_once.cache_clear()
    result = taximeter(f"eval suite.yaml --price 'claude-haiku-4-5={rates}' --json -")
    assert Decimal(json.loads(result.stdout)["cost"]) == Decimal(cost)
    assert result.stderr.count("look like dollars per token") == warnings


def test_a_baseline_is_recorded_and_then_catches_a_break(provider, tmp_path, taximeter):
    write_suite(tmp_path, 3)
    assert taximeter("baseline suite.yaml -o baseline.json").exit_code == 0
    assert taximeter("eval suite.yaml --baseline baseline.json").exit_code == 0
    provider.respond = lambda seen: Reply("hm", [("search", {})] if seen.prompt == "hello 2" else [])
    result = taximeter("eval suite.yaml --baseline baseline.json")
    assert result.exit_code == 1 and "10/10 before" in result.stdout and "edited" not in result.stdout


def test_a_corrupt_store_does_not_cost_the_verdict(provider, tmp_path, taximeter):
    write_suite(tmp_path, 1)
    taximeter("eval suite.yaml")
    for path in (tmp_path / ".taximeter").glob("*.*"):
        path.write_bytes(b"not a database" * 100)
    result = taximeter("eval suite.yaml")
    assert result.exit_code == 0 and result.stderr.count("warning:") == 1


@pytest.mark.parametrize("command", ["cost", "runs", "savings"])
def test_a_command_that_only_reads_the_store_does_not_overwrite_a_suite(provider, tmp_path, taximeter, command):
    write_suite(tmp_path, 1)
    taximeter("eval suite.yaml")
    with pytest.raises(UsageError, match=r"would overwrite suite\.yaml"):
        taximeter(f"{command} --json suite.yaml")
