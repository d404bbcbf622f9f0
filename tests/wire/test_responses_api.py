from decimal import Decimal

import pytest
from support.wire_samples import HAIKU, OUTPUT_ITEMS, STREAMS, URLS, price, read, response, sse

from taximeter.records import ToolCall
from taximeter.wire.requests import read_request
from taximeter.wire.shapes import Fault

TOKENS = Decimal("0.00125")  # 312 + 47 on gpt-4o


def cost(body):
    return price(read("responses", body), URLS["responses"]).cost


def test_the_compaction_endpoint_is_a_priced_call_with_no_reply():
    kept = [{"type": "message", "role": "user", "content": "Hi"}, {"type": "compaction", "encrypted_content": "x"}]
    usage = {"input_tokens": 312, "output_tokens": 47}
    parsed = read("responses", {"id": "cmp_1", "object": "response.compaction", "output": kept, "usage": usage})
    assert (parsed.compacted, parsed.complete, parsed.message.text) == (True, True, "")
    assert price(parsed, requested=HAIKU).cost == Decimal("0.000547")


def test_searches_are_counted_from_the_items_unless_the_response_counts_them():
    items = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page", "search")]
    assert cost(response([*items, {"type": "file_search_call"}])) == TOKENS + Decimal("0.0225")
    assert cost(response(items, tool_usage={"web_search": {"num_requests": 3}})) == TOKENS + Decimal("0.03")


def test_the_image_tool_is_billed_as_its_own_model():
    image = {"input_tokens": 100, "output_tokens": 1000, "output_tokens_details": {"image_tokens": 1000}}
    body = response(tool_usage={"image_gen": image}, tools=[{"type": "image_generation", "model": "gpt-image-1"}])
    assert cost(body) == TOKENS + Decimal("0.0405")


def test_cache_writes_cost_extra():
    usage = {"input_tokens": 4020, "output_tokens": 5, "input_tokens_details": {"cache_write_tokens": 4012}}
    assert cost(response(model="gpt-5.6-sol", usage=usage)) == Decimal("0.025265")


@pytest.mark.parametrize(
    ("reason", "expected"), [("max_output_tokens", "max_tokens"), ("content_filter", "refusal"), ("steered", "steered")]
)
def test_a_response_that_stopped_early_is_whole_and_billed(reason, expected):
    body = response(OUTPUT_ITEMS, "incomplete", incomplete_details={"reason": reason})
    stream = sse({"type": "response.incomplete", "response": body})
    parsed = read("responses", stream)
    assert (parsed.stop_reason, parsed.raw_stop_reason, parsed.complete) == (expected, "incomplete", True)
    assert cost(stream) == TOKENS


def test_a_failed_response_is_a_fault():
    body = response(status="failed", error={"code": "server_error", "message": "Oops"})
    assert read("responses", sse({"type": "response.failed", "response": body})).fault == Fault("transient", "Oops")


def test_an_error_event_is_a_fault():
    error = {"type": "error", "code": "insufficient_quota", "message": "No credit"}
    parsed = read("responses", sse(STREAMS["responses"][0], error))
    assert (parsed.fault, parsed.complete) == (Fault("quota", "No credit"), False)


def test_a_queued_background_response_is_unpriced_and_not_free():
    body = response(status="queued", usage=None)
    assert (read("responses", body).stop_reason, cost(body)) == ("queued", None)


def test_a_refusal_is_the_reply():
    parsed = read("responses", response([{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]))
    assert (parsed.stop_reason, parsed.message.text) == ("refusal", "No.")


def test_a_final_event_with_no_output_keeps_the_streamed_items():
    events = [*STREAMS["responses"][:-1], {"type": "response.completed", "response": response()}]
    assert read("responses", sse(*events)).message == read("responses", response(OUTPUT_ITEMS)).message


def test_only_tools_that_the_caller_runs_are_calls_and_the_echo_reads_the_same():
    items = [
        *OUTPUT_ITEMS,
        {"type": "tool_search_call", "execution": "server", "arguments": {}},
        {"type": "tool_search_output", "execution": "server", "tools": []},
        {"type": "shell_call", "call_id": "s", "environment": {"type": "container_reference"}},
        {"type": "shell_call_output", "call_id": "s", "output": []},
        {"type": "custom_tool_call", "call_id": "c2", "name": "sql", "input": "42"},
        {"type": "shell_call", "call_id": "c3", "action": {"commands": ["ls"]}},
    ]
    turn = read("responses", response(items)).message
    assert turn.tool_calls[1:] == (ToolCall("sql", "42", "c2"), ToolCall("shell", {"commands": ["ls"]}, "c3"))
    assert read_request("responses", {"input": items}).messages == (turn,)
