"""A store that cannot be used is explained, and never stops a run."""

import sqlite3
import subprocess

import pytest
from store.samples import PRICE, announce, call, query, run_of, start, store, strict_sink, trial

from taximeter.errors import UsageError
from taximeter.records import Run, TrialId
from taximeter.store import database, trial_writer
from taximeter.store.database import store_directory
from taximeter.store.reader import Store
from taximeter.store.resuming import find_resumable
from taximeter.store.writer import StoreSink


def newer():
    store(Run())
    query("PRAGMA user_version = 99")


def garbage():
    store_directory().mkdir()
    (store_directory() / "runs.db").write_bytes(b"not a database " * 100)


def damaged():
    store(run_of(trial()))
    path = store_directory() / "runs.db"
    path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"\xff"))


def foreign():
    store_directory().mkdir()
    query("CREATE TABLE recipes (name)")


def warnings_of_a_run():
    warnings = []
    store(run_of(trial("a"), trial("b")), StoreSink(warn=warnings.append))
    return warnings


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(newer, "newer taximeter"), (garbage, "is corrupt"), (damaged, "is corrupt"), (foreign, "not a taximeter")],
)
def test_an_unusable_store_is_explained_and_left_as_it_is(spoil, cause):
    spoil()
    before = (store_directory() / "runs.db").read_bytes()
    [warning] = warnings_of_a_run()
    assert cause in warning
    with pytest.raises(UsageError, match=cause):
        Store.open().load()
    with pytest.raises(UsageError, match=cause):
        find_resumable(None, "suite.yaml", "eval")
    assert (store_directory() / "runs.db").read_bytes() == before


@pytest.mark.parametrize(("pragma", "cause"), [("query_only = ON", "is read-only"), ("max_page_count = 1", "is full")])
def test_a_store_that_stops_taking_writes_gives_one_warning(monkeypatch, pragma, cause):
    create = database.Database.create

    def hobbled(directory):
        created = create(directory)
        created.execute(f"PRAGMA {pragma}")
        return created

    monkeypatch.setattr(database.Database, "create", hobbled)
    warnings = []
    store(run_of(trial(calls=[call("long " * 10_000), call()])), StoreSink(warn=warnings.append))
    assert [cause in warning for warning in warnings] == [True]


def test_a_file_in_the_place_of_the_folder_gives_one_warning():
    store_directory().touch()
    [warning] = warnings_of_a_run()
    assert "cannot be used" in warning


def test_a_store_that_stays_locked_gives_one_warning(monkeypatch):
    store(Run())
    monkeypatch.setattr(database, "PATIENCE_SECONDS", 0.05)
    other = sqlite3.connect(store_directory() / "runs.db")
    other.execute("BEGIN IMMEDIATE")
    [warning] = warnings_of_a_run()
    other.close()
    assert "locked" in warning


def test_ctrl_c_in_the_middle_of_a_write_leaves_the_store_sound(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    sink, run = strict_sink(), run_of(trial())
    start(sink, run)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trial_writer, "write_tool_calls", interrupt)
        announce(sink, TrialId("sums", 1), run.trials[0].trace[0])
    sink.run_finished(run)
    assert Store.open().load() == run


def test_reading_creates_nothing():
    with pytest.raises(UsageError, match="no runs are stored"):
        Store.open()
    assert find_resumable(None, "suite.yaml", "eval") is None
    assert not store_directory().exists()


def test_an_older_store_is_migrated_and_a_failed_migration_changes_nothing(monkeypatch):
    store(run_of(trial()))
    released, addition = database.FORMATS, lambda opened: opened.execute("ALTER TABLE runs ADD COLUMN added TEXT")
    monkeypatch.setattr(database, "FORMATS", (*released, (addition, lambda opened: opened.execute("not sql"))))
    with pytest.raises(UsageError):
        Store.open()
    monkeypatch.setattr(database, "FORMATS", (*released, (addition,)))
    assert Store.open().load().cost.dollars == 2 * PRICE
    assert query("SELECT added, user_version FROM runs, pragma_user_version") == [(None, len(released) + 1)]


@pytest.mark.parametrize("folder", [".taximeter", "."])
def test_the_store_keeps_itself_and_nothing_else_out_of_git(tmp_path, folder):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    (tmp_path / "mine.py").touch()
    sink = strict_sink(tmp_path / folder)
    start(sink, Run())
    (tmp_path / folder / "view.html").touch()
    status = subprocess.run(["git", "status", "--short"], cwd=tmp_path, capture_output=True, text=True)
    assert status.stdout == "?? mine.py\n"


def test_the_store_stays_where_it_was_when_an_agent_changes_folder(tmp_path, monkeypatch):
    home = tmp_path / "odd ?#% name"
    home.mkdir()
    monkeypatch.delenv("TAXIMETER_DIR")
    monkeypatch.chdir(home)
    sink = strict_sink()
    monkeypatch.chdir(tmp_path)
    run = store(Run(), sink)
    assert Store.open(home / ".taximeter").load() == run
