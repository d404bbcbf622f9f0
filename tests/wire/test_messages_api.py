from decimal import Decimal

import pytest
from support.wire_samples import HAIKU, STREAMS, URLS, block, message, message_events, price, read, sse

from taximeter.wire.shapes import Fault


def cost(parsed):
    return price(parsed, URLS["messages"]).cost


def tokens(sent, made, **more):
    return {"input_tokens": sent, "output_tokens": made, **more}


def test_the_cache_is_counted_once():
    parsed = read("messages", message(tokens(5, 100, cache_read_input_tokens=128955, cache_creation_input_tokens=1253)))
    assert (parsed.usage.input_tokens, cost(parsed)) == (130213, Decimal("0.01496675"))


def test_each_cache_lifetime_has_its_rate_streamed_or_not():
    split = {"ephemeral_5m_input_tokens": 600, "ephemeral_1h_input_tokens": 400}
    usage = tokens(0, 0, cache_creation_input_tokens=1000, cache_creation=split)
    stream = sse(*message_events(start=usage, end=tokens(0, 0, cache_creation_input_tokens=1000)))
    assert cost(read("messages", message(usage))) == cost(read("messages", stream)) == Decimal("0.00155")


def test_stream_counters_are_totals_and_not_increments():
    assert cost(read("messages", sse(*message_events(start=tokens(25, 1), end=tokens(25, 15))))) == Decimal("0.0001")


def test_a_later_zero_overwrites_a_count_and_a_null_does_not():
    start, end = tokens(25, 1, cache_read_input_tokens=900), tokens(None, 15, cache_read_input_tokens=0)
    assert read("messages", sse(*message_events(start=start, end=end))).usage.input_tokens == 25


def test_server_compaction_is_added():
    iterations = [tokens(180000, 3500, type="compaction"), tokens(23000, 1000, type="message")]
    parsed = read("messages", message(tokens(23000, 1000, iterations=iterations)))
    assert (cost(parsed), parsed.compacted) == (Decimal("0.2255"), True)
    assert (parsed.usage.input_tokens, parsed.context_tokens) == (203000, 23000)


@pytest.mark.parametrize(("advisor", "expected"), [("claude-opus-4-8", Decimal("0.008047")), ("made-up-9", None)])
def test_an_advisor_is_billed_at_its_own_rates(advisor, expected):
    iterations = [tokens(312, 47, type="message"), tokens(1000, 100, type="advisor_message", model=advisor)]
    assert cost(read("messages", message(tokens(312, 47, iterations=iterations)))) == expected


def test_short_runs_do_not_add_up_to_a_long_context():
    usage = tokens(300000, 0, iterations=[tokens(150000, 0, type="message")] * 2)
    parsed = read("messages", message(usage, "claude-sonnet-4-5"))
    assert (cost(parsed), parsed.context_tokens) == (Decimal("0.9"), 150000)


def test_a_fallback_changes_the_model_and_both_attempts_are_billed():
    handover = {"type": "fallback", "from": {"model": "claude-opus-4-8"}, "to": {"model": HAIKU}}
    iterations = [
        tokens(1000, 100, type="message", model="claude-opus-4-8"),
        tokens(312, 47, type="fallback_message", model=HAIKU),
    ]
    events = message_events(block(0, handover), model="claude-opus-4-8", end=tokens(312, 47, iterations=iterations))
    parsed = read("messages", sse(*events))
    assert (parsed.model, cost(parsed)) == (HAIKU, Decimal("0.008047"))


def test_fast_mode_is_kept_from_the_start_of_a_stream_and_costs_more():
    def streamed(speed):
        return cost(read("messages", sse(*message_events(start=tokens(312, 1, speed=speed), model="claude-opus-5"))))

    assert streamed("fast") > streamed("standard")


def test_searches_add_their_fee_and_fetches_do_not():
    usage = tokens(312, 47, server_tool_use={"web_search_requests": 2, "web_fetch_requests": 3})
    assert cost(read("messages", message(usage))) == Decimal("0.020547")


@pytest.mark.parametrize("stop_reason", ["refusal", "pause_turn", "max_tokens", "not_invented_yet"])
def test_a_stop_reason_is_kept_and_a_server_tool_is_not_a_tool_call(stop_reason):
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "q"}}
    parsed = read("messages", message(tokens(312, 47), content=[search], stop_reason=stop_reason))
    assert (parsed.stop_reason, parsed.message.tool_calls, parsed.fault) == (stop_reason, (), None)
    assert parsed.native == {"role": "assistant", "content": [search]}


def test_a_stream_gives_back_its_thinking_with_the_signature():
    assert read("messages", sse(*STREAMS["messages"])).native["content"] == [
        {"type": "thinking", "thinking": "Hmm.", "signature": "sig"},
        {"type": "text", "text": "Café ☕"},
        {"type": "tool_use", "id": "c1", "name": "add", "input": {"a": 1}},
    ]


def test_citations_and_a_compaction_summary_are_gathered_and_empty_text_is_not_sent_back():
    events = message_events(
        block(0, {"type": "compaction", "content": None}, {"type": "compaction_delta", "content": "So far"}),
        block(1, {"type": "text", "text": ""}),
        block(2, {"type": "text", "text": "Yes"}, {"type": "citations_delta", "citation": {"url": "u"}}),
    )
    parsed = read("messages", sse(*events))
    assert (parsed.message.text, parsed.compacted) == ("Yes", True)
    assert parsed.native["content"] == [
        {"type": "compaction", "content": "So far"},
        {"type": "text", "text": "Yes", "citations": [{"url": "u"}]},
    ]


def test_malformed_arguments_stay_text_and_an_abandoned_block_is_dropped():
    call, half = {"type": "tool_use", "id": "c1", "name": "add"}, {"type": "input_json_delta", "partial_json": '{"a'}
    parsed = read("messages", sse(*message_events(block(0, call, half), block(1, call, half, incomplete=True))))
    assert [each.arguments for each in parsed.message.tool_calls] == ['{"a']
    assert parsed.native["content"] == [{**call, "input": {}}]


def test_an_error_in_the_stream_keeps_the_provisional_usage_as_a_lower_bound():
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    parsed = read("messages", sse(STREAMS["messages"][0], error))
    assert (parsed.fault, parsed.complete) == (Fault("transient", "Overloaded"), False)
    assert cost(parsed) == Decimal("0.000317")


def test_a_gateways_done_does_not_finish_a_broken_stream():
    assert not read("messages", sse(STREAMS["messages"][0], "[DONE]")).complete
