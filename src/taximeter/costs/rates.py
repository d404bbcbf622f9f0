"""Which stretch of a prompt paid which rate."""

from decimal import Decimal
from operator import mul
from typing import NamedTuple

from taximeter.records import Call
from taximeter.wire.lenient_json import as_count, as_dict, dicts_in
from taximeter.wire.pricing.cache_rules import cacheable

MILLION = 1_000_000

_ZERO = Decimal(0)


class Bands(NamedTuple):
    """A prompt's tokens by the rate that they pay, in the order in which they stand in it."""

    read: int = 0
    written_long: int = 0
    written: int = 0
    plain: int = 0

    @property
    def cached(self) -> int:
        return self.read + self.written_long + self.written


class Rates(NamedTuple):
    """Dollars per token, for working out what a call would have cost. The first four are in the order of `Bands`."""

    read: float
    written_long: float
    written: float
    plain: float
    output: float

    def times(self, sent: float, received: float) -> "Rates":
        return Rates(
            self.read * sent, self.written_long * sent, self.written * sent, self.plain * sent, self.output * received
        )

    def input_cost(self, bands: Bands) -> float:
        return bands[0] * self[0] + bands[1] * self[1] + bands[2] * self[2] + bands[3] * self[3]


# With no rates, the usual proportions still tell what share of a bill a change would save.
_USUAL_RATES = Rates(0.1, 2.0, 1.25, 1.0, 5.0)


def effective_rates(call: Call, paid: Bands) -> Rates:
    """The rates that the call really paid. For an unpriced call they are only proportions."""
    if call.cost is None:
        return _USUAL_RATES
    rates = _USUAL_RATES
    if call.rates.get("input"):
        read, long, written, plain = [float(rate) / MILLION for rate in band_rates(call)]
        if "cache_write_1h" not in call.rates and written > plain:
            long = 2 * (plain if "claude" in call.model.lower() else written)
        rates = Rates(read, long, written, plain, float(call.rates.get("output", 0)) / MILLION)
    listed = rates.input_cost(paid) + rates.output * (call.output_tokens or 0)
    if not listed or (call.rates and call.cost > listed and may_have_fees(call)):
        return rates
    return rates.times(float(call.cost) / listed, float(call.cost) / listed)


def used_provider_tools(call: Call) -> bool:
    counts = (call.usage or {}).get("server_tool_use")
    return bool(call.provider_tool_calls) or (isinstance(counts, dict) and any(counts.values()))


def may_have_fees(call: Call) -> bool:
    """Runs stored before provider tools were traced show a search on the Responses API only by its fee."""
    return used_provider_tools(call) or (call.api == "responses" and "cost" not in (call.usage or {}))


def reported_bands(call: Call) -> Bands:
    total = call.input_tokens or 0
    read = min(call.cache_read_tokens or 0, total)
    written = min(call.cache_write_tokens or 0, total - read)
    long = min(_written_for_an_hour(call), written) if written else 0
    return Bands(read, long, written - long, total - read - written)


def paid_bands(call: Call) -> Bands:
    """As reported, unless the call was priced as a model that would not have cached so short a prefix."""
    bands = reported_bands(call)
    if not (call.priced_as and bands.cached) or token_cost(call, bands) == call.cost:
        return bands
    read, written = cacheable(call.priced_as, call.started_at, bands.read, bands.cached - bands.read)
    long = min(bands.written_long, written)
    return Bands(read, long, written - long, sum(bands) - read - written)


def band_rates(call: Call) -> tuple[Decimal, Decimal, Decimal, Decimal]:
    """Dollars per million tokens, in the order of `Bands`. A cache rate that is missing is the next wider one."""
    plain = call.rates.get("input", _ZERO)
    written = call.rates.get("cache_write", plain)
    return call.rates.get("cache_read", plain), call.rates.get("cache_write_1h", written), written, plain


def token_cost(call: Call, bands: Bands) -> Decimal:
    """What the call's tokens cost at its rates. Fees and a host's own charge make the real cost differ."""
    sent = sum(map(mul, bands, band_rates(call)), _ZERO)
    return (sent + (call.output_tokens or 0) * call.rates.get("output", _ZERO)) / MILLION


def _written_for_an_hour(call: Call) -> int:
    usage = call.usage or {}
    details = as_dict(usage.get("prompt_tokens_details")).get("cache_creation_token_details")
    if split := as_dict(usage.get("cache_creation") or details):
        return as_count(split.get("ephemeral_1h_input_tokens"))
    return sum(
        as_count(each.get("inputTokens")) for each in dicts_in(usage.get("cacheDetails")) if each.get("ttl") == "1h"
    )
