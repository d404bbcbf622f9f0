"""A bill split by content, from calls whose counts are worked out by hand."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taximeter.costs.analysis import CostAnalysis
from taximeter.costs.savings import Savings
from taximeter.records import Attachment, CacheBreakpoint, Call, Message, ToolCall, ToolSpec
from taximeter.wire.pricing.cache_rules import cache_rules, cacheable

RATES = {"input": 10, "output": 50, "cache_read": 1, "cache_write": 12, "cache_write_1h": 20}
ASK = Message("user", "u" * 388)
SEARCH = ToolCall("search", {"q": "x"}, "t1")
ASKED = Message("assistant", tool_calls=(SEARCH,))
FOUND = Message("tool", "r" * 400, tool_call_id="t1")


def call(sent, made=0, *messages, read=0, written=0, extra=0, **more):
    millionths = (sent - read - written) * 10 + read + written * 12 + made * 50 + extra
    counts = {"input_tokens": sent, "output_tokens": made, "cache_read_tokens": read, "cache_write_tokens": written}
    rates = {name: Decimal(rate) for name, rate in RATES.items()}
    usual = {"model": "m", "api": "messages", "system": "s" * 3600, "cost": Decimal(millionths) / 10**6, "rates": rates}
    return Call(**{**usual, **counts, "messages": messages or (ASK,), **more})


def analysed(*calls):
    return CostAnalysis([("case", calls)])


def millionths(rows):
    return {name: row.cost.dollars * 10**6 for name, row in rows.items()}


def test_a_piece_is_sized_by_the_growth_and_paid_each_time_at_its_own_rate():
    first = call(1000, 20, tool_calls=(SEARCH,), written=1000)
    # The result is 400 characters, yet 380 tokens.
    second = call(1400, 30, ASK, ASKED, FOUND, read=1000, written=400, text="Found.")
    third = call(1440, 10, ASK, ASKED, FOUND, Message("assistant", "Found."), Message("user", "ok"), read=1200)
    analysis = analysed(first, second, third)
    assert millionths(analysis.by_content()) == {
        "system": 900 * (12 + 1 + 1),
        "user": 100 * (12 + 1 + 1) + 10 * 10,
        "assistant": 20 * (12 + 1) + 30 * 10,
        "result:search": 380 * 12 + 180 * 1 + 200 * 10,
        "output": 60 * 50,
    }
    assert analysis.contexts()[second.id] == {"system": 900, "user": 100, "assistant": 20, "result:search": 380}


def test_a_changed_system_prompt_does_not_disturb_the_sizes():
    later = call(1400, 0, ASK, ASKED, FOUND, system="t" + "s" * 3599)
    assert analysed(call(1000, 20, tool_calls=(SEARCH,)), later).contexts()[later.id]["result:search"] == 380


def test_a_one_hour_write_is_the_start_of_what_was_written():
    usage = {"cache_creation": {"ephemeral_1h_input_tokens": 900}}
    rows = analysed(call(1000, written=1000, usage=usage, extra=900 * 8)).by_content()
    assert millionths(rows) == {"system": 900 * 20, "user": 100 * 12}


def test_what_was_cached_up_to_a_breakpoint_sizes_the_system_prompt():
    marked = call(1000, written=600, model="claude-sonnet-4-5", cache_breakpoints=(CacheBreakpoint("system"),))
    assert analysed(marked).contexts()[marked.id] == {"system": 600, "user": 400}


def test_an_attachment_takes_what_the_text_does_not_explain():
    shown = call(9000, 0, Message("user", "See.", attachments=(Attachment("application/pdf", "AAAA"),)))
    assert analysed(shown).contexts()[shown.id] == {"system": 900, "user": 8100}


def test_reasoning_searches_and_embeddings_have_rows_of_their_own():
    searched = call(6000, 100, reasoning_tokens=60, provider_tool_calls=(ToolCall("web_search"),), extra=10_000)
    embedded = call(50, api="embeddings", system="", messages=())
    assert millionths(analysed(searched, embedded).by_content()) == {
        "system": 9000,
        "user": 1000,
        "result:web_search": 50_000,
        "reasoning": 3000,
        "output": 2000,
        "fees": 10_500,
    }


def test_a_history_that_the_provider_holds_is_rebuilt_or_unknown():
    first = call(1000, 20, tool_calls=(SEARCH,), response_id="r1")
    second = call(1400, 0, FOUND, settings={"previous_response_id": "r1"})
    assert analysed(first, second).contexts()[second.id]["result:search"] == 380
    assert analysed(second).contexts()[second.id]["unknown"] == 500


def test_what_the_provider_compacted_is_no_longer_charged_to_its_messages():
    first = call(1000, 20, tool_calls=(SEARCH,))
    second = call(9000, 5, ASK, ASKED, FOUND, compacted=True, text="Done.")
    third = call(1100, 5, ASK, ASKED, FOUND, Message("assistant", "Done."), Message("user", "more"))
    context = analysed(first, second, third).contexts()[third.id]
    assert "result:search" not in context
    assert (context["system"], context["unknown"]) == (900, 192)


@pytest.mark.parametrize("unseen", [{"gaps": ("request",)}, {"system": "", "messages": ()}])
def test_a_request_that_was_not_kept_is_unknown(unseen):
    assert millionths(analysed(call(1000, 10, **unseen)).by_content()) == {"unknown": 10_000, "output": 500}


def test_an_unknown_cost_keeps_its_rows_a_lower_bound_and_a_rejected_attempt_is_free():
    rows = analysed(call(1000), call(1000, cost=None), call(1000, rejected=True)).by_content()
    assert millionths(rows) == {"system": 9000, "user": 1000, "unknown": 0}
    assert [row.cost.complete for row in rows.values()] == [False] * 3


def test_a_hosts_own_charge_is_shared_out_and_one_with_no_rates_is_unknown():
    assert millionths(analysed(call(1000, cost=Decimal("0.005"))).by_content()) == {"system": 4500, "user": 500}
    assert millionths(analysed(call(1000, rates={})).by_content())["unknown"] == 10_000


def test_a_tool_is_charged_its_definition_its_arguments_its_results_and_its_subagent():
    tools = (ToolSpec("search", "d" * 1144), ToolSpec("unused", "d" * 1144))
    first = call(1600, 20, tool_calls=(SEARCH,), offered_tools=tools)
    inner = call(70, system="", messages=(Message("user", "go"),), parent_id=first.id, parent_tool_call_id="t1")
    rows = millionths(analysed(first, inner, call(2000, 0, ASK, ASKED, FOUND, offered_tools=tools)).by_tool())
    assert rows["unused"] == pytest.approx(2 * 3000, rel=Decimal("0.01"))
    assert rows["search"] - rows["unused"] == 20 * 50 + 70 * 10 + 380 * 10 + 110
    assert sum(rows.values()) == 37_700


def test_a_model_priced_as_one_with_a_longer_minimum_reads_nothing():
    priced = call(1000, read=900, priced_as="anthropic:claude-haiku-4-5", extra=900 * 9)
    assert millionths(analysed(priced).by_content()) == {"system": 9000, "user": 1000}
    assert cacheable("claude-haiku-4-5", 0, 3000, 2000) == (0, 5000)


@pytest.mark.parametrize(
    ("model", "minimum"),
    [
        *[("claude-haiku-4-5-20251001", 4096), ("us.anthropic.claude-sonnet-4-20250514-v1:0", 1024)],
        *[("anthropic/claude-opus-4.7", 2048), ("claude-3-5-haiku-latest", 2048), ("claude-opus-4-8", 1024)],
        *[("claude-opus-4-20250514", 1024), ("claude-sonnet-5", 1024), ("claude-sonnet-5-5", 512)],
        *[("claude-mythos-preview", 2048), ("openai/gpt-4o-mini", 1024), ("o3", 1024), ("gemini-3.5-flash", 4096)],
        *[("gpt-oss-120b", None), ("gpt-4-turbo", None), ("gemini-2.0-flash", None), ("qwen3", None)],
    ],
)
def test_a_minimum_is_found_under_any_spelling(model, minimum):
    assert getattr(cache_rules(model, 1_798_000_000), "minimum", None) == minimum


def test_a_minimum_is_that_of_the_day():
    assert [cache_rules("gemini-2.5-flash", at).minimum for at in (1_780_000_000, 1_798_000_000)] == [1024, 2048]


_COUNT = st.none() | st.sampled_from([0, 1, 700, 3000, 5000])
_MESSAGES = st.lists(st.sampled_from([ASK, ASKED, FOUND, Message("assistant", "a"), Message("system")]), max_size=5)
_PLACE = st.builds(
    CacheBreakpoint, st.sampled_from(["tools", "system", "messages"]), st.integers(0, 6), st.none() | st.integers(0, 9)
)
_CALLS = st.builds(
    Call,
    model=st.sampled_from(["claude-sonnet-4-5", "gpt-5.6", "gpt-4o"]),
    system=st.sampled_from(["", "s" * 50, "s" * 49 + "t"]),
    messages=_MESSAGES.map(tuple),
    offered_tools=st.lists(st.sampled_from([ToolSpec("search", "d"), ToolSpec("b", "d")]), max_size=2).map(tuple),
    text=st.sampled_from(["", "a"]),
    tool_calls=st.sampled_from([(), (SEARCH,)]),
    **dict.fromkeys(("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"), _COUNT),
    reasoning_tokens=_COUNT,
    cost=st.none() | st.decimals(0, 1, places=9),
    rates=st.sampled_from([{}, call(1).rates]),
    compacted=st.booleans(),
    cache_breakpoints=st.none() | st.lists(_PLACE, max_size=2).map(tuple),
)


@given(st.lists(_CALLS, max_size=6))
def test_the_rows_add_up_to_the_bill_whatever_the_calls(calls):
    analysis = analysed(*calls)
    for rows in (analysis.by_content(), analysis.by_tool()):
        assert sum(row.cost.dollars for row in rows.values()) == analysis.cost.dollars
        assert all(row.cost.dollars >= 0 for row in rows.values())
    assert [sum(analysis.contexts()[c.id].values()) for c in calls] == [c.input_tokens or 0 for c in calls]
    assert Savings(analysis).dollars <= analysis.cost.dollars
