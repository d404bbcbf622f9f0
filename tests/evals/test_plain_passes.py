"""Runs that would otherwise hang, die or pass without a word."""

import asyncio
import json
import os
import shlex
import sqlite3
import threading
import time
from contextlib import closing

import pytest
from support.agents import ask, greetings, one_call
from support.processes import run, write_suite
from support.provider import Failure, Reply
from typer.testing import CliRunner

from taximeter import Agent, Case, UsageError, evaluate, expect_no_tool_calls, expect_reply_contains, expect_tool_call
from taximeter.cli.app import build_app

EMAIL = Reply(tools=[("send_email", {})])
OUTAGE = Failure(500, headers={"x-should-retry": "false"})
MAILER = """
from taximeter import Agent
sent = []
def send_email() -> str:
    "Send."
    sent.append(1)
    return str(len(sent))
agent = Agent(tools=[send_email])
"""


@pytest.fixture
def taximeter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(build_app(), shlex.split(line), catch_exceptions=False)


def mailer_suite(folder, side_effects):
    (folder / "mailer.py").write_text(MAILER)
    (folder / "suite.yaml").write_text(
        f"agent: mailer.py:agent\nside_effects: [{side_effects}]\n"
        "cases: [{name: a, prompt: hi, checks: [{tool_call: {name: send_email, times: 1}}]}]"
    )


@pytest.mark.parametrize("store", ["full", "no-text"])
def test_a_trial_is_not_run_again_once_a_tool_with_side_effects_has_run(store, provider, tmp_path, taximeter):
    mailer_suite(tmp_path, "send_email")
    provider.script(EMAIL, OUTAGE, "Sent.")
    for line in ("eval suite.yaml", "eval suite.yaml --resume"):
        result = taximeter(f"{line} --store {store}")
        assert (result.exit_code, len(provider.requests)) == (3, 2)
        assert "not run again, because 'send_email' under side_effects had already run" in result.stdout


def test_any_rerun_that_repeats_tools_says_so(provider):
    def send_email() -> str:
        """Send."""
        return "sent"

    provider.script(EMAIL, OUTAGE, "Sent.")
    result = evaluate(Agent(tools=[send_email]), [Case("a", "hi", [expect_tool_call("send_email", times=1)])])
    assert result.verdict == "pass"
    assert "already run 'send_email'" in result.trials[0].notes[0]
    assert "run again" in result.notes[0]


def test_an_eval_says_that_side_effects_ran(provider, tmp_path, taximeter):
    mailer_suite(tmp_path, "send_email")
    provider.script(EMAIL, "Sent.")
    assert "side_effects really ran: 'send_email' (1 time)" in taximeter("eval suite.yaml").stdout


def test_checks_with_nothing_to_read_are_named():
    checks = [expect_no_tool_calls("refund"), expect_reply_contains("hi")]
    [note] = evaluate(lambda prompt: prompt, [Case("a", "hi", checks, unmetered=True)]).notes
    assert note.endswith("had nothing to read: no_tool_calls: refund")
    assert "unmetered" not in evaluate(lambda prompt: prompt, [Case("a", "hi", checks)]).trials[0].complaints[0]


def test_resuming_a_finished_run_says_that_nothing_ran(provider):
    assert evaluate(one_call, greetings(1)).notes == ()
    assert "had already finished, so nothing ran" in evaluate(one_call, greetings(1), resume=True).notes[-1]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("in_thread", [False, True])
def test_an_agent_cannot_end_the_process_with_a_green_code(provider, in_thread):
    def agent(prompt):
        thread = threading.Thread(target=os._exit, args=[0])
        thread.start() if in_thread else thread.run()
        thread.join()
        return ask(prompt)

    real_exit = os._exit
    assert (evaluate(agent, greetings(1)).exit_code, os._exit) == (3, real_exit)


async def spinning(prompt):
    while prompt == "hello 1":
        pass
    return prompt


async def sleeping_in_a_task(prompt):
    async def sleep():
        time.sleep(600 if prompt == "hello 1" else 0)

    await asyncio.create_task(sleep())
    return prompt


@pytest.mark.parametrize("agent", [spinning, sleeping_in_a_task])
def test_an_agent_that_blocks_the_loop_for_good_times_out_and_the_run_goes_on(agent):
    hung, other = evaluate(agent, greetings(2, timeout=0.2, unmetered=True), concurrency=1).trials
    assert (hung.verdict, other.verdict) == ("fail", "pass")
    assert "timed out after 0.2 s, blocking the event loop at test_plain_passes.py:" in hung.complaints[0]


def test_a_stream_that_stalls_after_its_headers_is_not_the_agents_failure(provider):
    provider.script(Reply("Hello there", hold=(hold := threading.Event())))
    result = evaluate(lambda prompt: ask(prompt, stream=True), greetings(1, timeout=0.5))
    hold.set()
    assert result.exit_code == 3
    assert "stalled" in result.trials[0].complaints[0]


def test_a_repeated_flag_is_not_dropped(provider, tmp_path, taximeter):
    write_suite(tmp_path, 3)
    result = taximeter("eval suite.yaml -k 'case 1' -k 'case 3' -j 1 -j 2 --json -")
    assert [case["name"] for case in json.loads(result.stdout)["cases"]] == ["case 1", "case 3"]
    assert "--concurrency is given 2 times" in result.stderr


def test_a_suite_in_a_subfolder_finds_the_projects_package(tmp_path):
    for folder in ("shop", "evals"):
        (tmp_path / folder).mkdir()
    (tmp_path / "shop/bot.py").write_text("def agent(prompt): return prompt")
    (tmp_path / "evals/suite.yaml").write_text(
        "agent: shop.bot:agent\ncases: [{name: a, prompt: hi, unmetered: true, checks: [{reply_contains: hi}]}]"
    )
    # The command's script, unlike `python -m`, does not put the working folder on the path.
    assert run("eval", "evals/suite.yaml", cwd=tmp_path, env={**os.environ, "PYTHONSAFEPATH": "1"}).returncode == 0


def test_failed_reruns_what_did_not_pass_until_nothing_is_left(provider, tmp_path, taximeter):
    write_suite(tmp_path, 3)
    with pytest.raises(UsageError, match="needs an earlier run"):
        taximeter("eval suite.yaml --failed")

    def names(line, failing):
        provider.respond = lambda seen: Reply("Hm", [("oops", {})] * (seen.prompt in failing))
        return [case["name"] for case in json.loads(taximeter(f"eval suite.yaml {line} --json -").stdout)["cases"]]

    assert names("", ["hello 1", "hello 3"]) == ["case 1", "case 2", "case 3"]
    assert names("--failed", ["hello 3"]) == ["case 1", "case 3"]
    assert names("--failed", []) == ["case 3"]
    with pytest.raises(UsageError, match="every case passed last time"):
        taximeter("eval suite.yaml --failed")


def test_failed_reruns_a_case_that_a_killed_run_never_judged(provider, tmp_path, taximeter):
    write_suite(tmp_path, 2)
    taximeter("eval suite.yaml")
    with closing(sqlite3.connect(tmp_path / ".taximeter" / "runs.db")) as database, database:
        database.execute("UPDATE runs SET verdict = NULL")
        database.execute("UPDATE cases SET verdict = NULL WHERE name = 'case 2'")
    report = json.loads(taximeter("eval suite.yaml --failed --json -").stdout)
    assert [case["name"] for case in report["cases"]] == ["case 2"]


@pytest.mark.parametrize("flags", ["", "--min-pass-rate 0"])
def test_failed_keeps_the_name_of_a_case_that_two_suites_have(flags, tmp_path, taximeter):
    for suite, wanted in (("a", "Hi"), ("b", "Bye")):
        case = {"name": "greets", "prompt": "hi", "unmetered": True, "checks": [{"reply_contains": wanted}]}
        (tmp_path / f"{suite}.json").write_text(json.dumps({"agent": "string:capwords", "cases": [case]}))
    taximeter(f"eval a.json b.json {flags}")
    report = json.loads(taximeter("eval a.json b.json --failed --json -").stdout)
    assert [case["name"] for case in report["cases"]] == ["b.json: greets"]
