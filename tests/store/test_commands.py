import json
import re
import sys
import time
from decimal import Decimal
from pathlib import Path

import pytest
import typer
from store.samples import call, query, run_of, start, store, strict_sink, tool_use, trial
from typer.testing import CliRunner

from taximeter.cli import cost, prune, runs, show
from taximeter.errors import UsageError
from taximeter.records import Attachment, CheckResult, Complaint, Message, Run, Trace
from taximeter.store import pruning
from taximeter.store.database import store_directory
from taximeter.store.reader import Store

DAY = 24 * 60 * 60

app = typer.Typer()
for module in (cost, prune, runs, show):
    app.command(module.__name__.rpartition(".")[2])(module.command)


def taximeter(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def two_runs():
    now, then = time.time(), time.time() - 10 * DAY
    store(run_of(trial("old", calls=[call(started_at=then, replayed=True)]), id="aaaa0001", started_at=then))
    calls = [
        *tool_use(started_at=now),
        call(agent="judge", role="judge", model="made-up-9", cost=None, started_at=now),
        call(agent="nobody", rejected=True, cost=None, started_at=now),
    ]
    checks = (CheckResult("reply_contains: Paris", None, "fail", "no Paris"),)
    failed = trial("capital of France", verdict="fail", calls=[], complaints=(Complaint("no Paris"),), checks=checks)
    others = Trace([call(cost=Decimal("0.00000005"), started_at=now)])
    store(run_of(trial(calls=calls), failed, id="bbbb0002", verdict="fail", other_calls=others))


@pytest.mark.parametrize("arguments", [["runs"], ["show"], ["cost"], ["prune", "--keep", "1"]])
def test_no_command_creates_a_store(arguments):
    with pytest.raises(UsageError, match="no runs are stored"):
        taximeter(*arguments)
    assert not store_directory().exists()


def test_runs_lists_the_newest_first(two_runs):
    _, newest, oldest = taximeter("runs").splitlines()
    assert re.match(r"bbbb0002 .* eval +FAIL +1/2 +at least \$0.001094 .* suite.yaml", newest)
    assert re.match(r"aaaa0001 .* eval +PASS +1/1 +\$0.000547 +\$0.000000 +suite.yaml", oldest)
    assert "older runs" in taximeter("runs", "-n", "1")
    listed = json.loads(taximeter("runs", "-n", "1", "--json", "-"))
    [row] = listed["runs"]
    assert (listed["format"], row["cost"], row["cost_complete"], row["calls"]) == (1, "0.00109405", False, 4)


def test_runs_tells_running_from_killed():
    sink = strict_sink()
    start(sink, Run())
    assert " running " in taximeter("runs")
    del sink
    assert " killed " in taximeter("runs")


def test_stored_text_cannot_drive_the_terminal():
    odd = "a\x1b[2J\nb\udc80"
    store(run_of(trial(odd), suite=odd))
    for output in (taximeter("runs"), taximeter("cost", "--by", "case")):
        assert r"a\x1b[2J b\udc80" in output


def test_show_takes_a_run_a_case_or_both(two_runs):
    assert "1/2 passed" in taximeter("show")
    assert "1/1 passed" in taximeter("show", "aa")
    for arguments in (["France"], ["last", "capital"], ["bbbb", "capital of France"]):
        output = taximeter("show", *arguments)
        assert "no Paris" in output
        assert "sums" not in output
    with pytest.raises(UsageError, match=r"neither a stored run nor a case.*did you mean 'sums'"):
        taximeter("show", "smus")


def test_the_name_of_a_case_wins_over_the_start_of_an_id():
    store(run_of(trial("other"), id="add00001"))
    store(run_of(trial("add"), trial("subtract")))
    assert "PASS add" in taximeter("show", "add")


def test_show_writes_every_report(two_runs, tmp_path):
    forms = ("json", "junit", "markdown", "html")
    taximeter("show", *(part for form in forms for part in (f"--{form}", str(tmp_path / form))))
    assert all("capital of France" in (tmp_path / form).read_text() for form in forms)
    assert json.loads(taximeter("show", "--json", "-"))["cost"] == "0.00109405"


@pytest.mark.parametrize("by", ["agent", "model", "case", "day"])
def test_the_lines_of_cost_add_up(two_runs, by):
    lines = [line for line in taximeter("cost", "--by", by).splitlines() if "$" in line]
    *rows, total = ([Decimal(amount) for amount in re.findall(r"\$(\S+)", line)] for line in lines)
    assert total == [sum(column) for column in zip(*rows, strict=True)]
    assert total == [Decimal("0.00164105"), Decimal("0.00109405"), Decimal("0.000547")]
    assert "at least" in lines[-1]


def test_cost_narrows_to_a_run_or_to_recent_days(two_runs):
    def rows(*arguments):
        report = json.loads(taximeter("cost", *arguments, "--json", "-"))
        return [(row["name"], row["cost"], row["cost_complete"]) for row in report["rows"]]

    assert rows("last", "--by", "agent") == [("main", "0.00109405", True), ("judge", "0", False)]
    assert rows("--days", "2", "--by", "case") == [("sums", "0.001094", False), (None, "0.00000005", True)]
    assert rows("aaaa", "--days", "2") == []


@pytest.mark.parametrize(
    ("options", "left"),
    [("--keep 1", 1), ("--keep 0", 0), ("--older-than 5", 1), ("--older-than 11", 2), ("--keep 2 --older-than 5", 2)],
)
def test_prune_keeps_what_any_option_keeps(two_runs, options, left):
    assert f"kept {left}," in taximeter("prune", *options.split())
    assert Store.open().ids() == ["bbbb0002", "aaaa0001"][:left]


def test_prune_needs_to_be_told_what_to_keep(two_runs):
    with pytest.raises(UsageError, match="say what to keep"):
        taximeter("prune")


def test_prune_frees_the_disk_and_spares_what_is_shared():
    picture = Message("user", "PRIVATE", attachments=(Attachment("image/png", "A" * 3_000_000),))
    store(run_of(trial(verdict="error", calls=[*tool_use(), call(messages=(picture,))])))
    kept, gone = store(run_of(trial())), Store.open().load(Store.open().ids()[-1])

    assert re.search(r"freed 3\.\d MB", taximeter("prune", "--keep", "1"))

    assert Store.open().load() == kept
    assert not any(b"PRIVATE" in path.read_bytes() for path in store_directory().glob("runs.db*"))
    with pytest.raises(UsageError, match="was pruned"):
        list(gone.calls())


def test_a_prune_that_was_cut_short_is_finished_by_the_next(two_runs, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(pruning, "_delete_rows", lambda *_: sys.exit())
        pruning.prune(Store.open())
    assert json.loads(taximeter("cost", "--json", "-"))["calls"] == 0
    taximeter("prune", "--keep", "5")
    tables = [name for (name,) in query("SELECT name FROM sqlite_master WHERE type = 'table'")]
    assert [name for name in tables if query(f"SELECT * FROM {name}")] == []


def test_the_queries_in_the_manual_run(two_runs):
    manual = (Path(__file__).parents[2] / "docs" / "reference" / "store.md").read_text()
    answers = [query(sql) for sql in re.findall(r"```sql\n(.*?)```", manual, re.DOTALL)]
    assert len(answers) >= 4
    assert all(answers)
    assert [("user", "What is 6 * 7?"), ("assistant", ""), ("tool", "42")] in answers


def test_the_manual_names_every_column(two_runs):
    manual = (Path(__file__).parents[2] / "docs" / "reference" / "store.md").read_text()
    columns = query("SELECT t.name, c.name FROM sqlite_master t, pragma_table_xinfo(t.name) c WHERE t.type = 'table'")
    assert [name for pair in columns for name in pair if f"`{name}`" not in manual] == []
