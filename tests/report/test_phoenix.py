"""A real receiver must see the tree and the token totals that we do."""

import os
import socket
import subprocess
import time
from contextlib import suppress

import httpx
import pytest
from report.collector import DELEGATION, outline
from report.samples import START, call, case, delegation, play, run, trial
from support.environments import python_environment

from taximeter.report.otel import OtelSink, export_run

pytestmark = pytest.mark.phoenix

# Phoenix leaves these open, but cannot start with the newest SDK or with an old instrumentation package.
REQUIREMENTS = ["arize-phoenix==20.26.1", "opentelemetry-sdk<1.45", "opentelemetry-instrumentation>=0.60b0"]
TOTALS = "{ projects { edges { node { name tokenCountPrompt tokenCountCompletion } } } }"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(probe, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if found := probe():
                return found
        time.sleep(0.5)
    pytest.fail(f"Phoenix was not ready in {seconds} s")


@pytest.fixture
def phoenix(tmp_path):
    programs = python_environment("phoenix", REQUIREMENTS, with_taximeter=False)
    port = free_port()
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "PHOENIX_WORKING_DIR": str(tmp_path / "phoenix"),
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(port),
        "PHOENIX_GRPC_PORT": str(free_port()),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
        "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    }
    with (
        subprocess.Popen([programs / "phoenix", "serve"], env=environment, cwd=tmp_path) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            eventually(lambda: server.poll() is not None or client.get("/healthz").is_success, 300)
            assert server.poll() is None
            yield client
        finally:
            server.kill()


def test_phoenix_shows_our_tree_and_totals_even_after_a_second_export(phoenix, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", str(phoenix.base_url))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "60")
    finished = run(case("asks", trial("fail", "too short", calls=delegation())), started_at=START - 1)
    play(OtelSink(include_text=True, warn=pytest.fail), finished)
    sent = export_run(finished)
    # Spans are stored in order, so once this replayed call is in, so is all of the above.
    sent += export_run(run(case("replay", trial(calls=[call(replayed=True)])), id="replayed", kind="trace"))

    def stored_spans():
        spans = phoenix.get("/v1/projects/default/spans").json().get("data", [])
        return len(spans) >= sent and spans

    spans = eventually(stored_spans, 120)
    ours = {s["context"]["trace_id"] for s in spans if s["name"] == "trial asks"}
    nodes = [
        (s["context"]["span_id"], s["parent_id"], s["start_time"].removesuffix("Z"), s["name"])
        for s in spans
        if s["context"]["trace_id"] in ours
    ]
    assert (len(spans), outline(nodes)) == (sent, DELEGATION)
    kinds = {s["name"].split()[0]: s["span_kind"] for s in spans}
    assert kinds.items() >= {"chat": "LLM", "execute_tool": "TOOL", "invoke_agent": "AGENT"}.items()

    projects = phoenix.post("/graphql", json={"query": TOTALS}).json()["data"]["projects"]["edges"]
    [project] = [edge["node"] for edge in projects if edge["node"]["name"] == "default"]
    billed = [each for each in finished.calls() if not each.rejected]
    assert project["tokenCountPrompt"] == sum(each.input_tokens for each in billed) == 1560
    assert project["tokenCountCompletion"] == sum(each.output_tokens for each in billed) == 235
