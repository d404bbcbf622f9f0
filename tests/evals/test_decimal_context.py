"""An agent that handles money may lower the precision of `decimal`, and shares that setting with taximeter."""

import json
import shlex
from decimal import ROUND_DOWN, Decimal, localcontext

import pytest
from support.agents import CALL_A, ask, greetings, one_call
from typer.testing import CliRunner

from taximeter import Case, evaluate, expect_max_cost, expect_reply_number
from taximeter.cli.app import build_app

COARSE_BOT = """
import decimal
from support.agents import ask
decimal.getcontext().prec = 2
def make(tone="plain"):
    return lambda prompt: ask(prompt) + str(decimal.Decimal(1) / 3) + "!"
"""


@pytest.mark.parametrize(
    "line",
    [
        "eval suite.yaml -v --markdown out.md",
        "baseline suite.yaml -o baseline.json --trials 2",
        "compare suite.yaml --set tone=a,b",
    ],
)
def test_the_bill_is_exact_and_the_agent_keeps_its_precision(provider, tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "coarse_bot.py").write_text(COARSE_BOT)
    cases = "[{name: a, prompt: a}, {name: b, prompt: b}]"
    (tmp_path / "suite.yaml").write_text(f"agent: coarse_bot.py:make\nchecks: [reply_matches: 0.33!]\ncases: {cases}")
    with localcontext():
        result = CliRunner().invoke(build_app(), shlex.split(line), catch_exceptions=False)
    runs = json.loads(CliRunner().invoke(build_app(), ["runs", "--json", "-"]).stdout)["runs"]
    assert result.exit_code == 0 and f"${provider.bill}" in result.stdout
    assert sum(Decimal(run["cost"]) for run in runs) == provider.bill
    assert not any(run["failures"] for run in runs)


def test_a_budget_still_runs_out(provider):
    with localcontext(prec=1, rounding=ROUND_DOWN):
        run = evaluate(one_call, greetings(12), budget="0.003", concurrency=1, store="off")
    assert (run.stop.cause, provider.billed_calls, run.cost.dollars) == ("budget", 6, 6 * CALL_A)


@pytest.mark.parametrize("check", [expect_max_cost("0.00105"), expect_reply_number(100, tolerance=10)])
def test_no_check_passes_by_rounding(provider, check):
    provider.respond = lambda seen: "114"
    with localcontext(prec=1):
        run = evaluate(lambda prompt: ask(ask(prompt)), [Case("a", "hi", [check])], store="off")
    assert run.verdict == "fail"
