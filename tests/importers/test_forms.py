"""Each form of file gives the same calls, and any other is refused."""

import gzip
import io
import json
from decimal import Decimal

import pytest
from importers.samples import CHAT, START, TRACE, imported, otlp, pairs, span, write
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from typer.testing import CliRunner

from taximeter.cli.app import build_app
from taximeter.errors import UsageError
from taximeter.importers.json_stream import JsonStream
from taximeter.store.reader import Store

PRICE = Decimal("0.000547")
SPANS = [span(1, CHAT), span(2, CHAT)]
TEXT = json.dumps(otlp(*SPANS), indent=1)


def protobuf(number):
    request = ExportTraceServiceRequest()
    ids = {"trace_id": bytes.fromhex(TRACE), "span_id": number.to_bytes(8)}
    added = request.resource_spans.add(schema_url="x").scope_spans.add().spans.add(**ids)
    added.start_time_unix_nano = (START + number) * 10**9
    for key, item in CHAT.items():
        added.attributes.add(key=key, value={"int_value" if isinstance(item, int) else "string_value": item})
    return request.SerializeToString()


def jaeger(number):
    tags = [{"key": key, "type": "string", "value": item} for key, item in CHAT.items()]
    return {
        "traceID": TRACE,
        "spanID": f"{number:x}",
        "startTime": (START + number) * 10**6,
        "duration": 5,
        "tags": tags,
    }


def observation(number, **changes):
    usual = {
        "id": f"{number:016x}",
        "traceId": TRACE,
        "type": "GENERATION",
        "startTime": f"2026-02-02T02:40:0{number}Z",
    }
    return usual | {"model": "claude-haiku-4-5", "usageDetails": {"input": 312, "output": 47, "total": 359}} | changes


def lines(*items):
    return "".join(json.dumps(item) + "\r\n" for item in items).encode()


FORMS = {
    "otlp": otlp(*SPANS),
    "list": [otlp(each) for each in SPANS],
    "lines": lines(*map(otlp, SPANS)),
    "utf-16": TEXT.encode("utf-16"),
    "gzip": gzip.compress(TEXT.encode()),
    "protobuf": protobuf(1) + protobuf(2),
    "framed protobuf": gzip.compress(b"".join(len(each).to_bytes(4) + each for each in map(protobuf, (1, 2)))),
    "jaeger": {"data": [{"traceID": TRACE, "spans": [jaeger(1), jaeger(2)]}]},
    "langfuse": {"id": TRACE, "timestamp": "2026-02-02T02:40:00Z", "observations": [observation(1), observation(2)]},
    "langfuse page": {"data": [observation(1), observation(2)], "meta": {"page": 1}},
    "langfuse lines": lines(observation(1), observation(2)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_calls_and_a_trace_given_twice_counts_once(form):
    alone, twice = imported(FORMS[form]), imported(FORMS[form], FORMS["otlp"])
    for run in (alone, twice):
        assert [(call.cost, call.started_at) for call in run.calls()] == [(PRICE, START + 1), (PRICE, START + 2)]


@pytest.mark.parametrize("window", [1, 7, 300])
def test_the_size_of_the_buffer_changes_nothing(window):
    found = [item for item in JsonStream(io.StringIO(TEXT + "\n" + TEXT), "f", window) if "spanId" in item]
    assert found == SPANS * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"name,prompt\na,b\n", r"0.json:1: not valid JSON.*OTLP as JSON.*Langfuse"),
        ({"messages": []}, "no spans were found in it; import reads"),
        (b"", "no spans were found"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "import reads"),
        (TEXT[:-300].encode(), r"0.json:\d+: "),
        (gzip.compress(TEXT.encode())[:-20], "cut short"),
        (protobuf(1)[:-9], "cut short"),
        (lines(otlp(SPANS[0]), otlp(SPANS[1] | {"startTimeUnixNano": "soon"})), "0.json:2: 'soon' is not a time"),
        (b"[" * 100_000, "nested too deep"),
        (otlp(span(1, {"http.method": "GET"})), "no span is a model call"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_file_is_refused_and_nothing_is_stored(content, message):
    with pytest.raises(UsageError, match=message):
        imported(content, store="full")
    with pytest.raises(UsageError, match="no runs"):
        Store.open()


def test_messages_that_were_sent_as_logs_join_their_span():
    def log(name, body):
        return {
            "traceId": TRACE,
            "spanId": f"{1:016x}",
            "eventName": name,
            "body": {"kvlistValue": {"values": pairs(body)}},
        }

    records = [log("gen_ai.user.message", {"content": "Hi"}), log("gen_ai.choice", {"message": {"content": "Hello"}})]
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}
    [trial] = imported(logs, otlp(SPANS[0]), logs).trials
    assert (len(trial.trace[0].messages), trial.turns[0].prompt, trial.reply) == (1, "Hi", "Hello")


def test_the_command_claims_no_verdict_and_a_second_import_costs_nothing_more():
    def command(*words):
        return CliRunner().invoke(build_app(), ["import", str(write(FORMS["otlp"])), *words], catch_exceptions=False)

    first, second = command("--json", "-"), command("--price", "claude-haiku-4-5=2,10")
    report = json.loads(first.stdout)
    assert (first.exit_code, report["kind"], report["verdict"], report["cost"]) == (0, "import", "error", "0.001094")
    assert "2 calls had been stored before" in second.stdout
    assert not any(word in second.stdout for word in ("PASS", "ERROR", "replayed"))
    assert json.loads(CliRunner().invoke(build_app(), ["cost", "--json", "-"]).stdout)["cost"] == "0.002188"


@pytest.mark.parametrize(
    "usage",
    [
        {"input": 100, "input_cached_tokens": 900, "output": 5, "output_reasoning_tokens": 20, "total": 1025},
        {"input": 1000, "input_cache_read": 900, "output": 25, "output_reasoning": 20, "total": 1025},
        {"prompt_tokens": 1000, "completion_tokens": 25, "prompt_tokens_details": {"cached_tokens": 900}},
    ],
)
def test_langfuses_buckets_add_up_to_the_whole_input(usage):
    [call] = imported([observation(1, usageDetails=usage)]).calls()
    assert (call.input_tokens, call.cache_read_tokens, call.output_tokens) == (1000, 900, 25)


def test_each_shared_export_gives_its_expected_calls(shared):
    for name, expected in json.loads((shared / "traces" / "expected.json").read_text()).items():
        run = imported(shared / "traces" / name)
        calls = list(run.calls())
        found = [(call.model, call.input_tokens, call.output_tokens, call.cache_read_tokens) for call in calls]
        assert found == [(c["model"], c["input"], c["output"], c["cache_read"]) for c in expected["calls"]], name
        assert set(expected["tools"]) == {tool for call in calls for tool in call.tools} - {"final_result"}, name
        assert run.cost.complete, name
