"""Splits what a call cost among the things that it sent and got back."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeVar

from taximeter.costs.prompts import UNKNOWN, BilledCall, Content
from taximeter.costs.rates import MILLION, Bands, band_rates, may_have_fees, token_cost
from taximeter.costs.sizing import Sizes, Tokens, reasoning_tokens, reply_parts
from taximeter.records import Call, Cost
from taximeter.records.call import is_retrieval

FEES = Content("fees")
UNSPLIT = Content(UNKNOWN)

_ZERO = Decimal(0)
_DECIMALS = 8

_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True, slots=True)
class ContentCost:
    """One row of an itemised bill. `cost.calls` is the number of calls that it was part of."""

    cost: Cost = Cost()  # noqa: RUF009
    tokens: int = 0
    """Counted each time that they were sent."""

    def __add__(self, other: "ContentCost") -> "ContentCost":
        return ContentCost(self.cost + other.cost, self.tokens + other.tokens)


@dataclass(slots=True)
class CallSplit:
    """One call by content. The dollars add up to its cost, and the tokens to what it reported."""

    sent: dict[Content, int]
    received: dict[Content, int]
    dollars: dict[Content, Decimal]


def split_call(billed: BilledCall, sizes: Sizes, bands: Bands) -> CallSplit:
    call = billed.call
    sent: dict[Content, int] = {}
    dollars: dict[Content, Decimal] = {}
    for tokens, rate in zip(_by_band(billed, sizes, bands), band_rates(call), strict=True):
        if tokens:
            per_token = rate / MILLION
            for content, count in tokens.items():
                sent[content] = sent.get(content, 0) + count
                dollars[content] = dollars.get(content, _ZERO) + count * per_token
    received, per_token = _received(call), call.rates.get("output", _ZERO) / MILLION
    for content, count in received.items():
        dollars[content] = dollars.get(content, _ZERO) + count * per_token
    return CallSplit(sent, received, dollars)


def settled(split: CallSplit, call: Call, bands: Bands) -> CallSplit:
    """Makes the dollars add up to the call's cost where its tokens at its rates do not."""
    listed = token_cost(call, bands)
    if call.cost == listed and call.complete and split.dollars:
        return split
    dollars = dict(split.dollars)
    if call.cost is None:
        dollars = dict.fromkeys(dollars, _ZERO)
    elif call.cost != listed:
        if is_retrieval(call) or (call.cost > listed > 0 and may_have_fees(call)):
            dollars[FEES] = dollars.get(FEES, _ZERO) + call.cost - listed
        elif listed:  # a host's own charge, or tokens with rates of their own such as audio
            dollars = divided(call.cost, {content: float(amount) for content, amount in dollars.items()})
        else:
            dollars[UNSPLIT] = call.cost
    if call.cost is None or not call.complete or not dollars:
        dollars.setdefault(UNSPLIT, _ZERO)
    return CallSplit(split.sent, split.received, dollars)


def divided(amount: Decimal, weights: Mapping[_Key, float]) -> dict[_Key, Decimal]:
    """Shares that add up to `amount` exactly, with no more decimals than a price usually has."""
    unit = Decimal(10) ** min(int(amount.normalize().as_tuple().exponent), -_DECIMALS)
    shares = whole_shares(int(amount / unit), weights)
    return {key: shares.get(key, 0) * unit for key in weights}


def whole_shares(total: int, weights: Mapping[_Key, float]) -> dict[_Key, int]:
    """Whole numbers that add up to `total`. A key whose share is 0 is left out."""
    shares, given, reached = {}, 0, 0.0
    positive = {key: weight for key, weight in weights.items() if weight > 0}
    whole = sum(positive.values())
    for number, (key, weight) in enumerate(positive.items(), 1):
        reached += weight
        if share := (total if number == len(positive) else min(round(total * reached / whole), total)) - given:
            shares[key] = share
            given += share
    return shares


def _by_band(billed: BilledCall, sizes: Sizes, bands: Bands) -> list[dict[Content, int]]:
    if not billed.readable or not billed.call.input_tokens:
        content = FEES if is_retrieval(billed.call) else UNSPLIT
        return [{content: tokens} if tokens else {} for tokens in bands]
    split: list[dict[Content, int]] = []
    stretch, position = sizes.stretch(billed), 0
    so_far: Tokens = {}
    for tokens in bands:
        if not tokens:
            split.append({})
            continue
        position += tokens
        reached = sizes.before(billed, position / stretch)
        added = {content: count - so_far.get(content, 0) for content, count in reached.items()}
        split.append(whole_shares(tokens, added) or {UNSPLIT: tokens})
        so_far = reached
    return split


def _received(call: Call) -> dict[Content, int]:
    if is_retrieval(call):
        return {FEES: call.output_tokens} if call.output_tokens else {}
    thought = reasoning_tokens(call)
    received = whole_shares((call.output_tokens or 0) - thought, reply_parts(call))
    return {Content("reasoning"): thought, **received} if thought else received
