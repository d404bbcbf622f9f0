"""The examples on the pages that have no test file of their own, and the links on all of them."""

import re
from pathlib import Path

import pytest
from support.markdown import code_blocks
from typer.testing import CliRunner

from taximeter.cli.app import build_app

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples/README.md"])


@pytest.mark.parametrize("page", ["README.md", "docs/agent.md", "docs/metering.md", "docs/evals.md"])
def test_the_python_examples_run_and_call_the_model(provider, page):
    for block in code_blocks(ROOT / page, "python"):
        try:
            exec(block.text, {})
        except SystemExit as leaving:
            assert leaving.code == 0
    assert provider.billed_calls


def test_the_readme_shows_what_the_demo_prints():
    printed = CliRunner().invoke(build_app(), ["demo"]).stdout
    assert "3/3 passed" in printed and printed in (ROOT / "README.md").read_text()


def test_the_readmes_suite_passes(provider, tmp_path):
    (tmp_path / "agent.py").write_text("from taximeter.demo import agent")
    (tmp_path / "suite.yaml").write_text(code_blocks(ROOT / "README.md", "yaml")[0].text)
    assert CliRunner().invoke(build_app(), ["eval", str(tmp_path / "suite.yaml")]).exit_code == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
