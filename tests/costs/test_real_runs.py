"""Recordings of real providers, with their own cache counts."""

import json
from dataclasses import replace

import pytest
import yaml

from taximeter.costs.analysis import CostAnalysis
from taximeter.costs.saving import CACHING_KINDS
from taximeter.costs.savings import Savings
from taximeter.metering.calls import answered
from taximeter.records import Call
from taximeter.wire.prices import Pricer
from taximeter.wire.requests import read_request
from taximeter.wire.responses import ResponseReader

APIS = {"messages": "messages", "completions": "chat", "responses": "responses", "generateContent": "gemini"}
RUNS = (
    *("anthropic-agent-loop.yaml", "anthropic-one-hour.yaml", "gpt-5.6-write-then-read.yaml"),
    *("openai-chat-steps-of-128.yaml", "openai-responses-unexplained-miss.yaml"),
)


def exchanges(file):
    if file.suffix == ".jsonl":
        for line in map(json.loads, file.read_text().splitlines()):
            yield "/completions", {key: line[key] for key in ("messages", "tools")}, line["response"]
        return
    for document in yaml.load_all(file.read_text(), yaml.CSafeLoader):
        for each in document.get("interactions", ()):
            yield each["request"]["uri"], each["request"]["parsed_body"], each["response"]["parsed_body"]
        if "when" in document:
            yield document["when"]["path"], json.loads(document["when"]["body"]), json.loads(document["then"]["body"])


def analysed(file):
    calls = []
    for number, (path, request, response) in enumerate(exchanges(file)):
        api = next(api for ending, api in APIS.items() if path.endswith(ending))
        prompt, reader = read_request(api, request), ResponseReader(api, 200, "application/json")
        reader.feed(json.dumps(response).encode())
        parsed, at = reader.finish(), 1_798_000_000 + 5 * number
        parsed = replace(parsed, model=parsed.model.removeprefix("litellm_proxy/"))
        sent = Call(
            api=api,
            started_at=at,
            system=prompt.system,
            messages=prompt.messages,
            offered_tools=prompt.tools,
            settings=prompt.settings,
            cache_breakpoints=prompt.cache_breakpoints,
        )
        calls.append(answered(sent, parsed, Pricer().price(parsed, url="", api=api, requested_model="", at=at)))
    return CostAnalysis([("run", calls)])


@pytest.mark.parametrize("name", RUNS)
def test_reads_are_predicted_to_the_token_and_no_miss_is_blamed_on_the_agent(shared, name):
    analysis = analysed(shared / "runs" / name)
    savings = Savings(analysis)
    wrong = [number for number, read in enumerate(savings.cache_reads, 1) if read.predicted != read.reported]
    assert wrong == ([2] if "unexplained" in name else [])
    assert len(savings.cache_reads) == analysis.cost.calls
    assert [finding.kind for finding in savings.findings if finding.kind in CACHING_KINDS] == []
    assert sum(row.cost.dollars for row in analysis.by_content().values()) == analysis.cost.dollars > 0


def test_gemini_is_told_where_its_system_instruction_changed(shared):
    [finding] = Savings(analysed(shared / "runs" / "gemini-system-changed.yaml")).findings
    assert finding.kind == "unstable_prefix"
    assert 'at character 11: "You are a deterministi..." became "You are a nondeterministi' in finding.detail


def test_openhands_is_told_what_caching_would_save(shared):
    finding = Savings(analysed(shared / "runs" / "openhands-claude-no-breakpoints.jsonl")).findings[0]
    assert finding.kind == "no_caching"
    assert "68% off the input bill" in finding.detail
    assert "28,699 tokens" in finding.detail
    assert float(finding.dollars) == pytest.approx((35_428 * 3 - 28_699 * 0.3 - 6729 * 3.75) / 1e6)
