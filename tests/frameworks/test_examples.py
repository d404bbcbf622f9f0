"""Each example runs under `taximeter eval`, in an environment of its own, and is held to the server's bill."""

import asyncio
import contextlib
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

import pytest
from support.environments import PROJECT, node_modules, python_environment
from support.provider import Reply, assistant

pytestmark = pytest.mark.frameworks

# The API that each example speaks, and whether its main agent streams.
EXAMPLES = {
    "langgraph": ("messages", True),
    "crewai": ("messages", False),
    "autogen": ("chat", True),
    "pydantic_ai": ("responses", False),
    "openai_agents": ("responses", True),
    "node": ("messages", False),
}
TRIALS = 8
NO_TELEMETRY = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


@dataclass(frozen=True)
class Example:
    name: str
    folder: Path
    programs: Path

    def taximeter(self, *arguments, stdin=""):
        environment = os.environ | NO_TELEMETRY | {"XDG_DATA_HOME": str(self.folder / ".data")}
        done = subprocess.run(
            [self.programs / "taximeter", *arguments],
            cwd=self.folder,
            env=environment,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def evaluate(self, *options):
        self.taximeter("eval", "suite.yaml", "--trials", str(TRIALS), "-j", str(TRIALS), "--json", "out.json", *options)
        return self.report()

    def report(self):
        return json.loads((self.folder / "out.json").read_text())


class MarkingModel:
    """Makes every answer recognisable, so that a call in the wrong trial cannot go unnoticed.

    Each has an input token count of its own. Each delegation has a ticket, which the subagent's calls carry.
    """

    def __init__(self, provider, together):
        self._provider = provider
        self._together = together
        self._all_arrived = asyncio.Event()
        self.input_tokens = []
        self._serials = itertools.count(1001)

    async def __call__(self, seen):
        await self._wait_for_the_others()
        serial = next(self._serials)
        self.input_tokens.append(serial + 100)
        return replace(self._decide(seen, serial), input_tokens=serial, output_tokens=serial % 89, cache_read=100)

    async def _wait_for_the_others(self):
        if self._provider.in_flight < self._together:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._all_arrived.wait(), 60)
        self._all_arrived.set()

    def _decide(self, seen, serial):
        if "What is my name?" in seen.prompt:
            names = re.findall(r"My name is (\w+)", " ".join(step.text for step in seen.steps if step.role == "user"))
            return Reply(names[0] if len(names) == 1 else "I cannot tell.")
        reply = assistant(seen)
        match reply.tools:
            case [("research", arguments)]:
                return Reply(tools=[("research", dict.fromkeys(arguments, f"Who founded Nimbus Labs? #T{serial}"))])
        return reply


@pytest.fixture(params=EXAMPLES)
def example(request, tmp_path):
    name = request.param
    left_by_a_run = shutil.ignore_patterns(".*", "node_modules")
    folder = shutil.copytree(PROJECT / "examples" / name, tmp_path / "example", ignore=left_by_a_run)
    if name == "node":
        (folder / "node_modules").symlink_to(node_modules(name, folder / "package.json"))
        return Example(name, folder, Path(sys.executable).parent)
    return Example(name, folder, python_environment(name, (folder / "requirements.txt").read_text().split()))


def trials_of(report):
    return [trial for case in report["cases"] for trial in case["trials"]]


def assert_billed_once(calls, report, provider):
    assert (Decimal(report["cost"]), report["cost_complete"]) == (provider.bill, True)
    assert sum(Decimal(call["cost"]) for call in calls) == provider.bill
    assert sorted(call["input_tokens"] for call in calls) == provider.respond.input_tokens


def assert_one_delegation(trace):
    assert [(call["agent"], call["tools"]) for call in trace] == [
        ("main", ["research"]),
        ("research", ["search"]),
        ("research", []),
        ("main", []),
    ]
    assert [call["parent_id"] for call in trace] == [None, trace[0]["id"], trace[0]["id"], None]
    assert all("Okonkwo" in call["tool_calls"][0]["result"] for call in trace[:2])
    [ticket] = set(re.findall(r"#T\d+", json.dumps(trace)))
    assert all(ticket in json.dumps(call) for call in trace)


def test_the_total_is_the_bill_and_every_call_is_in_its_trial(example, provider):
    provider.respond = MarkingModel(provider, together=TRIALS)
    report = example.evaluate()

    assert provider.peak_in_flight == TRIALS
    first = next(seen for seen in provider.requests if seen.api != "count_tokens")
    assert (first.api, first.stream) == EXAMPLES[example.name]
    calls = [call for trial in trials_of(report) for call in trial["trace"]]
    assert_billed_once(calls, report, provider)
    assert {call["attribution"] for call in calls} <= {"exact", "inferred"}
    assert {len(case["trials"]) for case in report["cases"]} == {TRIALS}
    delegating, *others = report["cases"]
    for trial in delegating["trials"]:
        assert_one_delegation(trial["trace"])
    for turns, case in enumerate(others, start=1):
        for trial in case["trials"]:
            assert [(call["agent"], call["turn"]) for call in trial["trace"]] == [("main", n + 1) for n in range(turns)]


def test_a_recording_replays_with_no_key_and_no_request(example, provider, monkeypatch):
    provider.respond = MarkingModel(provider, together=1)
    recorded = example.evaluate("--record", "cassettes")
    provider.requests.clear()
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("OPENAI_API_KEY")
    replayed = example.evaluate("--replay", "cassettes")

    assert provider.requests == []
    assert (Decimal(recorded["spent"]), Decimal(replayed["spent"])) == (provider.bill, 0)
    assert Decimal(replayed["cost"]) == provider.bill
    for before, after in zip(trials_of(recorded), trials_of(replayed), strict=True):
        assert after["reply"] == before["reply"]
        assert [(call["agent"], call["cost"]) for call in after["trace"]] == [
            (call["agent"], call["cost"]) for call in before["trace"]
        ]


@pytest.mark.parametrize("example", ["node"], indirect=True)
@pytest.mark.parametrize("options", [[], ["--stream"]], ids=["plain", "streamed"])
def test_trace_meters_a_program_and_leaves_its_output_alone(example, provider, options):
    provider.respond = MarkingModel(provider, together=1)
    command = ["node", "agent.js", *options]
    done = example.taximeter("trace", "--json", "out.json", "--", *command, stdin="Who founded Nimbus Labs?")

    assert done.stdout == "Nimbus Labs was founded by Dara Okonkwo.\nNimbus Labs makes weather balloons.\n"
    assert {seen.stream for seen in provider.requests} == {bool(options)}
    report = example.report()
    assert_billed_once(report["trace"], report, provider)
    assert_one_delegation(report["trace"])
