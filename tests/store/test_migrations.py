"""A store of the first release, with rows added as that release wrote them."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from store.samples import query

from taximeter.errors import UsageError
from taximeter.records import AuditFinding
from taximeter.store.database import Database, store_directory
from taximeter.store.pruning import prune
from taximeter.store.reader import Store

RELEASED = Path(__file__).parents[1] / "release" / "format-1" / "store"


@pytest.fixture(autouse=True)
def old_store():
    shutil.copytree(RELEASED, store_directory())


def add(table, **row):
    with closing(sqlite3.connect(store_directory() / "runs.db", isolation_level=None)) as connection:
        connection.execute(
            f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()]
        )


def add_run(run_id, kind="eval", notes=(), keeps_text=1):
    times = {"started_at": 1, "last_started_at": 1, "seconds": 1}
    add(
        "runs", id=run_id, kind=kind, suite="s", verdict="fail", notes=json.dumps(notes), keeps_text=keeps_text, **times
    )


def add_failure(run_id, name, complaint, explanation="", case_verdict="fail"):
    add("cases", run_id=run_id, name=name, position=0, verdict=case_verdict, explanation=explanation)
    nothing = {"started_at": 1, "seconds": 1, "cost": "0", "spent": "0", "calls": 0, "unknown_calls": 0}
    said = {
        "call_keys": "[]",
        "turns": "[]",
        "complaints": json.dumps([{"text": complaint, "call_id": None, "turn": 1}]),
    }
    add("trials", run_id=run_id, case_name=name, trial=1, verdict="fail", **nothing, **said)


def test_judges_get_their_role_but_a_subagent_of_that_name_does_not():
    add_run("r")
    add_run("chat", "chat")
    add("calls", run_id="r", id="x-main", agent="main")
    add("calls", run_id="r", id="x-subagent", agent="judge", parent_id="x-main", parent_tool_call_id="t")
    add("calls", run_id="r", id="x-judge", agent="judge")
    add("calls", run_id="r", id="x-helper", agent="lookup", parent_id="x-judge", parent_tool_call_id="t")
    add("calls", run_id="chat", id="x-chat", agent="judge")
    Store.open()
    assert query("SELECT id FROM calls WHERE role = 'judge' ORDER BY key") == [("x-judge",), ("x-helper",)]


def test_crashes_are_flagged_and_calls_without_text_get_their_gaps():
    add_run("r", keeps_text=0)
    add_failure("r", "a", "turn 2: the agent raised KeyError")
    add_failure("r", "b", "expected the agent raised by wolves")
    add("calls", run_id="r", id="x", rates="{}", settings="{}")
    run = Store.open().load("r")
    assert {trial.case: trial.complaints[0].crash for trial in run.trials} == {"a": True, "b": False}
    assert query("SELECT id, gaps FROM calls WHERE gaps != '[]'") == [("x", '["request","reply"]')]


def test_an_audits_notes_become_findings():
    notes = ["noticed: hide the tool 'a'", "unnoticed: hide the tool 'b'\ntry:\n- tool_call: b", "not auditable: 'c'"]
    add_run("r", "audit", notes)
    add_failure("r", "[hide the tool 'a'] one", "the agent gave no reply", "sabotage noticed")
    add_failure("r", "[hide the tool 'b'] one", "", "sabotage not applied")
    run = Store.open().load("r")
    assert run.findings == (
        AuditFinding(
            sabotage="hide the tool 'b'",
            outcome="unnoticed",
            advice=("try:", "- tool_call: b"),
            cases=(("[hide the tool 'b'] one", "not_applied"),),
        ),
        AuditFinding(
            sabotage="hide the tool 'a'",
            outcome="noticed",
            crashed=True,
            cases=(("[hide the tool 'a'] one", "noticed"),),
        ),
    )
    assert (list(run.notes), run.other_notes) == (notes, notes[2:])


def test_old_runs_name_their_models():
    store = Store.open()
    assert [run.models for run in store.runs()] == [tuple(store.load(run.id).cost_by_model()) for run in store.runs()]
    assert not any(run.measured for run in store.runs())


def test_a_case_that_passed_with_only_failures_was_measured():
    add_run("r")
    add_failure("r", "a", "wrong", case_verdict="pass")
    assert Store.open().load("r").measured


def test_a_read_only_store_is_read_and_left_as_it_is(monkeypatch):
    connect = Database.__init__  # permissions do not bind root
    monkeypatch.setattr(Database, "__init__", lambda self, path, how: connect(self, path, how and "immutable=1"))
    store = Store.open()
    assert {call.role for run_id in store.ids() for call in store.load(run_id).calls()} == {"agent"}
    with pytest.raises(UsageError, match="read-only"):
        prune(store)
    assert (store_directory() / "runs.db").read_bytes() == (RELEASED / "runs.db").read_bytes()


def test_two_processes_open_it_at_once(python):
    code = "from taximeter.store.reader import Store; print(); input(); print(len(Store.open().runs()))"
    processes = [python(code), python(code)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [int(process.stdout.readline()) for process in processes] == [len(query("SELECT id FROM runs"))] * 2
