"""What providers charge that the genai-prices table does not have: regions, some tiers, and two corrections."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

from taximeter.wire.hosts import Address, address_of
from taximeter.wire.pricing.table import PriceEntry
from taximeter.wire.pricing.tariff import Tariff

_REGIONAL = Decimal("1.1")
_TIER_FACTORS = {
    ("google", "flex"): Decimal("0.5"),
    ("google", "priority"): Decimal("1.8"),
    ("aws", "flex"): Decimal("0.5"),
    ("aws", "priority"): Decimal("1.75"),
}
# AI Studio bills Gemini 2.5 as its successors from this day, and the table applies that to Vertex too.
_REROUTED_FROM = datetime(2026, 12, 1, tzinfo=UTC).timestamp()
_GEMINI_REGIONAL_FROM = datetime(2026, 7, 1, tzinfo=UTC).timestamp()
_VERSION = re.compile(r"(gpt|gemini|claude)-(?:[a-z]+-)?(\d+)(?:[.-](\d)(?!\d))?")
_VERTEX_LOCATION = re.compile(r"/locations/([^/]+)/")


def listed_tariff(
    entry: PriceEntry, url: str, at: float, tier: tuple[str, str] | None, input_tokens: int, *, regional: bool = False
) -> Tariff | None:
    """The table's tariff as it applies at this URL. `regional` says that the call asked to stay in one region."""
    address, provider, model = address_of(url), entry.provider.id, entry.model.id
    if model.startswith("gemini-2.5") and address.platform() == "vertex":
        at = min(at, _REROUTED_FROM - 1)
    tariff = entry.tariff(at, tier, input_tokens)
    if tariff is None:
        return None
    if provider == "aws" and "amazon.nova" in model and "cache_write" not in tariff.rates:
        tariff = replace(tariff, rates={**tariff.rates, "cache_write": Decimal(0)})
    factor = _TIER_FACTORS.get((provider, tier[1])) if tier else None
    if (
        factor
        and (standard := entry.tariff(at, None, input_tokens))
        and standard.rates.get("output") == tariff.rates.get("output")
    ):
        tariff = tariff.times(factor)
    return tariff.times(_REGIONAL) if _costs_more_in_region(entry, address, at, regional) else tariff


def _costs_more_in_region(entry: PriceEntry, address: Address, at: float, regional: bool) -> bool:
    """Each provider adds a tenth for its newer models only. Bedrock's regions are in the table."""
    if not (found := _VERSION.match(entry.model.id)):
        return False
    family, version = found[1], (int(found[2]), int(found[3] or 0))
    if family == "gpt":
        return address.host.endswith(".api.openai.com") and version >= (5, 4)
    location = _VERTEX_LOCATION.search(address.path) if address.platform() == "vertex" else None
    in_vertex_region = location is not None and location[1] != "global"
    if family == "claude":
        return (in_vertex_region and version >= (4, 5)) or (regional and version >= (4, 6))
    return in_vertex_region and version >= (3, 0) and "preview" not in entry.model.id and at >= _GEMINI_REGIONAL_FROM
