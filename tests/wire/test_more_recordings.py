"""Real exchanges with the clouds, Ollama, Cohere and embedding hosts, recorded by other projects."""

import base64
import json
import time
from decimal import Decimal

import httpx2
import pytest
from support.wire_samples import AT

from taximeter import meter
from taximeter.wire.apis.registry import APIS
from taximeter.wire.endpoints import classify, model_in_url
from taximeter.wire.prices import Pricer
from taximeter.wire.requests import read_request
from taximeter.wire.responses import ResponseReader

COUNTS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")


@pytest.fixture(scope="module")
def recordings(shared):
    found = {path.stem: json.loads(path.read_text()) for path in sorted((shared / "wire-2").glob("*.json"))}
    assert len(found) >= 71
    return found


def api_of(recording):
    return classify("POST", recording["url"], {}, lambda: recording["request"]).api


def chunks(recording, size):
    body = base64.b64decode(recording["body_base64"]) if "body_base64" in recording else recording["body"].encode()
    return [body[start : start + size] for start in range(0, len(body), size)]


def read(recording, size=10**9):
    api, status, content_type = api_of(recording), recording["status"], recording["content_type"]
    reader = ResponseReader(api, status, content_type, url=recording["url"], headers=recording.get("headers"))
    shown = "".join(map(reader.feed, chunks(recording, size)))
    return reader.finish(), shown if reader.is_stream else None


def metered(recording, url):
    headers = {"content-type": recording["content_type"], **recording.get("headers", {})}
    response = httpx2.Response(recording["status"], headers=headers, content=iter(chunks(recording, 97)))
    with meter() as trace, httpx2.Client(transport=httpx2.MockTransport(lambda request: response)) as client:
        received = client.post(url, json=recording["request"]).content
    assert received == b"".join(chunks(recording, 97))
    [call] = trace
    return call


@pytest.mark.parametrize("through_a_gateway", [False, True])
def test_each_gives_its_tokens_tools_and_cost_through_the_pipeline(recordings, monkeypatch, through_a_gateway):
    monkeypatch.setattr(time, "time", lambda: AT)
    seen, expected = {}, {}
    for name, recording in recordings.items():
        url = httpx2.URL(recording["url"])
        call = metered(recording, url.copy_with(scheme="http", host="127.0.0.1", port=9) if through_a_gateway else url)
        assert call.api in APIS, name
        if (expect := recording["expect"]) is None:
            assert call.error and call.cost in (None, 0), name
            continue
        assert call.complete and not call.error, name
        # A local Ollama is free, which the price table that the recordings follow does not say.
        cost = 0 if name.startswith("ollama") else expect["cost_usd"] and Decimal(expect["cost_usd"])
        stop = expect["stop"] and str(expect["stop"])
        expected[name] = (expect["model"] or call.model, stop, expect["tools"], cost, [expect[n] for n in COUNTS])
        seen[name] = (call.model, call.raw_stop_reason, call.tools, call.cost, [call[n] for n in COUNTS])
    assert {name: (seen[name], expected[name]) for name in seen if seen[name] != expected[name]} == {}


def test_small_chunks_read_the_same_and_show_the_reply(recordings):
    for name, recording in recordings.items():
        parsed, shown = read(recording, size=7)
        assert parsed == read(recording)[0], name
        assert shown in (None, parsed.message.text), name
        assert (shown is None) == ("-json-" in name), name


def test_a_turn_that_is_sent_back_reads_as_it_was_received(recordings):
    for name, recording in recordings.items():
        parsed, api = read(recording)[0], api_of(recording)
        if parsed.native and api != "responses":
            assert read_request(api, {APIS[api].history_key: [parsed.native]}).messages == (parsed.message,), name


def test_every_request_has_its_conversation_and_each_result_its_call(recordings):
    for name, recording in recordings.items():
        messages = read_request(api_of(recording), recording["request"]).messages
        asked = [call.id for message in messages for call in message.tool_calls]
        assert messages, name
        assert [message.tool_call_id for message in messages if message.role == "tool"] == asked, name


def test_what_is_priced_is_not_refused_by_a_budget(recordings):
    for name, recording in recordings.items():
        if (recording["expect"] or {}).get("cost_usd"):
            model = recording["request"].get("model") or model_in_url(recording["url"])
            assert Pricer().can_price(url=recording["url"], api=api_of(recording), requested_model=model), name


def test_no_call_cost_more_than_its_bound(recordings, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: AT)
    bounded = 0
    for name, recording in recordings.items():
        request, url, expect = recording["request"], recording["url"], recording["expect"] or {}
        if recording.get("edits") or not expect.get("cost_usd"):
            continue
        names = {"requested_model": request.get("model") or model_in_url(url), "answered_model": expect["model"]}
        most = Pricer().most_cost(request, len(json.dumps(request)), url=url, api=api_of(recording), **names)
        assert most is None or most >= Decimal(expect["cost_usd"]), name
        bounded += most is not None
    assert bounded >= 20
