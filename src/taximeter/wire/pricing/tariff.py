"""One model's rates at one moment, and the arithmetic on them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal, localcontext

from taximeter.records.cost import EXACT
from taximeter.wire.shapes import Part, Usage

RATE_NAMES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
SEARCH_FEES = ("web_searches", "storage_searches")

_ZERO = Decimal(0)
_MILLION = 1_000_000


@dataclass(frozen=True, slots=True)
class Tariff:
    """The rates that price a call, from the price table or from the user's own prices."""

    rates: dict[str, Decimal]
    """Dollars per million tokens, by `RATE_NAMES`. A cache rate that is missing is the next wider one."""
    fees: dict[str, Decimal] = field(default_factory=dict)
    """Dollars per thousand, by `SEARCH_FEES`."""
    irregular: Callable[[Part], Decimal | None] | None = None
    """Prices the tokens of a model with other units too: audio, images, video, reasoning or requests."""
    media_rates: dict[str, Decimal] = field(default_factory=dict)
    """The highest rates of those other tokens, for `input` and `output`."""

    def times(self, factor: Decimal) -> "Tariff":
        """With every token's rate multiplied. Fees stay as they are."""
        irregular = self.irregular

        def scaled(part: Part) -> Decimal | None:
            cost = irregular(part) if irregular else None
            return None if cost is None else EXACT.multiply(cost, factor)

        rates, media_rates = (
            {name: EXACT.multiply(rate, factor) for name, rate in each.items()}
            for each in (self.rates, self.media_rates)
        )
        return replace(self, rates=rates, media_rates=media_rates, irregular=irregular and scaled)

    def most(self, input_tokens: int, output_tokens: int, *, media: bool, hour_cache: bool) -> Decimal:
        """The cost if every token had the highest rate that it can have."""
        names = ("input", "cache_read", "cache_write", *(("cache_write_1h",) if hour_cache else ()))
        input_rates = [self.rates.get(name, _ZERO) for name in names]
        input_rate = max(*input_rates, self.media_rates.get("input", _ZERO) if media else _ZERO)
        output_rate = max(self.rates.get("output", _ZERO), self.media_rates.get("output", _ZERO))
        per_request = (self.irregular and self.irregular(Part(Usage()))) or _ZERO
        with localcontext(EXACT):
            return (input_tokens * input_rate + output_tokens * output_rate) / _MILLION + per_request

    def cost(self, part: Part) -> Decimal | None:
        """None when the counts contradict each other, or something was used that has no rate."""
        usage, rates = part.usage, self.rates
        uncached = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
        if uncached < 0 or (fees := self._fees(part.extras) if part.extras else _ZERO) is None:
            return None
        if self.irregular:
            if (cost := self.irregular(part)) is not None:
                return EXACT.add(cost, fees)
            # Its tokens are priced as images or audio, and the response did not say how many were.
            if (usage.input_tokens and "input" not in rates) or (usage.output_tokens and "output" not in rates):
                return None
        input_rate = rates.get("input", _ZERO)
        write_rate = rates.get("cache_write", input_rate)
        for_an_hour = part.extras.get("cache_write_1h_tokens", 0)
        with localcontext(EXACT):
            millionths = uncached * input_rate + usage.output_tokens * rates.get("output", _ZERO)
            if usage.cache_read_tokens:
                millionths += usage.cache_read_tokens * rates.get("cache_read", input_rate)
            if usage.cache_write_tokens:
                millionths += (usage.cache_write_tokens - for_an_hour) * write_rate
                millionths += for_an_hour * rates.get("cache_write_1h", write_rate)
            return millionths / _MILLION + fees if fees else millionths / _MILLION

    def _fees(self, extras: dict[str, int]) -> Decimal | None:
        if "unlisted_units" in extras or any(name in SEARCH_FEES and name not in self.fees for name in extras):
            return None
        with localcontext(EXACT):
            return sum((count * self.fees.get(name, _ZERO) for name, count in extras.items()), _ZERO) / 1000
