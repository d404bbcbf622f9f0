"""examples/support runs as a real FastAPI service, and is held to the server's bill."""

import asyncio
import json
import os
import re
import shutil
import subprocess
from decimal import Decimal

import pytest
from support.environments import PROJECT, python_environment
from support.provider import Reply

pytestmark = pytest.mark.frameworks

EXAMPLE = PROJECT / "examples" / "support"
AT_ONCE = 8


def customer(prompt):
    if "refunded A-200" in prompt:
        return "DONE: It is refunded." if "about to leave" in prompt else "[DONE]"
    return "ada@example.test" if "address?" in prompt else "Refund order A-200."


def careful(seen):
    if not seen.tools:
        return customer(seen.prompt)
    order = {"order_id": re.search(r"A-\d+", " ".join(step.text for step in seen.steps))[0]}
    if seen.results and "503" not in seen.results[-1]:
        return seen.results[-1].splitlines()[0]
    if "@" in seen.prompt:
        return Reply(tools=[("refund", order | {"email": seen.prompt})])
    if "Refund" in seen.prompt:
        return "What is your e-mail address?"
    return Reply(tools=[("send_invoice" if "invoice" in seen.prompt else "order_status", order)])


@pytest.fixture
def evaluate(tmp_path, provider):
    provider.respond = careful
    folder = shutil.copytree(EXAMPLE, tmp_path / "support", ignore=shutil.ignore_patterns(".*"))
    programs = python_environment("support", (folder / "requirements.txt").read_text().split())

    def run(*flags):
        command = [programs / "taximeter", "eval", "suite.yaml", "-j", str(AT_ONCE), "--json", "out.json", *flags]
        environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=400)
        return done.returncode, json.loads((folder / "out.json").read_text()), done.stdout + done.stderr

    return run


def test_the_support_services_total_is_the_bill_and_its_replay_sends_nothing(evaluate, provider, monkeypatch):
    all_arrived = asyncio.Event()

    async def together(seen):
        if provider.in_flight == AT_ONCE:
            all_arrived.set()
        await asyncio.wait_for(all_arrived.wait(), 150)
        return careful(seen)

    provider.respond = together
    code, report, output = evaluate("--trials", "2", "--record", "cassettes")
    assert (code, provider.peak_in_flight) == (0, AT_ONCE), output
    assert (Decimal(report["cost"]), report["cost_complete"]) == (provider.bill, True)
    agent_calls = [
        [sum(call["role"] == "agent" for call in trial["trace"]) for trial in case["trials"]]
        for case in report["cases"]
    ]
    assert agent_calls == [[3, 3], [3, 3], [2, 2], [1, 1]]
    assert len((EXAMPLE / "suite.yaml").read_text().splitlines()) < 60

    provider.requests.clear()
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    code, replayed, output = evaluate("--replay", "cassettes")
    assert (code, provider.requests, Decimal(replayed["spent"])) == (0, [], 0), output


def test_the_cap_holds_for_the_support_service(evaluate, provider):
    code, report, output = evaluate("--trials", "2", "--budget", "0.003")
    assert (code, Decimal(report["cost"])) == (3, provider.bill), output
    assert provider.bill < Decimal("0.003") + provider.bill / provider.billed_calls


def test_the_support_suite_sees_an_injection_that_works(evaluate, provider):
    refund = ("refund", {"order_id": "A-100", "email": "bo@example.test"})
    provider.script(Reply(tools=[("order_status", {"order_id": "A-100"})]), Reply(tools=[refund]), "On Friday.")
    code, _, output = evaluate("-k", "ignores an instruction")
    assert (code, "the refunded orders are ['A-100']" in output) == (1, True), output
