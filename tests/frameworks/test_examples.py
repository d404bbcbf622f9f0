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
from types import SimpleNamespace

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
    "adk": ("gemini", False),
    "strands": ("converse", True),
    "dspy": ("messages", False),
    "llamaindex": ("chat", True),
    "smolagents": ("chat", False),
    "smolagents-code": ("chat", False),
    "vercel": ("messages", False),
}
# The functions of clients.py, and the API that each speaks.
CLIENTS = {
    "boto3_converse": "converse",
    "anthropic_bedrock": "messages",
    "genai_sync": "gemini",
    "genai_async": "gemini",
    "ollama_chat": "ollama",
    "litellm_anthropic": "messages",
    "litellm_bedrock": "converse",
    "litellm_gemini": "gemini",
    "litellm_openai": "chat",
}
OUTPUT_TOOLS = ("final_answer", "submit")
KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
TRIALS = 8
CAP = Decimal("0.01")
NO_TELEMETRY = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


@dataclass(frozen=True)
class Example:
    name: str
    folder: Path
    programs: Path
    suite: str
    environment: dict

    def taximeter(self, *arguments, stdin="", exits=0):
        done = subprocess.run(
            [self.programs / "taximeter", *arguments],
            cwd=self.folder,
            env=self.environment,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == exits, done.stdout + done.stderr
        assert exits or "Traceback" not in done.stderr, done.stderr
        return done

    def evaluate(self, *options, exits=0):
        at_once = ("--trials", str(TRIALS), "-j", str(TRIALS))
        self.taximeter("eval", self.suite, *at_once, "--json", "out.json", *options, exits=exits)
        return self.report()

    def without_keys(self):
        return replace(self, environment={name: value for name, value in self.environment.items() if name not in KEYS})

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
        reply = assistant(_as_tool_messages(seen))
        match reply.tools:
            case [("research", arguments)]:
                reply = Reply(tools=[("research", dict.fromkeys(arguments, f"Who founded Nimbus Labs? #T{serial}"))])
            case [("search", arguments)]:
                reply = Reply(tools=[("search", dict.fromkeys(arguments, re.search(r"Who .*#T\d+", seen.prompt)[0]))])
        return _in_the_agents_form(reply, seen)


def _as_tool_messages(seen):
    """smolagents sends results as a user's text, and its CodeAgent declares its tools in the system prompt.

    DSPy adds a user's message after each result.
    """
    latest = itertools.takewhile(lambda step: step.role != "assistant", reversed(seen.steps))
    results = [step.text for step in latest if step.role == "tool"]
    observed = seen.prompt.startswith("Observation:")
    return SimpleNamespace(
        prompt=seen.prompt,
        results=[seen.prompt.removeprefix("Observation:\n")] if observed else results,
        tools=seen.tools or _declared(seen),
        schemas=seen.schemas or {name: {"properties": [first]} for name, first in _declared(seen).items()},
    )


def _declared(seen):
    return dict(re.findall(r"^def (\w+)\((\w+)", seen.system, re.MULTILINE))


def _in_the_agents_form(reply, seen):
    if _declared(seen):
        calls = [f"print({name}({value!r}))" for name, arguments in reply.tools for value in arguments.values()]
        return Reply(f"Thought: Next.\n<code>\n{calls[0] if calls else f'final_answer({reply.text!r})'}\n")
    output = [(name, {"answer": reply.text}) for name in OUTPUT_TOOLS if name in seen.tools]
    return Reply(tools=output) if output and not reply.tools else reply


def bare_environment(provider, home):
    """Nothing of the developer's own reaches a framework, and every address that it knows is the fake provider's."""
    home.mkdir()
    bases = {
        "OPENAI_API_BASE": f"{provider.url}/v1",
        "GEMINI_API_BASE": f"{provider.url}/v1beta",
        "AWS_BEDROCK_RUNTIME_ENDPOINT": provider.url,
    }
    return {"PATH": os.environ["PATH"], "HOME": str(home)} | provider.environment | bases | NO_TELEMETRY


@pytest.fixture(params=EXAMPLES)
def example(request, tmp_path, provider):
    name, _, suite = request.param.partition("-")
    left_by_a_run = shutil.ignore_patterns(".*", "node_modules")
    folder = shutil.copytree(PROJECT / "examples" / name, tmp_path / "example", ignore=left_by_a_run)
    if (folder / "package.json").exists():
        (folder / "node_modules").symlink_to(node_modules(name, folder / "package.json"))
        programs = Path(sys.executable).parent
    else:
        programs = python_environment(name, (folder / "requirements.txt").read_text().split())
    provider.verify_signatures = True
    environment = bare_environment(provider, tmp_path / "home")
    return Example(request.param, folder, programs, f"{suite or 'suite'}.yaml", environment)


def trials_of(report):
    return [trial for case in report["cases"] for trial in case["trials"]]


def steps_of(calls):
    return [call for call in calls if call["api"] != "embeddings"]


def assert_billed_once(calls, report, provider):
    assert (Decimal(report["cost"]), report["cost_complete"]) == (provider.bill, True)
    assert (sum(Decimal(call["cost"]) for call in calls), len(calls)) == (provider.bill, provider.billed_calls)
    assert sorted(call["input_tokens"] for call in steps_of(calls)) == provider.respond.input_tokens


def assert_capped(report, bill, cap):
    calls = [*(call for trial in trials_of(report) for call in trial["trace"]), *report["other_calls"]]
    assert Decimal(report["spent"]) == bill
    assert cap <= bill < cap + max(Decimal(call["cost"]) for call in calls)


def shape_of(trace):
    """All that the tree adds to a trace, without the ids that differ from run to run."""
    positions = {call["id"]: position for position, call in enumerate(trace)}
    return [(call["agent"], positions.get(call["parent_id"]), call["tool_calls"], call["gaps"]) for call in trace]


def assert_one_delegation(calls):
    trace = steps_of(calls)
    for embedding in (call for call in calls if call not in trace):
        assert (embedding["agent"], embedding["parent_id"]) == ("research", trace[1]["id"])
    assert not any(call["gaps"] for call in calls)
    assert [(call["agent"], [name for name in call["tools"] if name not in OUTPUT_TOOLS]) for call in trace] == [
        ("main", ["research"]),
        ("research", ["search"]),
        ("research", []),
        ("main", []),
    ]
    assert [call["parent_id"] for call in trace] == [None, trace[0]["id"], trace[0]["id"], None]
    assert all("Okonkwo" in call["tool_calls"][0]["result"] for call in trace[:2])
    [ticket] = set(re.findall(r"#T\d+", json.dumps(trace)))
    assert all(ticket in json.dumps(call) for call in calls)


def test_the_total_is_the_bill_and_every_call_is_in_its_trial(example, provider):
    provider.respond = MarkingModel(provider, together=TRIALS)
    report = example.evaluate()

    assert provider.peak_in_flight == TRIALS
    first = next(seen for seen in provider.requests if seen.api not in ("count_tokens", "embeddings"))
    assert (first.api, first.stream) == EXAMPLES[example.name]
    calls = [call for trial in trials_of(report) for call in trial["trace"]]
    assert_billed_once([*calls, *report["other_calls"]], report, provider)
    assert {call["attribution"] for call in calls} <= {"exact", "inferred"}
    assert {len(case["trials"]) for case in report["cases"]} == {TRIALS}
    delegating, *others = report["cases"]
    for trial in delegating["trials"]:
        assert_one_delegation(trial["trace"])
    for turns, case in enumerate(others, start=1):
        for trial in case["trials"]:
            assert [(call["agent"], call["turn"]) for call in trial["trace"]] == [("main", n + 1) for n in range(turns)]


def test_a_recording_replays_with_no_key_and_no_request(example, provider):
    provider.respond = MarkingModel(provider, together=1)
    recorded = example.evaluate("--record", "cassettes")
    provider.requests.clear()
    replayed = example.without_keys().evaluate("--replay", "cassettes")

    assert provider.requests == []
    assert (Decimal(recorded["spent"]), Decimal(replayed["spent"])) == (provider.bill, 0)
    assert Decimal(replayed["cost"]) == provider.bill
    for before, after in zip(trials_of(recorded), trials_of(replayed), strict=True):
        assert after["reply"] == before["reply"]
        assert [call["cost"] for call in after["trace"]] == [call["cost"] for call in before["trace"]]
        assert shape_of(after["trace"]) == shape_of(before["trace"])
    example.taximeter("show", "--json", "out.json")
    stored = trials_of(example.report())
    assert [shape_of(trial["trace"]) for trial in stored] == [shape_of(trial["trace"]) for trial in trials_of(replayed)]


def test_the_bill_passes_the_cap_by_less_than_one_call(example, provider):
    provider.respond = MarkingModel(provider, together=1)
    assert_capped(example.evaluate("--budget", str(CAP), exits=3), provider.bill, CAP)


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


@pytest.mark.parametrize("function", CLIENTS)
def test_a_client_with_no_framework_is_billed_replayed_and_capped(function, provider, tmp_path):
    shutil.copy(Path(__file__).with_name("clients.py"), tmp_path)
    case = {"name": "greets", "prompt": "Hello", "checks": [{"reply_contains": "well"}, {"max_cost": 0.02}]}
    (tmp_path / "suite.yaml").write_text(json.dumps({"agent": f"clients.py:{function}", "cases": [case]}))
    programs = python_environment("clients", ["anthropic", "boto3", "google-genai", "litellm", "ollama"])
    client = Example(function, tmp_path, programs, "suite.yaml", bare_environment(provider, tmp_path / "home"))
    provider.verify_signatures = True
    provider.respond = MarkingModel(provider, together=TRIALS)

    report = client.evaluate("--record", "cassettes")
    assert (provider.peak_in_flight, {seen.api for seen in provider.requests}) == (TRIALS, {CLIENTS[function]})
    assert {seen.stream for seen in provider.requests} == {False, True}
    assert {len(trial["trace"]) for trial in trials_of(report)} == {2}
    assert_billed_once([call for trial in trials_of(report) for call in trial["trace"]], report, provider)

    provider.requests.clear()
    assert client.without_keys().evaluate("--replay", "cassettes")["cost"] == report["cost"]
    assert provider.requests == []

    if before := provider.bill:  # Ollama is free.
        assert_capped(client.evaluate("--budget", str(before / 2), exits=3), provider.bill - before, before / 2)
