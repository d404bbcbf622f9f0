"""The examples on the pages that have no test file of their own."""

import shlex
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support.markdown import code_blocks
from typer.testing import CliRunner

from taximeter.cli.app import build_app

ROOT = Path(__file__).parents[2]
PAGES_WITH_PYTHON = [
    "README.md",
    "docs/build-an-agent.md",
    "docs/test-a-python-agent.md",
    "docs/trace-an-agent.md",
    "docs/reference/models.md",
]


@pytest.mark.parametrize("page", PAGES_WITH_PYTHON)
def test_the_python_examples_run(provider, page):
    blocks = code_blocks(ROOT / page, "python")
    assert blocks
    for block in blocks:
        try:
            exec(block.text, {"__name__": "__main__"})
        except SystemExit as leaving:
            assert leaving.code == 0
    assert provider.billed_calls or page.startswith("docs/reference/")


def test_the_built_agent_spends_nothing_when_a_suite_imports_it(provider):
    exec(code_blocks("build-an-agent.md", "python")[0].text, names := {"__name__": "agent"})
    assert names["agent"] and provider.requests == []


def test_the_readme_shows_what_the_demo_prints():
    printed = CliRunner().invoke(build_app(), ["demo"]).stdout
    assert "3/3 passed" in printed and printed in (ROOT / "README.md").read_text()


def test_the_readmes_commands_run_and_reach_only_the_provider(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("webbrowser.open", lambda address: True)
    Path("agent.py").write_text("from taximeter.demo import agent")
    Path("suite.yaml").write_text(code_blocks(ROOT / "README.md", "yaml")[0].text)
    reached, connect, look_up = set(), socket.socket.connect, socket.getaddrinfo
    monkeypatch.setattr(socket.socket, "connect", lambda self, to: reached.add(tuple(to)) or connect(self, to))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *to, **how: reached.add(to[:2]) or look_up(*to, **how))

    models, codes = {"MODEL": "anthropic:claude-sonnet-4-5", "CHEAPER": "anthropic:claude-haiku-4-5"}, []
    for line in code_blocks(ROOT / "README.md", "console")[1].text.splitlines():
        words = [models.get(word, word) for word in shlex.split(line, comments=True)[2:]]
        codes.append(CliRunner().invoke(build_app(), words, input="y\n", catch_exceptions=False).exit_code)
    assert codes == [0] * 7 + [1]  # No check of that suite notices a blank system prompt.
    assert reached == {("127.0.0.1", urlsplit(provider.url).port)}
