"""The examples on the pages that have no test file of their own."""

from pathlib import Path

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


def test_the_readmes_suite_passes(provider, tmp_path):
    (tmp_path / "agent.py").write_text("from taximeter.demo import agent")
    (tmp_path / "suite.yaml").write_text(code_blocks(ROOT / "README.md", "yaml")[0].text)
    assert CliRunner().invoke(build_app(), ["eval", str(tmp_path / "suite.yaml")]).exit_code == 0
