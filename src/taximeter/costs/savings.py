"""Everything that a run could have saved, and what stood in the way of telling."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from taximeter.costs.analysis import CostAnalysis
from taximeter.costs.breakpoints import CachePlan
from taximeter.costs.cache import CacheModel, fitted_model, rules_for
from taximeter.costs.cache_savings import CacheSavings
from taximeter.costs.prompts import BilledCall
from taximeter.costs.rates import Bands, Rates, effective_rates
from taximeter.costs.saving import Saving
from taximeter.costs.waste import Waste
from taximeter.records.call import is_retrieval, is_unread
from taximeter.wording import counted


class CacheRead(NamedTuple):
    """What the rules said that a call would read from the cache, from the calls before it, and what it did read."""

    call_id: str
    predicted: int
    reported: int


class Savings:
    """What one run's agents could change to cost less. Judges and the simulated user are left out."""

    def __init__(self, analysis: CostAnalysis) -> None:
        self.cost = analysis.cost
        self.findings: list[Saving] = []
        """The costliest first."""
        self.notes: list[str] = []
        self.cache_reads: list[CacheRead] = []
        self.fixed_bands: dict[BilledCall, Bands] = {}
        """What each call would pay for with every caching fix, if the provider never missed."""
        self.missed: set[BilledCall] = set()
        own = [billed for billed in analysis.calls if billed.call.role == "agent" and not is_retrieval(billed.call)]
        self.unexamined = sum(not billed.readable or billed.call.input_tokens is None for billed in own)
        """How many of the agents' calls came without their text or their token counts."""
        groups: dict[Hashable, list[BilledCall]] = defaultdict(list)
        for billed in own:
            call = billed.call
            if call.input_tokens and call.cost != 0:
                groups[call.agent, call.model, call.provider, call.cost is None].append(billed)
        used = _tools_used(own)
        for calls in groups.values():
            self._examine(analysis, calls, used[calls[0].call.agent])
        self.findings.sort(key=lambda finding: -(finding.dollars or 0))
        if self.unexamined:
            self.notes.append(
                f"{counted(self.unexamined, 'call')} came without the request's text or token counts, "
                "so more may be saved there than can be told."
            )

    @property
    def dollars(self) -> Decimal:
        return sum((finding.dollars or Decimal(0) for finding in self.findings), Decimal(0))

    @property
    def complete(self) -> bool:
        """Whether every call could be examined and priced."""
        return self.cost.complete and not self.unexamined

    def share(self, dollars: Decimal | None) -> float | None:
        """Of the run's bill, as far as that is known."""
        return float(dollars / self.cost.dollars) if dollars is not None and self.cost.dollars else None

    def _examine(self, analysis: CostAnalysis, calls: list[BilledCall], used: set[str] | None) -> None:
        rates = [effective_rates(billed.call, billed.paid) for billed in calls]
        bands, rules = [billed.paid for billed in calls], rules_for(calls)
        if rules:
            model = fitted_model(analysis, calls, rules)
            caching = CacheSavings(model, rates)
            self.findings += caching.findings
            self.notes += _cache_notes(model, rates, caching.findings)
            self.missed.update(billed for billed, missed in zip(calls, model.missed, strict=True) if missed)
            self.cache_reads += [
                CacheRead(billed.call.id, prediction.bands.read, reported.read)
                for billed, prediction, reported in zip(calls, model.predicted, model.reported, strict=True)
                if billed.readable
            ]
            bands = caching.bands
        self.fixed_bands.update(zip(calls, bands, strict=True))
        paying = dict(zip(calls, zip(bands, rates, strict=True), strict=True))
        self.findings += Waste(analysis, paying, rules.minimum if rules else 0, used).findings()
        if calls[0].call.cost is None:
            self.notes.append(
                f"{calls[0].call.model} has no price, so what {calls[0].call.agent} could save is unknown in dollars."
            )


def _tools_used(calls: Sequence[BilledCall]) -> dict[str, set[str] | None]:
    """For each agent, None if some of its tool calls may be missing from the trace."""
    used: dict[str, set[str]] = defaultdict(set)
    unsure = set()
    for billed in calls:
        call = billed.call
        used[call.agent].update(each.name for each in (*call.tool_calls, *call.provider_tool_calls))
        if (
            (is_unread(call) and not billed.readable)
            or "tools" in call.gaps
            or ("reply" in call.gaps and not call.tool_calls)
        ):
            unsure.add(call.agent)
    return {agent: None if agent in unsure else names for agent, names in used.items()}


def _cache_notes(model: CacheModel, rates: Sequence[Rates], findings: Sequence[Saving]) -> Iterator[str]:
    first, minimum = model.calls[0].call, model.rules.minimum
    longest = max(map(sum, model.reported))
    if longest < minimum:
        yield (
            f"Caching cannot help {first.agent}: {first.priced_as or first.model} caches no prefix under "
            f"{minimum:,} tokens, and the longest prompt has {longest:,}."
        )
    if missed := sum(model.missed):
        yield (
            f"In {counted(missed, 'call')} of {first.agent}, the provider cached less than its rules say, though the "
            "prefix had not changed. That is not the agent's doing, and is not counted as a saving."
        )
        if model.rules.skips_instructions and first.api == "responses":
            yield f"{first.model} is reported not to cache top-level `instructions`. A developer message is cached."
    unseen = [billed for billed in model.calls if not billed.readable and (billed.call.input_tokens or 0) >= minimum]
    if len(unseen) > 1 and not any(bands.cached for bands in model.reported):
        yield (
            f"{counted(len(unseen), 'call')} of {first.agent} were long enough to cache, and none was. "
            "Without their text, what caching would save cannot be told."
        )
    if findings:
        return
    pairs = zip(model.predicted, model.reported, strict=True)
    if expired := sum(expected.idle > 0 and paid.read <= expected.bands.read for expected, paid in pairs):
        yield f"The cache had expired before {counted(expired, 'call')} of {first.agent}. Keeping it costs more."
    elif model.rules.style == "opt_in" and any(bands.written_long for bands in model.reported):
        now, shorter = (sum(map(Rates.input_cost, rates, model.bands(CachePlan(ttl=ttl)))) for ttl in (None, "5m"))
        if shorter < now:
            yield f"{first.agent} pays for one-hour cache writes, and in this run five minutes would have been enough."
