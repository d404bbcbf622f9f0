"""The fake provider's prompt cache follows the published rules, worked out here from round numbers."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx
import pytest
from support.provider import Reply
from support.provider_caching import PromptCache

SONNET = "claude-sonnet-4-5"


def text(tokens, letter="a", ttl=None):
    marker = {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}
    return {"type": "text", "text": letter * 4 * tokens} | marker


@pytest.fixture
def post(provider):
    provider.cache, provider.keys, provider.respond = PromptCache(), None, lambda seen: Reply("abcd")
    with httpx.Client(base_url=provider.url, verify=False) as client:
        yield lambda path, body: client.post(path, json=body).raise_for_status().json()["usage"]


@pytest.fixture
def claude(post):
    """Gives the tokens that were read, written and neither."""

    def ask(system, *blocks, model=SONNET, **more):
        messages = [{"role": "user", "content": list(blocks)}]
        usage = post("/v1/messages", {"model": model, "max_tokens": 9, "system": [system], "messages": messages} | more)
        return usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"], usage["input_tokens"]

    return ask


@pytest.fixture
def gpt(post):
    """Gives the tokens that were read and written."""

    def ask(model, *items, **more):
        items = [{"role": role, "content": letter * 4 * tokens} for role, letter, tokens in items]
        details = post("/v1/responses", {"model": model, "input": items} | more)["input_tokens_details"]
        return details["cached_tokens"], details.get("cache_write_tokens", 0)

    return ask


def test_claude_caches_only_what_is_marked_and_long_enough(claude):
    assert [claude(text(2000), text(10)) for _ in range(2)] == [(0, 0, 2010)] * 2
    assert claude(text(2000, ttl="5m"), text(10), model="claude-haiku-4-5") == (0, 0, 2010)
    assert claude(text(2000, ttl="5m"), text(10)) == (0, 2000, 10)
    assert claude(text(2000), text(10, "b"), cache_control={"type": "ephemeral"}) == (2000, 10, 0)
    assert claude(text(2000, "z", "5m"), text(10, "b", "5m")) == (0, 2010, 0)


def test_a_changed_setting_loses_the_messages_but_not_the_system_prompt(claude):
    claude(text(2000, ttl="5m"), text(10, ttl="5m"))
    assert claude(text(2000, ttl="5m"), text(10, ttl="5m"), tool_choice={"type": "none"}) == (2000, 10, 0)


@pytest.mark.parametrize(("blocks", "read"), [(19, 2000), (20, 0)])
def test_claude_looks_back_twenty_positions(claude, blocks, read):
    claude(text(2000, ttl="5m"), text(1))
    assert claude(text(2000), *[text(1)] * (blocks - 1), text(1, ttl="5m"))[0] == read


def test_a_read_renews_an_entry_and_each_lifetime_has_its_price(provider, claude):
    request = text(2000, ttl="1h"), text(1000, ttl="5m")
    assert claude(*request) == (0, 3000, 0)
    assert provider.bill == (2000 * 6 + 1000 * Decimal("3.75") + 15) / 1_000_000
    for seconds, counts in (299, (3000, 0, 0)), (299, (3000, 0, 0)), (301, (2000, 1000, 0)), (3601, (0, 3000, 0)):
        provider.cache.advance(seconds)
        assert claude(*request) == counts


def test_parallel_first_calls_all_write(provider, claude):
    provider.respond = lambda seen: Reply("abcd", delay=0.3)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: claude(text(2000, ttl="5m"), text(1)), range(2))) == [(0, 2000, 1)] * 2


def test_older_gpt_models_read_whole_intervals_and_write_for_nothing(provider, gpt):
    assert gpt("gpt-5.4-mini", ("developer", "a", 1500), ("user", "b", 500)) == (0, 0)
    assert gpt("gpt-5.4-mini", ("developer", "a", 1500), ("user", "c", 500)) == (1408, 0)
    provider.cache.advance(1801)
    assert gpt("gpt-5.4-mini", ("developer", "a", 1500), ("user", "c", 500)) == (0, 0)


def test_newer_gpt_models_write_at_the_last_prompt(gpt):
    first = ("developer", "a", 1500), ("user", "b", 500)
    assert gpt("gpt-5.6-sol", *first) == (0, 2000)
    assert gpt("gpt-5.6-sol", *first, ("assistant", "c", 10), ("user", "d", 20)) == (2000, 30)
    assert gpt("gpt-5.6-sol", first[0], ("user", "e", 500)) == (0, 2000)
    assert gpt("gpt-5.6-sol", *first, prompt_cache_options={"mode": "explicit"}) == (0, 0)
    assert gpt("gpt-6.2-sol", *first, instructions="i" * 4000) == (0, 2000)
