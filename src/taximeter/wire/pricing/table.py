"""Finding a model in the genai-prices table. The table is imported on first use, and every look-up is cached."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from taximeter.wire.pricing.tariff import RATE_NAMES, SEARCH_FEES, Tariff
from taximeter.wire.shapes import Part

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider

# Names that only their maker sells. An open model's name says nothing of who runs it, or at what price.
_MAKERS = {
    "anthropic": re.compile(r"claude-"),
    "openai": re.compile(r"gpt-(?!oss)|chatgpt-|o\d|codex-|computer-use|text-embedding-(?:3|ada)"),
    "google": re.compile(r"gemini-"),
    "x-ai": re.compile(r"grok-"),
    "cohere": re.compile(r"(?:embed|rerank)-v\d"),
    "voyageai": re.compile(r"voyage-"),
}
_VERSION = re.compile(r"(?:[-@]20\d\d-?\d\d-?\d\d|-latest)$")
_PLAIN_KEYS = frozenset({*(f"{name}_mtok" for name in RATE_NAMES), *(f"{name}_kcount" for name in SEARCH_FEES)})
_BY_REQUEST = ("requests_kcount", "output_reasoning_mtok")


@dataclass(frozen=True, slots=True, eq=False)
class PriceEntry:
    provider: "Provider"
    model: "ModelInfo"

    def tariff(self, at: float, tier: tuple[str, str] | None, input_tokens: int) -> Tariff | None:
        """None for an entry with no token rates. Rates change on the minute, so a minute's are worked out once."""
        for threshold, tariff in _tariffs(self, int(at // 60), tier):
            if input_tokens > threshold:
                return tariff
        return None


@lru_cache(maxsize=256)
def provider_at(url: str) -> str | None:
    return next((provider.id for provider in _providers() if re.match(provider.api_pattern, url)), None)


@lru_cache(maxsize=1024)
def find(provider_id: str, name: str) -> PriceEntry | None:
    """The entry for a name that this provider itself accepted or answered with."""
    from genai_prices.data_snapshot import find_provider_by_id

    provider = find_provider_by_id(_providers(), provider_id)
    model = provider.find_model(name, all_providers=_providers()) if provider and name else None
    return PriceEntry(provider, model) if provider and model else None


@lru_cache(maxsize=1024)
def find_by_name(name: str) -> PriceEntry | None:
    """The entry for a name that can mean only one model at one price, such as `gpt-4o` or `openai/gpt-4o`."""
    prefix, _, bare = name.lower().rpartition("/")
    maker = next((maker for maker, names in _MAKERS.items() if names.match(bare)), None)
    if maker is None or prefix not in ("", maker, "gemini", "xai", "voyage", "models"):
        return None
    for spelling in (bare, without_version(bare)):
        entry = find(maker, spelling)
        # The table matches by prefix, which would give an invented name a real model's price.
        if entry and any(_spells(entry.model, each) for each in (bare, without_version(bare))):
            return entry
    return None


@lru_cache(maxsize=256)
def find_typed(spec: str) -> PriceEntry | None:
    """The entry for `provider:model` or a bare name, as a person writes it."""
    provider_id, _, name = spec.strip().lower().partition(":")
    if not name:
        return find_by_name(provider_id)
    if provider_id in _MAKERS and _MAKERS[provider_id].match(name):
        return find_by_name(name)
    return find(provider_id, name)


def without_version(name: str) -> str:
    return _VERSION.sub("", name)


def well_known_names() -> list[str]:
    makers = [provider for provider in _providers() if provider.id in _MAKERS]
    return [model.id for maker in makers for model in maker.models if _MAKERS[maker.id].match(model.id)]


def _providers() -> "list[Provider]":
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot().providers


def _spells(model: "ModelInfo", name: str) -> bool:
    return name == model.id or _clause_spells(model.match, name)


def _clause_spells(clause: Any, name: str) -> bool:
    if hasattr(clause, "or_"):
        return any(_clause_spells(each, name) for each in clause.or_)
    if hasattr(clause, "regex"):
        return bool(re.fullmatch(clause.regex, name))
    return name in vars(clause).values()


@lru_cache(maxsize=1024)
def _tariffs(entry: PriceEntry, minute: int, tier: tuple[str, str] | None) -> list[tuple[int, Tariff]]:
    """Each long-context threshold with the tariff above it, highest first."""
    # A reseller that borrows another provider's entry does not borrow its tiers.
    context = dict([tier]) if tier and any(model is entry.model for model in entry.provider.models) else None
    price = entry.model.get_prices(datetime.fromtimestamp(minute * 60, UTC), context)
    listed = {key: value for key, value in vars(price).items() if value is not None}
    if "input_mtok" not in listed and "output_mtok" not in listed:
        return []
    thresholds = {-1} | {step.start for value in listed.values() for step in getattr(value, "tiers", ())}
    return [(threshold, _tariff(price, listed, threshold)) for threshold in sorted(thresholds, reverse=True)]


def _tariff(price: "ModelPrice", listed: dict[str, Any], threshold: int) -> Tariff:
    amounts = {key: _amount_above(value, threshold) for key, value in listed.items()}
    return Tariff(
        rates={name: amounts[f"{name}_mtok"] for name in RATE_NAMES if f"{name}_mtok" in amounts},
        fees={name: amounts[f"{name}_kcount"] for name in SEARCH_FEES if f"{name}_kcount" in amounts},
        irregular=None if listed.keys() <= _PLAIN_KEYS else partial(_irregular_cost, price),
        media_rates={
            side: max((amounts[key] for key in amounts if re.fullmatch(f"{side}_.+_mtok", key)), default=Decimal(0))
            for side in ("input", "output")
        },
    )


def _amount_above(value: Any, threshold: int) -> Decimal:
    if isinstance(value, Decimal):
        return value
    amount: Decimal = next((step.price for step in reversed(value.tiers) if step.start <= threshold), value.base)
    return amount


def _irregular_cost(price: "ModelPrice", part: Part) -> Decimal | None:
    """What genai-prices makes of the part, or None when the five plain rates price it just as well."""
    has_media = any("audio" in name or "image" in name or "video" in name for name in part.extras)
    if not has_media and all(vars(price).get(key) is None for key in _BY_REQUEST):
        return None
    from genai_prices import Usage

    counts = {
        "input_tokens": part.usage.input_tokens,
        "output_tokens": part.usage.output_tokens,
        "cache_read_tokens": part.usage.cache_read_tokens,
        "cache_write_tokens": part.usage.cache_write_tokens,
        "output_reasoning_tokens": part.usage.reasoning_tokens,
        # Unless the provider says how much of the cache is other media, it is taken to be text.
        "cache_audio_read_tokens": 0,
        "cache_image_read_tokens": 0,
        "cache_video_read_tokens": 0,
        **{name: count for name, count in part.extras.items() if name not in SEARCH_FEES},
    }
    return price.calc_price(Usage(**counts))["total_price"]
