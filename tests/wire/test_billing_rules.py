"""What changes a price beyond the table's rates, and the most that a request can cost."""

import time
from decimal import Decimal

import pytest
from support.wire_forms import BEDROCK, GEMINI, conversed, generated
from support.wire_samples import (
    AT,
    HAIKU,
    URLS,
    USAGE_CHUNK,
    chunk,
    completion,
    message,
    message_events,
    price,
    read,
    sse,
)

from taximeter.grade.pricing import repriced
from taximeter.records import Call
from taximeter.wire.prices import Pricer
from taximeter.wire.shapes import Price

AZURE = "https://acme.openai.azure.com/openai/deployments/prod/chat/completions"
CHAT_USAGE = {"prompt_tokens": 10_000, "completion_tokens": 1000}
OPUS = "claude-opus-4-6"


def vertex(location, model):
    return f"https://aiplatform.googleapis.com/v1/projects/p/locations/{location}/publishers/x/models/{model}:predict"


@pytest.mark.parametrize(
    ("host", "model", "cost"),
    [("eu.api", "gpt-5.4", "0.044"), ("api", "gpt-5.4", "0.04"), ("us.api", "gpt-4o", "0.035")],
)
def test_openais_regional_hosts_cost_more_for_newer_models(host, model, cost):
    priced = price(read("chat", completion(CHAT_USAGE, model)), f"https://{host}.openai.com/v1/chat/completions")
    assert (priced.cost, priced.provider) == (Decimal(cost), "openai")


@pytest.mark.parametrize(
    ("model", "factor"),
    [(HAIKU, "1.1"), ("claude-3-7-sonnet", "1"), ("gemini-3.5-flash", "1.1"), ("gemini-2.5-pro", "1")],
)
def test_vertexs_regions_cost_more_for_newer_models(model, factor):
    parsed = read("chat", completion(CHAT_USAGE, model))
    assert price(parsed, vertex("eu", model)).cost == price(parsed, vertex("global", model)).cost * Decimal(factor)


def test_anthropics_us_only_inference_costs_more_for_tokens_and_not_for_searches():
    usage = {"input_tokens": 1000, "output_tokens": 1000, "server_tool_use": {"web_search_requests": 1}}
    costs = [price(read("messages", message(usage | {"inference_geo": geo}, OPUS))).cost for geo in ("global", "us")]
    assert costs == [Decimal("0.04"), Decimal("0.043")]


@pytest.mark.parametrize(("tier", "factor"), [("flex", "0.5"), ("priority", "1.75"), ("default", "1")])
def test_bedrocks_tiers(tier, factor):
    parsed = read("converse", conversed({"text": "a"}, serviceTier={"type": tier}))
    cost = price(parsed, f"{BEDROCK}/converse", "us.anthropic.claude-haiku-4-5-20251001-v1:0").cost
    assert cost == Decimal("0.0006017") * Decimal(factor)


def test_bedrocks_hour_long_cache_and_a_foundation_models_arn():
    usage = {"inputTokens": 0, "outputTokens": 0, "cacheWriteInputTokens": 1000}
    parsed = read("converse", conversed(usage=usage | {"cacheDetails": [{"ttl": "1h", "inputTokens": 1000}]}))
    arn = "arn:aws:bedrock:us-east-1::foundation-model/anthropic.claude-haiku-4-5-20251001-v1:0"
    assert price(parsed, f"{BEDROCK}/converse", arn).cost == Decimal("0.0022")


@pytest.mark.parametrize("model", ["gemini-3.5-flash", "gemini-4-hydrogen"])
def test_geminis_flex_is_half_price_whether_or_not_the_table_has_it(model):
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 1000}
    standard, flex = (
        price(read("gemini", generated(usage=usage | {"serviceTier": tier}, model=model)), f"{GEMINI}:generateContent")
        for tier in ("standard", "flex")
    )
    assert flex.cost * 2 == standard.cost


def test_geminis_details_that_do_not_add_up_still_give_a_price():
    details = [{"modality": "AUDIO", "tokenCount": 900}, {"modality": "IMAGE", "tokenCount": 900}]
    usage = {"promptTokenCount": 1000, "cachedContentTokenCount": 600, "promptTokensDetails": details}
    assert price(read("gemini", generated(usage=usage, model="gemini-2.0-flash"))).cost > 0


@pytest.mark.parametrize("usage", [{"cost_in_usd_ticks": 215_000_000}, {"estimated_cost": 0.0215}])
def test_a_charge_that_the_host_reports_is_the_cost(usage):
    parsed = read("chat", completion(CHAT_USAGE | usage, "grok-4.3"))
    assert price(parsed, "https://api.x.ai/v1/chat/completions").cost == Decimal("0.0215")


@pytest.mark.parametrize(
    ("category", "output", "billed"),
    [
        *((category, 0, False) for category in ("cyber", "cryptanalysis", "general_harms", None)),
        *((category, 0, True) for category in ("bio", "frontier_llm", "reasoning_extraction", "not_invented_yet")),
        ("cyber", 5, True),
    ],
)
def test_a_refusal_before_any_output_is_free_in_some_categories(category, output, billed):
    details, usage = {"type": "refusal", "category": category}, {"input_tokens": 1000, "output_tokens": output}
    cost = Decimal("0.005") + output * Decimal("0.000025") if billed else 0
    refused = read("messages", message(usage, OPUS, stop_reason="refusal") | {"stop_details": details})
    assert (price(refused).cost, refused.usage.input_tokens) == (cost, 1000)

    answer = {"input_tokens": 312, "output_tokens": 47}
    runs = [{"type": "message", "model": OPUS, **usage}, {"type": "fallback_message", "model": HAIKU, **answer}]
    hop = {"type": "fallback", "from": {"model": OPUS}, "to": {"model": HAIKU}, "trigger": details}
    fell_back = read("messages", message(answer | {"iterations": runs}, content=[hop]))
    assert price(fell_back).cost == cost + Decimal("0.000547")


@pytest.mark.parametrize(("sent", "made"), [(0, 0), (0, 5), (5, 0)])
def test_a_count_of_zero_beside_an_answer_is_unknown(sent, made):
    bodies = {
        "chat": completion({"prompt_tokens": sent, "completion_tokens": made}, content="a"),
        "messages": message({"input_tokens": sent, "output_tokens": made}, content=[{"type": "text", "text": "a"}]),
        "gemini": generated({"text": "a"}, usage={"promptTokenCount": sent, "candidatesTokenCount": made}),
        "converse": conversed({"text": "a"}, usage={"inputTokens": sent, "outputTokens": made}),
    }
    for api, body in bodies.items():
        parsed = read(api, body)
        counts = parsed.token_counts()
        assert (counts["input_tokens"], counts["output_tokens"]) == (sent or None, made or None), api
        assert price(parsed, requested=HAIKU).cost is None, api


def test_a_stream_whose_final_usage_never_comes_has_no_cost():
    anthropic = read("messages", sse(*message_events(end={"input_tokens": None})))
    chat = read("chat", sse(chunk(content="a"), USAGE_CHUNK, chunk(content="b"), chunk("stop"), "[DONE]"))
    assert [(each.complete, price(each).cost) for each in (anthropic, chat)] == [(True, None)] * 2


def test_cohere_bills_images_in_a_unit_that_the_table_lacks():
    def cost(**units):
        parsed = read("embeddings", {"embeddings": {}, "meta": {"billed_units": {"input_tokens": 100, **units}}})
        return price(parsed, "https://api.cohere.com/v2/embed", "embed-v4.0").cost

    assert (cost(image_tokens=0), cost(image_tokens=9)) == (Decimal("0.000012"), None)


@pytest.mark.parametrize(
    ("url", "api", "model", "expected"),
    [
        (AZURE, "chat", "prod", True),
        ("http://127.0.0.1:9/openai/deployments/prod/embeddings", "embeddings", "prod", True),
        ("http://127.0.0.1:9/model/x/converse", "converse", "us.amazon.nova-lite-v1:0", True),
        (f"{BEDROCK}/invoke", "messages", "arn:aws:bedrock:r:0:application-inference-profile/x", True),
        (f"{BEDROCK}/converse", "converse", "arn:aws:bedrock:r:0:application-inference-profile/x", False),
        ("http://127.0.0.1:9/v1/embeddings", "embeddings", "text-embedding-3-small", True),
        ("http://127.0.0.1:9/api/chat", "ollama", "llama3", True),
        ("http://gpu.test/api/chat", "ollama", "llama3", False),
        ("http://127.0.0.1:9/v1/chat/completions", "chat", "my-alias", False),
    ],
)
def test_a_budget_lets_through_what_will_be_priced(url, api, model, expected):
    assert Pricer().can_price(url=url, api=api, requested_model=model) is expected


def most(api, body, url="http://127.0.0.1:9/v1", model=HAIKU, pricer=None, **options):
    return (pricer or Pricer()).most_cost(body, 1000, url=url, api=api, requested_model=model, **options)


@pytest.fixture
def today(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: AT)


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("messages", {"max_tokens": 200}),
        ("chat", {"max_completion_tokens": 100, "n": 2}),
        ("responses", {"max_output_tokens": 200}),
        ("gemini", {"generation_config": {"maxOutputTokens": 50, "candidate_count": 4}}),
        ("converse", {"inferenceConfig": {"maxTokens": 200}}),
        ("ollama", {"options": {"num_predict": 200}}),
        ("cohere", {"max_tokens": 200}),
    ],
)
def test_the_most_is_a_token_a_byte_at_the_highest_rate_and_all_the_output_allowed(today, api, body):
    assert most(api, body) == Decimal("0.00125") + Decimal("0.001")


def test_the_most_grows_with_what_the_request_allows(today):
    body, cached = {"max_tokens": 200}, {"type": "ephemeral", "ttl": "1h"}
    assert most("messages", body | {"cache_control": cached}) == Decimal("0.003")
    assert most("responses", {"max_output_tokens": 200, "previous_response_id": "r"}) == Decimal("0.251")
    assert most("chat", {"messages": []}) == Decimal("1.00125")
    assert most("embeddings", {"input": "a"}, model="text-embedding-3-small") == Decimal("0.00002")
    fast, standard = (most("messages", body | {"speed": s}, URLS["messages"], "claude-opus-5") for s in ("fast", None))
    assert fast > standard
    priority, default = (most("chat", body | {"service_tier": t}, URLS["chat"], "gpt-5.4") for t in ("auto", "default"))
    assert priority > default


def test_the_most_is_unknown_when_nothing_bounds_it(today):
    body, own = {"max_tokens": 200}, Pricer({"mine": {"input": 1, "output": 5}})
    assert most("messages", body | {"tools": [{"type": "web_search_20250305"}]}) is None
    assert most("gemini", {"tools": [{"googleSearch": {}}]}) is most(None, body) is most("chat", None) is None
    assert most("chat", body, model="mine") is most("chat", {"messages": []}, model="mine", pricer=own) is None
    assert most("chat", body, model="mine", pricer=own) == Decimal("0.002")
    assert most("chat", body, AZURE, "gpt-4o-mini") is None
    assert most("chat", body, AZURE, "gpt-4o-mini", answered_model="gpt-4o") == Decimal("0.0045")
    assert most("ollama", body, "http://localhost:11434/api/chat", "llama3") == 0


def test_new_rates_for_a_stored_call_do_not_price_what_was_free_or_not_counted():
    pricer = Pricer({"mine": {"input": 1, "output": 5}})
    refused = Call(model="mine", input_tokens=100, output_tokens=0, stop_reason="refusal", cost=Decimal(0))
    calls = [refused, Call(model="mine", input_tokens=100), Call(model="mine", input_tokens=100, output_tokens=0)]
    assert [repriced(call, pricer).cost for call in calls] == [0, None, Decimal("0.0001")]


def test_a_replay_keeps_its_recorded_price_unless_other_rates_are_asked_for():
    recorded, own = Price(cost=Decimal(1), priced_as=HAIKU), {"mine": {"input": 1, "output": 5}}
    pricers = [Pricer(price_as=HAIKU), Pricer(), Pricer(price_as=OPUS), Pricer(own), Pricer(own, "mine")]
    assert [pricer.keeps(recorded, "mine") for pricer in pricers] == [True, True, False, False, False]
    assert not Pricer().keeps(Price(), "mine")
