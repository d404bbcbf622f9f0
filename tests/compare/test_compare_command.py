import errno
import json
import shlex
import sys
from decimal import Decimal

import pytest
from support.provider import Failure
from typer.testing import CliRunner

from taximeter import UsageError
from taximeter.cli.app import build_app

BOT = """
from support.agents import ask
def make(model="claude-haiku-4-5", tone="plain", rounds: int = 1):
    return lambda prompt: [ask(f"{tone} {prompt}", model=model) for _ in range(rounds)][-1]
"""
MODELS = "--model claude-sonnet-4-5 --model claude-haiku-4-5"


@pytest.fixture
def taximeter(tmp_path, monkeypatch, provider):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "variant_bot.py").write_text(BOT)
    cases = "".join(f"  - {{name: case {n}, prompt: '{n}'}}\n" for n in range(12))
    (tmp_path / "suite.yaml").write_text(
        f"agent: variant_bot.py:make\nchecks: [{{reply_contains: good}}]\ncases:\n{cases}"
    )
    provider.respond = lambda seen: "good"
    return lambda line: CliRunner().invoke(build_app(), shlex.split(line), catch_exceptions=False)


def haiku_fails(provider, count):
    provider.respond = lambda seen: (
        "bad" if "haiku" in seen.body["model"] and int(seen.prompt.split()[1]) < count else "good"
    )


def test_variants_take_turns_and_are_runs_of_their_own(taximeter, provider, tmp_path):
    haiku_fails(provider, 8)
    result = taximeter(f"compare suite.yaml {MODELS} -j 1 --json out.json --markdown out.md --html out.html")
    sonnet, haiku = (report := json.loads((tmp_path / "out.json").read_text()))["variants"]
    assert (result.exit_code, Decimal(report["cost"])) == (0, provider.bill)
    assert (sonnet["pass_rate"], sonnet["cost_per_trial"], sonnet["difference"]) == (1, "0.001641", None)
    assert (haiku["cost_per_trial"], haiku["cost_per_pass"]) == ("0.000547", "0.001641")
    assert haiku["difference"]["low"] < haiku["difference"]["mean"] == pytest.approx(-2 / 3)
    assert "claude-haiku-4-5 costs 67% less; passes 66.7 points fewer (" in result.stdout
    assert "| `case 0` | `claude-haiku-4-5` | 1/1 -> 0/1 |" in (tmp_path / "out.md").read_text()
    assert len({seen.body["model"] for seen in provider.requests[:3]}) == 2

    assert "claude-haiku-4-5" in taximeter("runs").stdout
    for stored in (f"{sonnet['run']} {haiku['run']}", "last"):
        assert json.loads(taximeter(f"compare {stored} --json -").stdout)["variants"] == report["variants"]


def test_cassettes_and_prices_take_the_flags_of_eval(taximeter, provider, tmp_path):
    line = "compare suite.yaml --set tone=a,b -k 'case 0'"
    assert [taximeter(f"{line} --record cassettes {flag}").exit_code for flag in ("", "--rerecord")] == [0, 0]
    (tmp_path / "suite.yaml").write_text((tmp_path / "suite.yaml").read_text().replace("'0'", "'7'"))
    result = taximeter(f"{line} --replay cassettes --replay-ignore [07] --price-as claude-sonnet-4-5 --json -")
    assert (result.exit_code, provider.billed_calls) == (0, 4)
    assert [variant["cost_per_trial"] for variant in json.loads(result.stdout)["variants"]] == ["0.001641"] * 2


@pytest.mark.parametrize(("failing", "margin", "code"), [(8, "5%", 1), (0, "5", 3), (0, "30%", 0)])
def test_a_margin_is_an_exit_code_and_undecided_is_not_green(taximeter, provider, failing, margin, code):
    haiku_fails(provider, failing)
    result = taximeter(f"compare suite.yaml {MODELS} --margin {margin}")
    assert result.exit_code == code
    assert ("would decide it" in result.stdout) == (code == 3)


def test_set_reaches_a_factory_as_its_type(taximeter):
    report = json.loads(taximeter("compare suite.yaml --set rounds=1,3 --set tone=curt -k 'case 2' --json -").stdout)
    assert [(v["name"], v["cost_per_trial"]) for v in report["variants"]] == [
        ("rounds=1", "0.000547"),
        ("rounds=3", "0.001641"),
    ]


def test_set_reaches_a_command_as_text(taximeter, tmp_path):
    command = json.dumps(f"{sys.executable} -S -c 'import sys; print(sys.argv[1])' {{word}}")
    case = "{name: a, prompt: hi, unmetered: true, checks: [{reply_contains: $HOME; x}]}"
    (tmp_path / "suite.yaml").write_text(f"command: {command}\ncases: [{case}]")
    report = json.loads(taximeter("compare suite.yaml --set 'word=$HOME; x,other' --json -").stdout)
    assert [(v["pass_rate"], v["cost_per_trial"]) for v in report["variants"]] == [(1, None), (0, None)]


def test_one_cap_stops_all_variants_and_resume_finishes_them(taximeter, provider):
    assert taximeter(f"compare suite.yaml {MODELS} --budget 0.01").exit_code == 3
    assert provider.bill < Decimal("0.01") + Decimal("0.001641")
    result = taximeter(f"compare suite.yaml {MODELS} --resume --json -")
    assert (result.exit_code, provider.billed_calls, Decimal(json.loads(result.stdout)["cost"])) == (
        0,
        24,
        provider.bill,
    )


def test_errors_are_not_failures_and_are_not_green(taximeter, provider):
    down = Failure(500, headers={"retry-after-ms": 1})
    provider.respond = lambda seen: down if seen.prompt == "b 0" else "good"
    result = taximeter("compare suite.yaml --set tone=a,b --margin 50% --json -")
    variant = json.loads(result.stdout)["variants"][1]
    assert (result.exit_code, variant["pass_rate"], variant["errors"], variant["difference"]["cases"]) == (3, 1, 1, 11)


def test_an_unknown_cost_never_wins(taximeter):
    result = taximeter("compare suite.yaml --model claude-haiku-4-5 --model made-up-9 -k 'case 2' --json -")
    variant = json.loads(result.stdout)["variants"][1]
    assert (variant["cost_per_trial"], variant["frontier"]) == (None, False)
    assert "not fully known" in variant["summary"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("suite.yaml --model a", "two variants or more"),
        ("suite.yaml --model a --model a", "given twice"),
        ("suite.yaml --set tones=a,b", "did you mean 'tone'"),
        ("suite.yaml --set rounds=1,many", "takes int values"),
        (f"suite.yaml {MODELS} --margin 0.5", "two ways"),
    ],
)
def test_wrong_usage_is_refused_before_any_call(taximeter, provider, line, message):
    with pytest.raises(UsageError, match=message):
        taximeter(f"compare {line}")
    assert provider.requests == []


def test_baseline_update_records_only_new_and_edited_cases(taximeter, provider, tmp_path):
    taximeter("baseline suite.yaml -o baseline.json --trials 2")
    before, suite = json.loads((tmp_path / "baseline.json").read_text())["cases"], tmp_path / "suite.yaml"
    suite.write_text(suite.read_text().replace("prompt: '1'", "prompt: '100'").replace("case 2,", "new,"))
    assert (
        "2 recorded, 10 kept, 1 dropped" in taximeter("baseline suite.yaml -o baseline.json --trials 3 --update").stdout
    )
    after = json.loads((tmp_path / "baseline.json").read_text())["cases"]
    assert [name for name in after if after[name] != before.get(name)] == ["case 1", "new"]
    assert (after["new"]["trials"], provider.billed_calls) == (3, 24 + 6)
    assert "0 recorded, 12 kept" in taximeter("baseline suite.yaml -o baseline.json --update").stdout


def test_a_key_in_a_setting_stays_out_of_the_variants_names(taximeter, tmp_path):
    keys = ",".join(f"sk-ant-api03-{letter * 24}" for letter in "AB")
    shown = taximeter(f"compare suite.yaml -k 'case 0' --set tone={keys} --json out.json --markdown out.md").stdout
    assert "tone=[redacted] #2 costs the same" in shown and "sk-ant-api03" not in shown
    assert not any(b"sk-ant-api03" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


WORKER_BOT = """
import queue, threading, time
from support.agents import ask
jobs = queue.Queue()

def work():
    for prompt, done in iter(jobs.get, None):
        ask(prompt)
        done.set()

threading.Thread(target=work, daemon=True).start()

def make(helper: bool):
    def agent(prompt):
        if helper:
            time.sleep(0.2)
            jobs.put((prompt, done := threading.Event()))
            done.wait()
        return ask(prompt)
    return agent
"""


@pytest.mark.parametrize(("check", "code"), [("reply_lacks: bad", 0), ("max_calls: 1", 3)])
def test_calls_that_belong_to_no_trial_are_billed_and_leave_each_cost_open(taximeter, provider, tmp_path, check, code):
    (tmp_path / "worker_bot.py").write_text(WORKER_BOT)
    cases = "[{name: a, prompt: a}, {name: b, prompt: b, checks: [reply_contains: never]}]"
    (tmp_path / "suite.yaml").write_text(f"agent: worker_bot.py:make\nchecks: [{check}]\ncases: {cases}")
    result = taximeter("compare suite.yaml --set helper=true,false --json -")
    report = json.loads(result.stdout)
    assert (result.exit_code, provider.billed_calls, Decimal(report["cost"])) == (code, 6, provider.bill)
    assert [variant["cost_complete"] for variant in report["variants"]] == [False, False]
    assert json.loads(taximeter("compare last --json -").stdout)["variants"] == report["variants"]


def test_a_red_eval_with_calls_that_no_check_saw_gives_no_verdict(taximeter, tmp_path):
    (tmp_path / "worker_bot.py").write_text(WORKER_BOT + "helped, alone = make(True), make(False)")
    cases = "[{name: a, prompt: a, checks: [max_calls: 1]}, {name: b, prompt: b, checks: [reply_contains: never]}]"
    runs = []
    for agent in ("alone", "alone", "helped"):
        (tmp_path / "suite.yaml").write_text(f"agent: worker_bot.py:{agent}\ncases: {cases}")
        runs.append(json.loads(taximeter("eval suite.yaml --json -").stdout)["id"])
    assert taximeter(f"compare {runs[0]} {runs[1]}").exit_code == 0
    result = taximeter(f"compare {runs[0]} {runs[2]}")
    assert result.exit_code == 3 and "its pass rate may be too high" in result.stdout


def test_a_doubt_is_not_hidden_by_a_case_that_fails(taximeter, provider, monkeypatch):
    def full_disk(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    haiku_fails(provider, 1)
    monkeypatch.setattr("taximeter.metering.cassettes.files.CassetteFiles.write", full_disk)
    result = taximeter("compare suite.yaml --set tone=a,b -k 'case 0' --record cassettes")
    assert result.exit_code == 3 and "cannot write the cassette" in result.stdout
