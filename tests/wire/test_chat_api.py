from decimal import Decimal

import pytest
from support.wire_samples import STREAMS, URLS, USAGE_CHUNK, chunk, completion, price, read, sse

from taximeter.records import ToolCall
from taximeter.wire.shapes import Fault, Usage

CALL = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": "{}"}}
OPENROUTER = "https://openrouter.ai/api/v1/chat/completions"


def tokens(sent, made, **more):
    return {"prompt_tokens": sent, "completion_tokens": made, **more}


@pytest.mark.parametrize(
    "cached",
    [
        {"prompt_tokens_details": {"cached_tokens": 17817}},
        {"num_cached_tokens": 17817},
        {"prompt_cache_hit_tokens": 17817},
    ],
)
def test_the_cache_is_counted_once_whatever_its_name(cached):
    assert price(read("chat", completion(tokens(17903, 100, **cached)))).cost == Decimal("0.0023677")


def test_reasoning_is_counted_once():
    parsed = read("chat", completion(tokens(2008, 266, completion_tokens_details={"reasoning_tokens": 261})))
    assert (parsed.usage.reasoning_tokens, price(parsed).cost) == (261, Decimal("0.003338"))


def test_tokens_that_only_the_total_has_are_reasoning():
    usage = read("chat", completion(tokens(35, 12, total_tokens=109))).usage
    assert usage == Usage(input_tokens=35, output_tokens=74, reasoning_tokens=62)


def test_cache_counts_above_the_input_have_no_price():
    usage = tokens(2168, 100, prompt_tokens_details={"cached_tokens": 2161, "cache_write_tokens": 2161})
    assert price(read("chat", completion(usage))).cost is None


def test_the_service_tier_selects_the_rates():
    body = {**completion(tokens(1000, 100), "gpt-4o"), "service_tier": "priority"}
    assert price(read("chat", body), URLS["chat"]).cost == Decimal("0.00595")


@pytest.mark.parametrize(
    ("url", "reported", "expected"),
    [
        (OPENROUTER, {"cost": 0.0123}, "0.0123"),
        (OPENROUTER, {"cost": 0}, "0"),
        (OPENROUTER, {"cost": 0.001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.02}}, "0.021"),
        (OPENROUTER, {"cost": 0.02, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.02}}, "0.02"),
        (OPENROUTER, {"cost": 0, "is_byok": True}, "0.000547"),
        ("https://gateway.example/v1", {"cost": {"total_cost": 0.5}}, "0.5"),
        ("https://gateway.example/v1", {"cost": 0}, "0.000547"),
        ("https://gateway.example/v1", {"cost": -1}, "0.000547"),
    ],
)
def test_a_reported_charge_is_preferred_when_it_can_be_believed(url, reported, expected):
    parsed = read("chat", completion(tokens(312, 47, **reported), "anthropic/claude-haiku-4.5"))
    assert price(parsed, url).cost == Decimal(expected)


@pytest.mark.parametrize(
    ("finish_reason", "fields", "expected"),
    [
        ("stop", {"content": "Hi"}, "end_turn"),
        ("stop", {"tool_calls": [CALL]}, "tool_use"),
        ("", {"tool_calls": [CALL]}, "tool_use"),
        ("function_call", {"function_call": CALL["function"]}, "tool_use"),
        ("length", {"tool_calls": [CALL]}, "max_tokens"),
        ("content_filter", {}, "refusal"),
        ("stop", {"refusal": "No."}, "refusal"),
    ],
)
def test_stop_reasons_are_put_in_one_vocabulary(finish_reason, fields, expected):
    parsed = read("chat", completion(finish_reason=finish_reason, **fields))
    assert (parsed.stop_reason, parsed.raw_stop_reason) == (expected, finish_reason)


def test_optional_objects_filled_with_empty_strings_mean_nothing():
    blank = {"name": "", "arguments": ""}
    assert read("chat", completion(content="Hi", function_call=blank)).message.tool_calls == ()
    parsed = read("chat", completion(tool_calls=[{**CALL, "custom": {"name": "", "input": ""}}], function_call=blank))
    assert parsed.message.tool_calls == (ToolCall("add", {}, "c1"),)
    assert parsed.native == {"role": "assistant", "content": None, "tool_calls": [CALL]}


def test_a_stream_with_no_usage_is_complete_but_unpriced():
    parsed = read("chat", sse(chunk(content="Hi"), chunk("stop"), "[DONE]"))
    assert (parsed.complete, parsed.usage, price(parsed).cost) == (True, None, None)


@pytest.mark.parametrize(
    "ending", [[USAGE_CHUNK, {"choices": [], "usage": None}], [{"choices": [], "x_groq": {"usage": tokens(312, 47)}}]]
)
def test_usage_is_found_before_a_null_and_under_x_groq(ending):
    assert price(read("chat", sse(chunk("stop"), *ending, "[DONE]"))).cost == Decimal("0.000547")


def test_a_stream_may_close_without_done_once_it_has_finished_and_been_counted():
    assert read("chat", sse(*STREAMS["chat"][:-1])).complete
    assert not read("chat", sse(*STREAMS["chat"][:-2])).complete


def test_parallel_calls_are_told_apart_by_index_or_else_by_id():
    def piece(arguments, name=None, **keys):
        return chunk(tool_calls=[{**keys, "function": {"name": name, "arguments": arguments}}])

    by_index = [piece("[1", "f", index=0, id="a"), piece("[2", "f", index=1, id="b"), piece("]", index=0)]
    by_id = [piece("[1", "f", id="a"), piece("]", "f", id="a"), piece("[2", "f", id="b")]
    for events in ([*by_index, piece("]", index=1)], [*by_id, piece("]")]):
        assert read("chat", sse(*events)).message.tool_calls == (ToolCall("f", [1], "a"), ToolCall("f", [2], "b"))


def test_only_the_first_choice_is_the_reply():
    other = {"choices": [{"index": 1, "delta": {"content": "no"}}]}
    assert read("chat", sse(other, chunk(content="yes"), other)).message.text == "yes"


def test_what_hosts_need_sent_back_is_gathered_from_a_stream():
    signed = {"google": {"thought_signature": "sig"}}
    events = [
        chunk(reasoning_content="H", reasoning_details=[{"type": "reasoning.text", "index": 0, "text": "H"}]),
        chunk(reasoning_content="m", reasoning_details=[{"type": "reasoning.text", "index": 0, "text": "m"}]),
        chunk(reasoning_details=[{"type": "reasoning.text", "index": 0, "signature": "s"}]),
        chunk(tool_calls=[{"index": 0, **CALL, "extra_content": signed}]),
    ]
    assert read("chat", sse(*events)).native == {
        "role": "assistant",
        "content": None,
        "reasoning_content": "Hm",
        "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "Hm", "signature": "s"}],
        "tool_calls": [{**CALL, "extra_content": signed}],
    }


def test_thinking_parts_in_the_content_are_reasoning():
    thought = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}]
    parsed = read("chat", sse(chunk(content=thought), chunk(content="Hi")))
    assert (parsed.reasoning, parsed.message.text) == ("Hmm.", "Hi")


def test_an_error_chunk_is_a_fault_and_its_usage_is_kept():
    parsed = read("chat", sse(chunk(content="H"), {**USAGE_CHUNK, "error": {"code": 502, "message": "Gone"}}, "[DONE]"))
    assert (parsed.fault, parsed.stop_reason) == (Fault("transient", "Gone"), None)
    assert price(parsed).cost == Decimal("0.000547")


def test_an_error_in_a_whole_200_is_a_fault():
    assert read("chat", {"error": {"code": 429, "message": "Busy"}}).fault == Fault("transient", "Busy")
    assert read("chat", completion(finish_reason="error")).fault.kind == "transient"


def test_an_infinite_log_probability_does_not_lose_the_bill():
    assert read("chat", {**completion(tokens(312, 47)), "logprob": float("-inf")}).usage.input_tokens == 312
