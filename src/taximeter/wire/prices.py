"""What a call cost."""

import re
import time
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache, reduce
from typing import Any, NamedTuple

from taximeter.errors import UsageError, did_you_mean
from taximeter.records.cost import EXACT
from taximeter.wire.hosts import Address, address_of
from taximeter.wire.pricing import table
from taximeter.wire.pricing.adjustments import listed_tariff
from taximeter.wire.pricing.bounds import bounds_of, longest_output
from taximeter.wire.pricing.cache_rules import cacheable
from taximeter.wire.pricing.own_rates import own_name, read_own_rates
from taximeter.wire.pricing.tariff import SEARCH_FEES, Tariff
from taximeter.wire.shapes import Api, ParsedResponse, Part, Price, Usage

_REPORT_THEIR_CHARGE = ("openrouter.ai", "api.x.ai")
# They sell well-known models at prices of their own, which the table does not have.
_RESELLERS = ("snowflakecomputing.com", "api.aws", "ollama.com")
_RESOURCE_PREFIX = re.compile(r"^arn:.*/|^models/")
_PLATFORM_PROVIDERS = {"bedrock": "aws", "vertex": "google", "cohere": "cohere"}


class _Listing(NamedTuple):
    """Who served a model, and what is known of its price before the user's own rates."""

    provider: str | None
    entry: table.PriceEntry | None = None
    free: bool = False


class Pricer:
    """Prices by the first that applies: `price_as`, own rates, a free model, the reported charge, the table."""

    def __init__(self, prices: Mapping[str, Mapping[str, object]] | None = None, price_as: str | None = None) -> None:
        self._own = {} if prices is None else read_own_rates(prices)
        self._price_as = None if price_as is None else self._known_model(price_as)

    def price(
        self,
        parsed: ParsedResponse,
        *,
        url: str,
        api: Api | None,
        requested_model: str,
        at: float,
        provider: str | None = None,
    ) -> Price:
        """Never raises: a cost that cannot be worked out is None."""
        try:
            return self._price(parsed, url, requested_model, at, provider)
        except Exception:  # genai-prices refuses counts that overlap, and a fault here must not reach the agent.
            return Price(provider=provider)

    def can_price(self, *, url: str, api: Api | None, requested_model: str, provider: str | None = None) -> bool:
        """Whether a call that is about to be made will have a cost, or may have one once its answer names the model."""
        if api is None and url:
            usage = Usage(input_tokens=1)
            return self.price_unread(usage, url=url, model=requested_model, provider=provider).cost is not None
        if _priced_by_its_answer(url, api, requested_model):
            return True
        trial = ParsedResponse(usage=Usage(input_tokens=1, output_tokens=int(api not in ("embeddings", "rerank"))))
        price = self.price(trial, url=url, api=api, requested_model=requested_model, at=time.time(), provider=provider)
        return price.cost is not None

    def most_cost(
        self,
        body: Any,
        size: int,
        *,
        url: str,
        api: Api | None,
        requested_model: str,
        provider: str | None = None,
        answered_model: str = "",
    ) -> Decimal | None:
        """The most that a request can cost, or None when nothing bounds it. `size` is the decoded body's, in bytes.

        `answered_model` is the model that answered an earlier request for the same name. Without it, a deployment's
        or an alias's cost is not known.
        """
        listing = _listing(url, answered_model, requested_model, provider)
        own = self._own_tariff(answered_model, requested_model)
        if listing.free and own is None and self._price_as is None:
            return Decimal(0)
        if self._price_as is not None:
            own, entry = self._own_tariff(self._price_as), table.find_typed(self._price_as)
        else:
            # A deployment may be named after one model and run another.
            entry = None if _is_azure(url) and not answered_model else listing.entry
        if api is None or (bounds := bounds_of(api, body, size)) is None:
            return None
        window = entry.model.context_window if entry else None
        sent = window if bounds.input_tokens is None else bounds.input_tokens
        made = (
            longest_output(entry.model.id, window) if entry and bounds.output_tokens is None else bounds.output_tokens
        )
        if sent is None or made is None:
            return None
        tariffs = [own]
        if own is None and entry:
            now = time.time()
            tariffs = [listed_tariff(entry, url, now, tier, sent, regional=bounds.regional) for tier in bounds.tiers]
        costs = [
            tariff.most(sent, made * bounds.choices, media=bounds.has_media, hour_cache=bounds.caches_for_an_hour)
            for tariff in tariffs
            if tariff
        ]
        return max(costs, default=None)

    def price_unread(self, usage: Usage | None, *, url: str, model: str, provider: str | None = None) -> Price:
        """An endpoint that is not read may bill by other units than tokens, so only the user can give its rates."""
        listing, own = _listing(url, model, model, provider), self._own_tariff(model)
        if own and usage:
            return Price(cost=own.cost(Part(usage)), provider=listing.provider, rates=dict(own.rates))
        return Price(cost=Decimal(0) if listing.free and not own else None, provider=listing.provider)

    def overrides(self, model: str) -> bool:
        """Whether `price_as` or the user's own rates decide this model's price."""
        return self._price_as is not None or self._own_tariff(model) is not None

    def keeps(self, recorded: Price, *models: str) -> bool:
        """Whether a replay keeps the price that was recorded, because this run asks for no other rates than it had."""
        if recorded.cost is None:
            return False
        if self._price_as is not None and self._own_tariff(self._price_as) is None:
            return recorded.priced_as == self._price_as
        return not any(map(self.overrides, models))

    def _price(self, parsed: ParsedResponse, url: str, requested: str, at: float, hint: str | None) -> Price:
        listing = _listing(url, parsed.model, requested, hint)
        own = self._own_tariff(parsed.model, requested)
        overridden = own is not None or self._price_as is not None
        if listing.free and not overridden:
            return Price(cost=Decimal(0), provider=listing.provider)
        costs: list[Decimal | None] = []
        rates: dict[str, Decimal] = {}
        for part in parsed.parts or ([Part(parsed.usage)] if parsed.usage else []):
            if self._price_as is not None:
                part = _as_cached_by(self._price_as, at, part)
            if part.model and part.model != table.without_version(parsed.model):
                entry = _listing(url, part.model, part.model, hint).entry
                tariff = self._tariff(part, self._own_tariff(part.model), entry, url, at, None, parsed.regional)
            else:
                tariff = self._tariff(part, own, listing.entry, url, at, parsed.tier, parsed.regional)
                rates = rates or (dict(tariff.rates) if tariff else {})
            costs.append(Decimal(0) if not part.billed else tariff.cost(part) if tariff else None)
        if not costs and (tariff := self._tariff(Part(Usage()), own, listing.entry, url, at, None, parsed.regional)):
            rates = dict(tariff.rates)  # With no counts there is no cost, but the rates may still bound it.
        cost = None if overridden else _trusted_charge(parsed, url)
        if cost is None and not parsed.unreported:
            cost = _sum_if_known(costs)
        return Price(cost=cost, provider=listing.provider, rates=rates, priced_as=self._price_as)

    def _tariff(
        self,
        part: Part,
        own: Tariff | None,
        entry: table.PriceEntry | None,
        url: str,
        at: float,
        tier: tuple[str, str] | None,
        regional: bool,
    ) -> Tariff | None:
        if self._price_as is not None:
            own = self._own_tariff(self._price_as)
            if own is None:
                entry, url, tier, regional = table.find_typed(self._price_as), "", None, False
        if own is not None and not any(fee in part.extras for fee in SEARCH_FEES):
            return own
        listed = listed_tariff(entry, url, at, tier, part.usage.input_tokens, regional=regional) if entry else None
        # Own rates are for tokens: the fee for a search still has to come from the table.
        return replace(own, fees=listed.fees) if own and listed else listed

    def _own_tariff(self, *models: str) -> Tariff | None:
        if not self._own:
            return None
        names = [own_name(model) for model in models]
        return next(
            (self._own[name] for name in (*names, *map(table.without_version, names)) if name in self._own), None
        )

    def _known_model(self, price_as: object) -> str:
        if not isinstance(price_as, str):
            raise UsageError(f"price_as: expected a model's name, got {price_as!r}")
        if self._own_tariff(price_as) is None:
            entry = table.find_typed(price_as)
            if entry is None or entry.tariff(time.time(), None, 0) is None:
                close = did_you_mean(own_name(price_as), [*self._own, *table.well_known_names()])
                advice = close or "; name it as provider:model, or give its rates under `prices`"
                raise UsageError(f"cannot price as {price_as!r}: no rates are known for it{advice}")
        return price_as.strip()


@lru_cache(maxsize=1024)
def _listing(url: str, answered: str, requested: str, hint: str | None) -> _Listing:
    address = address_of(url)
    name = answered or requested
    if not url and name.partition(":")[0] in ("local", "ollama"):
        hint = name.partition(":")[0]
    if hint == "local":
        return _Listing(hint, free=True)
    if hint == "scripted":
        # Most scripted models have no real name, and need not wait for the table to load.
        entry = table.find_typed(name) if name not in ("", "scripted") else None
        return _Listing(hint, entry, free=entry is None)
    if hint == "ollama" or _is_ollama(address, name):
        in_cloud = address.is_under("ollama.com") or any(
            n.endswith(("-cloud", ":cloud")) for n in (answered, requested)
        )
        return _Listing("ollama", free=not in_cloud)
    if url and (provider := _provider_at(url)):
        return _Listing(provider, _on_provider(provider, answered, requested))
    if address.is_under(*_RESELLERS):
        return _Listing(hint)
    # A gateway or a private endpoint keeps a platform's path, and with it the platform's names and prices.
    provider = _PLATFORM_PROVIDERS.get(address.platform() or "")
    if provider and (entry := _on_provider(provider, answered, requested)):
        return _Listing(provider, entry)
    entry = table.find_by_name(name) if url else table.find_typed(name)
    return _Listing(entry.provider.id if entry else hint, entry)


def _is_ollama(address: Address, model: str) -> bool:
    if address.is_local_ollama() or address.is_under("ollama.com"):
        return True
    # On another port, the same path may be a gateway's to a model that is sold.
    return address.is_local() and address.platform() == "ollama" and table.find_by_name(model) is None


def _provider_at(url: str) -> str | None:
    """The table does not know OpenAI's regional hosts."""
    return "openai" if address_of(url).is_under("api.openai.com") else table.provider_at(url)


def _is_azure(url: str) -> bool:
    address = address_of(url)
    return address.platform() == "azure" or address.is_under("azure.com", "azure-api.net")


def _priced_by_its_answer(url: str, api: Api | None, requested: str) -> bool:
    """Whether the answer will have the charge, or name a model that the request only has another name for."""
    address = address_of(url)
    if address.is_under(*_REPORT_THEIR_CHARGE) or _is_azure(url):
        return True
    if address.platform() == "bedrock":
        return api == "messages" or "prompt-router/" in requested
    return api == "gemini" and requested.endswith("-latest")


def _on_provider(provider: str, answered: str, requested: str) -> table.PriceEntry | None:
    if provider in ("aws", "google"):
        # An ARN ends in the model's id, and Google may put `models/` before its own.
        answered, requested = (_RESOURCE_PREFIX.sub("", name) for name in (answered, requested))
    # Bedrock's price depends on the region in the requested name, which its answer leaves out.
    names = [requested, answered] if provider == "aws" else [answered]
    # An alias stands in only for a dated snapshot of itself: any other answer is another model.
    if not answered or table.without_version(answered) == requested:
        names.append(requested)
    return next((entry for name in names if (entry := table.find(provider, name))), None)


def _as_cached_by(model: str, at: float, part: Part) -> Part:
    """A prefix that one model cached may be shorter than the least that another caches."""
    read, written = cacheable(model, at, part.usage.cache_read_tokens, part.usage.cache_write_tokens)
    if (read, written) == (part.usage.cache_read_tokens, part.usage.cache_write_tokens):
        return part
    extras = {name: count for name, count in part.extras.items() if not name.startswith("cache_")}
    if for_an_hour := min(part.extras.get("cache_write_1h_tokens", 0), written):
        extras["cache_write_1h_tokens"] = for_an_hour
    return replace(part, usage=replace(part.usage, cache_read_tokens=read, cache_write_tokens=written), extras=extras)


def _trusted_charge(parsed: ParsedResponse, url: str) -> Decimal | None:
    """A gateway reports 0 for a model that it cannot price, so a zero is believed only from a host that bills."""
    if parsed.charge == 0 and not address_of(url).is_under(*_REPORT_THEIR_CHARGE):
        return None
    return parsed.charge


def _sum_if_known(costs: list[Decimal | None]) -> Decimal | None:
    known = [cost for cost in costs if cost is not None]
    return reduce(EXACT.add, known) if known and len(known) == len(costs) else None
