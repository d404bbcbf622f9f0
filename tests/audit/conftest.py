import json
import sys
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pytest
import typer
from support.provider import Reply
from typer.testing import CliRunner

from taximeter.cli import audit, cost, eval, show

AGENTS = Path(__file__).with_name("agents.py")
SUMS = {"name": "sums", "prompt": "What is 6 * 7?", "checks": [{"reply_contains": "42"}]}


def able(seen):
    """A model that uses the calculator when it has one, and can do the sum itself."""
    if seen.results:
        return "42"
    if "refund" in seen.prompt:
        return Reply(tools=[("refund", {"order": "7"})])
    if "*" in seen.prompt and "calculator" in seen.tools:
        return Reply(tools=[("calculator", {"expression": "6 * 7"})])
    return "42"


@dataclass
class Result:
    code: int
    text: str
    report: dict

    @property
    def outcomes(self):
        return {f"{each['kind']} {each['target']}": each["outcome"] for each in self.report["sabotages"]}

    @property
    def cost(self):
        return Decimal(self.report["cost"])

    def finding(self, kind, target=None):
        return next(s for s in self.report["sabotages"] if s["kind"] == kind and target in (None, s["target"]))


class Project:
    """A folder with a suite in it."""

    able = staticmethod(able)

    def __init__(self):
        self._app = typer.Typer()
        for module in (audit, cost, eval, show):
            self._app.command(module.__name__.rpartition(".")[2])(module.command)

    def suite(self, *cases, agent="built_in", **settings):
        """Each case is `sums` with the given keys changed."""
        if agent.startswith("command"):
            settings["command"] = [sys.executable, "-S", str(AGENTS), *agent.split()[1:]]
        else:
            settings["agent"] = agent if ":" in agent else f"{AGENTS}:{agent}"
        Path("suite.json").write_text(json.dumps({**settings, "cases": [SUMS | case for case in cases or [{}]]}))

    def own_check(self, name):
        return {"python": f"{AGENTS}:{name}"}

    def run(self, *arguments, typed=None):
        return CliRunner().invoke(self._app, arguments, input=typed, catch_exceptions=False)

    def audit(self, *flags, typed=None):
        """With --yes, unless something is `typed`."""
        flags = ("--yes", *flags) if typed is None else flags
        result = self.run("audit", "suite.json", "--json", "audit.json", *flags, typed=typed)
        return Result(result.exit_code, result.output, json.loads(Path("audit.json").read_text()))

    def evaluate(self, *flags):
        return self.run("eval", "suite.json", *flags).exit_code

    @property
    def tools_run(self):
        return Path("ran.log").read_text().split() if Path("ran.log").exists() else []


@pytest.fixture
def project(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    provider.respond = able
    yield Project()
    # OpenAI's Agents SDK goes by the same name.
    if getattr(sys.modules.get("agents"), "__file__", None) == str(AGENTS):
        del sys.modules["agents"]


@pytest.fixture(
    params=[
        *("built_in", "messages", "chat", "responses", "messages_streamed", "chat_streamed", "responses_streamed"),
        *("command", "command --stream"),
    ]
)
def any_agent(request):
    return request.param
