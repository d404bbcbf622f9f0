import pickle
from datetime import UTC, datetime
from decimal import Decimal, localcontext

import genai_prices
import pytest
from genai_prices.data import providers
from hypothesis import given, settings
from hypothesis import strategies as st
from support.wire_samples import AT, GATEWAY, HAIKU, URLS, price

from taximeter.errors import UsageError
from taximeter.wire.prices import Pricer
from taximeter.wire.pricing import table
from taximeter.wire.shapes import ParsedResponse, Part, Price, Usage

A = Usage(input_tokens=312, output_tokens=47)
COST_OF_A = Decimal("0.000547")
OLLAMA = "http://localhost:11434/v1/chat/completions"
OWN = {"Mine": {"input": 0.1, "output": "0.3"}}
COST_AT_OWN = Decimal("0.0000453")
ENTRIES = [table.PriceEntry(provider, model) for provider in providers for model in provider.models]
CHANGING = [entry for entry in ENTRIES if isinstance(entry.model.prices, list) or entry.model.price_variants]
TIERS = [None, ("service_tier", "flex"), ("service_tier", "priority"), ("service_tier", "odd"), ("speed", "fast")]


def call_a(model, **fields):
    return ParsedResponse(model=model, usage=A, **fields)


def test_a_price_is_exact_and_says_where_it_came_from():
    with localcontext(prec=2):
        found = price(call_a(f"{HAIKU}-20251001"), URLS["messages"], HAIKU)
    assert (str(found.cost), found.provider, found.priced_as) == ("0.000547", "anthropic", None)
    rates = {"input": "1", "output": "5", "cache_read": "0.1", "cache_write": "1.25", "cache_write_1h": "2"}
    assert found.rates == {name: Decimal(rate) for name, rate in rates.items()}


@settings(max_examples=250)
@given(
    entry=st.sampled_from(ENTRIES) | st.sampled_from(CHANGING),
    minute=st.integers(int(AT) // 60 - 600_000, int(AT) // 60 + 100_000),
    tier=st.sampled_from(TIERS),
    sent=st.integers(1, 900_000) | st.sampled_from([100_000, 100_001, 128_001, 200_000, 200_001, 272_000, 272_001]),
    made=st.integers(1, 9000),
    eighths=st.tuples(*[st.integers(0, 4)] * 3),
    searches=st.sampled_from([0, 0, 0, 2]),
)
def test_the_cached_arithmetic_equals_genai_prices(entry, minute, tier, sent, made, eighths, searches):
    at = minute * 60 + 59.5
    read, written = sent * eighths[0] // 8, sent * eighths[1] // 8
    counts = {"input_tokens": sent, "output_tokens": made, "cache_read_tokens": read, "cache_write_tokens": written}
    extras = {"cache_write_1h_tokens": written * eighths[2] // 4, "web_searches": searches}
    extras = {name: count for name, count in extras.items() if count}
    theirs = entry.model.calc_price(
        genai_prices.Usage(**counts, **extras),
        entry.provider,
        genai_request_timestamp=datetime.fromtimestamp(at, UTC),
        price_context=dict([tier]) if tier else None,
    )
    tariff = entry.tariff(at, tier, sent)
    ours = tariff and tariff.cost(Part(Usage(**counts), extras=extras))
    if ours is None:
        needed = ["input_mtok", "output_mtok", *(["web_searches_kcount"] if searches else [])]
        assert any(getattr(theirs.model_price, key) is None for key in needed)
    else:
        assert ours == theirs.total_price


def test_a_price_follows_the_hour_and_the_long_context_cliff():
    deepseek = [
        price(call_a("deepseek-v4-flash"), "https://api.deepseek.com", at=AT - ago).cost for ago in (7200, 7201)
    ]
    assert deepseek[1] == 2 * deepseek[0]
    long = [
        price(ParsedResponse(model="claude-sonnet-4-5", usage=Usage(input_tokens=n))).cost for n in (200_000, 200_001)
    ]
    assert long == [Decimal("0.6"), Decimal("1.200006")]


def test_a_run_named_by_the_alias_of_the_model_that_answered_keeps_its_tier():
    fast = {"tier": ("speed", "fast")}
    named = call_a("claude-opus-5-20260101", parts=(Part(A, "claude-opus-5"),), **fast)
    assert price(named) == price(call_a("claude-opus-5", **fast)) != price(call_a("claude-opus-5"))


def test_audio_is_priced_at_its_own_rate():
    extras = {"input_audio_tokens": 300, "output_audio_tokens": 40}
    usage = genai_prices.Usage(input_tokens=312, output_tokens=47, **extras)
    theirs = genai_prices.calc_price(usage, "gpt-audio", provider_id="openai").total_price
    assert price(call_a("gpt-audio", parts=(Part(A, extras=extras),))).cost == theirs > price(call_a("gpt-audio")).cost


@pytest.mark.parametrize(
    "model", [HAIKU, f"{HAIKU}-20251001", f"anthropic/{HAIKU}", "GPT-4o", "gpt-4o-2024-08-06", "o3", "gemini-2.5-pro"]
)
def test_behind_a_gateway_an_unambiguous_name_is_priced(model):
    assert price(call_a(model)).cost > 0


@pytest.mark.parametrize(
    "model", ["made-up-9", "deepseek-r1:8b", "llama", "gpt-oss", "gpt-oss-20b", f"{HAIKU}-bogus", "me/gpt-4o", ""]
)
def test_behind_a_gateway_any_other_name_is_unknown(model):
    assert price(call_a(model)).cost is None
    assert not Pricer().can_price(url=GATEWAY, api="chat", requested_model=model)


@pytest.mark.parametrize("url", [GATEWAY, URLS["chat"]])
def test_the_requested_name_counts_only_when_no_other_model_answered(url):
    assert price(call_a(""), url, "gpt-4o").cost == price(call_a("gpt-4o-2031-01-01"), url, "gpt-4o").cost > 0
    assert price(call_a("llama-3.gguf"), url, "gpt-4o").cost is None


@pytest.mark.parametrize(
    ("url", "model"),
    [
        ("https://api.cerebras.ai/v1/chat/completions", "qwen-3-coder-480b"),
        ("https://acme.snowflakecomputing.com/api/v2/cortex/v1/chat/completions", HAIKU),
        ("https://ollama.com/v1/chat/completions", "gpt-oss:20b"),
        (OLLAMA, "gpt-oss:120b-cloud"),
    ],
)
def test_an_entry_with_no_rates_or_a_resellers_price_is_unknown(url, model):
    assert price(call_a(model), url).cost is None


def test_bedrock_is_priced_by_the_regional_name_in_the_request():
    requested, url = (
        f"us.anthropic.{HAIKU}-20251001-v1:0",
        "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/invoke",
    )
    assert price(call_a(f"{HAIKU}-20251001"), url, requested).cost == COST_OF_A * Decimal("1.1")


@pytest.mark.parametrize(
    ("url", "provider", "model", "cost"),
    [
        (GATEWAY, "local", "gpt-4o", 0),
        ("http://box.example:11434/v1", "ollama", "qwen3", 0),
        (OLLAMA, None, "deepseek-r1:8b", 0),
        ("", "scripted", "scripted", 0),
        ("", "scripted", "pretend", 0),
        ("", "scripted", HAIKU, COST_OF_A),
        ("", None, "ollama:qwen3:8b", 0),
        ("", None, HAIKU, COST_OF_A),
        ("", None, f"anthropic:{HAIKU}", COST_OF_A),
        ("", None, "cerebras:gpt-oss-120b", Decimal("0.00014445")),
        ("", None, "nobody:nothing", None),
    ],
)
def test_local_scripted_and_hand_recorded_models(url, provider, model, cost):
    assert price(call_a(model), url, model, provider=provider).cost == cost


@pytest.mark.parametrize(("answered", "requested"), [("mine", "x"), ("x", "MINE"), ("mine-20260101", "x")])
def test_own_rates_match_either_name_and_beat_a_free_model_or_a_charge(answered, requested):
    assert price(call_a(answered, charge=Decimal(9)), OLLAMA, requested, Pricer(OWN)).cost == COST_AT_OWN


def test_own_cache_rates_default_to_the_next_wider_rate():
    usage = Usage(input_tokens=10, cache_read_tokens=2, cache_write_tokens=5)
    parsed = ParsedResponse(model="m", usage=usage, parts=(Part(usage, extras={"cache_write_1h_tokens": 1}),))
    pricer = Pricer({"openai:m": {"input": 1, "output": 0, "cache_write": 3}})
    assert price(parsed, pricer=pricer).cost == Decimal("0.00002")


def test_a_search_at_own_rates_takes_its_fee_from_the_table_or_is_unknown():
    pricer, parts = Pricer({**OWN, HAIKU: OWN["Mine"]}), (Part(A, extras={"web_searches": 1}),)
    assert price(call_a(HAIKU, parts=parts), pricer=pricer).cost == COST_AT_OWN + Decimal("0.01")
    assert price(call_a("mine", parts=parts), pricer=pricer).cost is None


@pytest.mark.parametrize(
    ("name", "cost"), [(HAIKU, COST_OF_A), (f"anthropic:{HAIKU}", COST_OF_A), ("mine", COST_AT_OWN)]
)
def test_price_as_prices_any_model_and_says_so_even_after_pickling(name, cost):
    pricer = pickle.loads(pickle.dumps(Pricer(OWN, name)))
    found = price(call_a("qwen", charge=Decimal(9)), pricer=pricer, provider="local")
    assert (found.cost, found.priced_as, pricer.overrides("anything")) == (cost, name, True)


def test_it_is_known_beforehand_whether_a_call_will_have_a_price():
    pricer = Pricer(OWN)
    assert pricer.can_price(url=GATEWAY, api="chat", requested_model="mine")
    assert pricer.can_price(url=URLS["messages"], api="messages", requested_model=HAIKU)
    assert pricer.can_price(url="https://openrouter.ai/api/v1/responses", api="responses", requested_model="new")
    embeddings = "https://api.openai.com/v1/embeddings"
    assert pricer.can_price(url=embeddings, api=None, requested_model="mine")
    assert not pricer.can_price(url=embeddings, api=None, requested_model="text-embedding-3-small")
    assert (pricer.overrides("mine"), pricer.overrides(HAIKU)) == (True, False)


def test_own_rates_of_an_undated_name_replace_the_recorded_price_of_the_dated_model():
    assert not Pricer(OWN).keeps(Price(cost=Decimal(1)), "mine-2025-10-01")


def test_an_impossible_time_gives_no_price_and_no_exception():
    assert price(call_a(HAIKU), at=float("nan")).cost is None


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"prices": ["m"]}, "expected a mapping"),
        ({"prices": {7: {}}}, "expected a model's name"),
        ({"prices": {"m": 3}}, "expected rates such as"),
        ({"prices": {"m": {"input": 1}}}, "'output' rate is missing"),
        ({"prices": {"m": {"inptu": 1}}}, "unknown rate 'inptu'; did you mean 'input'"),
        ({"prices": {"m": {"input": -1}}}, "must not be negative"),
        *(({"prices": {"m": {"input": value}}}, "must be a number") for value in ("1 USD", True, None, float("inf"))),
        ({"prices": {"m": {"input": "1e999"}}}, "out of range"),
        ({"prices": {**OWN, "mine": {}}}, "given twice"),
        ({"price_as": "claude-haiku-45"}, f"did you mean '{HAIKU}'"),
        ({"price_as": f"anthropic:{HAIKU}-bogus"}, "no rates are known"),
        ({"price_as": "cerebras:qwen-3-coder-480b"}, "no rates are known"),
        ({"price_as": ""}, "no rates are known"),
    ],
)
def test_bad_rates_and_names_are_refused(arguments, complaint):
    with pytest.raises(UsageError, match=complaint):
        Pricer(**arguments)
