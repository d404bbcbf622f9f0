import json
import re
import sys
import webbrowser
from dataclasses import replace

import pytest
import typer
from typer.testing import CliRunner
from viewer.runs import chat_run, eval_run, store

from taximeter.cli.view import command
from taximeter.errors import UsageError


@pytest.fixture
def opened(monkeypatch):
    addresses = []
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(webbrowser, "open", addresses.append)
    return addresses


def view(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False).stdout


def data_of(page):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page, re.S)[1])


def test_the_latest_run_is_written_beside_the_store_and_opened(tmp_path, opened):
    run = eval_run()
    store(run)
    page = tmp_path / ".taximeter" / "view.html"
    assert view() == f"{page}\n"
    assert opened == [page.resolve().as_uri()]
    assert data_of(page.read_text(encoding="utf-8"))["bill"]["cost"] == str(run.cost)


def test_history_is_the_comparable_runs_of_the_same_suite_oldest_first(opened):
    run = eval_run()
    others = [{"kind": "baseline"}, {"suite": "other.yaml"}, {"kind": "audit"}, {}]
    for number, changes in enumerate(others):
        store(replace(eval_run(), id=f"aaa{number}", started_at=run.started_at + number, **changes))
    data = data_of(view("aaa0", "-o", "-"))
    assert data["run"]["id"] == "aaa0"
    assert [past["id"] for past in data["history"]] == ["aaa0", "aaa3"]
    assert opened == []


def test_no_open_only_writes(tmp_path, opened):
    store(chat_run(2))
    page = tmp_path / "new folder" / "chat.html"
    assert view("--no-open", "-o", str(page)) == f"{page}\n"
    assert data_of(page.read_text(encoding="utf-8"))["run"]["kind"] == "chat"
    assert opened == []


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_no_browser_is_started_without_a_display(opened, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"):
        monkeypatch.delenv(name, raising=False)
    store(chat_run(1))
    assert view().endswith("view.html\n")
    assert opened == []


def test_with_no_store_nothing_is_created(tmp_path):
    with pytest.raises(UsageError, match="no runs are stored"):
        view()
    assert list(tmp_path.iterdir()) == []
