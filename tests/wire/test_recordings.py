"""Real exchanges, recorded by other projects."""

import json
import re
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from taximeter.wire.endpoints import classify
from taximeter.wire.prices import Pricer
from taximeter.wire.requests import read_request
from taximeter.wire.responses import ResponseReader

AT = datetime(2026, 12, 25, 12, tzinfo=UTC).timestamp()
COUNTS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")


@pytest.fixture(scope="module")
def recordings(shared):
    found = {path.stem: json.loads(path.read_text()) for path in sorted((shared / "wire").glob("*.json"))}
    assert len(found) >= 96
    return found


def api_of(recording):
    return classify("POST", recording["url"], {}, lambda: recording["request"]).api


def read(recording, size=None):
    reader = ResponseReader(api_of(recording), recording["status"], recording["content_type"])
    body = recording["body"].encode()
    size = size or len(body)
    shown = "".join(reader.feed(body[start : start + size]) for start in range(0, len(body), size))
    return reader.finish(), shown


def expected_cost(name, recording):
    if name.startswith("openrouter"):
        key = "upstream_inference_cost" if re.search(r'"is_byok":\s*true', recording["body"]) else "cost"
        if charges := re.findall(rf'"{key}":\s*([\d.e-]+)', recording["body"]):
            return Decimal(charges[-1])
    if recording["url"].startswith("http://localhost:11434"):
        return 0
    return recording["expect"]["cost_usd"] and Decimal(recording["expect"]["cost_usd"])


def test_each_gives_its_tokens_tools_and_cost(recordings):
    seen, expected = {}, {}
    for name, recording in recordings.items():
        parsed, _ = read(recording)
        if recording["expect"] is None:
            seen[name], expected[name] = parsed.fault is not None, True
            continue
        model = recording["request"].get("model", "")
        price = Pricer().price(parsed, url=recording["url"], api=api_of(recording), requested_model=model, at=AT)
        expected[name] = {**recording["expect"], "cost_usd": expected_cost(name, recording), "fault": None}
        seen[name] = {
            "model": parsed.model,
            "stop": parsed.raw_stop_reason,
            "tools": [call.name for call in parsed.message.tool_calls],
            **{count: getattr(parsed.usage, count, None) for count in COUNTS},
            "cost_usd": price.cost,
            "fault": parsed.fault,
        }
        assert parsed.complete, name
    assert {name: (seen[name], expected[name]) for name in seen if seen[name] != expected[name]} == {}


def test_small_chunks_read_the_same_and_show_the_reply(recordings):
    for name, recording in recordings.items():
        parsed, shown = read(recording, size=61)
        assert parsed == read(recording)[0], name
        if "-sse-" in name:
            assert shown == parsed.message.text, name


def test_a_turn_that_is_sent_back_reads_as_it_was_received(recordings):
    for name, recording in recordings.items():
        parsed, _ = read(recording)
        if parsed.native and api_of(recording) != "responses":
            assert read_request(api_of(recording), {"messages": [parsed.native]}).messages == (parsed.message,), name


def test_every_request_has_its_model_and_conversation(recordings):
    for name, recording in recordings.items():
        prompt = read_request(api_of(recording), recording["request"])
        assert prompt.model == recording["request"]["model"], name
        assert prompt.messages, name
