"""A model of a provider's prompt cache, which plays one agent's calls as they were sent or with a change."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from taximeter.costs.analysis import CostAnalysis
from taximeter.costs.breakpoints import Breakpoints, CachePlan, Mark
from taximeter.costs.layouts import Layout, Layouts
from taximeter.costs.prompts import BilledCall, History
from taximeter.costs.rates import Bands
from taximeter.wire.pricing.cache_rules import LIFETIMES, LOOK_BACK, CacheRules, cache_rules

# An entry can be read once the response has begun, which is a little before the client has seen it.
_READY = 0.9
_AS_PREDICTED = 0.9


class Prediction(NamedTuple):
    bands: Bands
    idle: float = 0.0
    """For how long an entry had gone unused that would have been read, had it not expired."""


class _CacheEntry(NamedTuple):
    tokens: int
    ready: float
    used: float
    lifetime: int


def rules_for(calls: Sequence[BilledCall]) -> CacheRules | None:
    """The rules of these calls' model, corrected by what it reported. None if nothing shows that it has a cache."""
    first = calls[0].call
    cached = [billed.paid for billed in calls if billed.paid.cached]
    rules = cache_rules(first.model, first.started_at)
    if rules is None and cached:
        rules = CacheRules("opt_in" if any(b.cached > b.read for b in cached) else "automatic", 1024, LIFETIMES["5m"])
    if rules is None or all(billed.call.cache_read_tokens is None for billed in calls):
        return None
    priced = cache_rules(first.priced_as, first.started_at) if first.priced_as else None
    minimum = max(rules.minimum, priced.minimum if priced else 0)
    return replace(rules, minimum=min([minimum, *(bands.cached for bands in cached)]))


def fitted_model(analysis: CostAnalysis, calls: Sequence[BilledCall], rules: CacheRules) -> "CacheModel":
    """On some models a changed setting loses the whole prefix and not only the messages, which only usage shows."""
    model = CacheModel(analysis, calls, rules)
    missed = {billed for billed, missed in zip(calls, model.missed, strict=True) if missed}
    edits = [edit for edit in model.layouts.edits.get("settings", ()) if edit.later in missed]
    names = {name for edit in edits for name, _, _ in model.layouts.changed_settings(edit)} - {"tool_choice"}
    settings = tuple((name, "tools" if name in names else lost) for name, lost in rules.settings)
    return model if settings == rules.settings else CacheModel(analysis, calls, replace(rules, settings=settings))


class CacheModel:
    """Predicts the cache reads and writes of calls to one model, which must be in the order in which they began."""

    def __init__(self, analysis: CostAnalysis, calls: Sequence[BilledCall], rules: CacheRules) -> None:
        self.calls, self.rules = calls, rules
        self.layouts = Layouts(analysis, calls, rules)
        self.reported = [billed.paid for billed in calls]
        self.breakpoints = Breakpoints(analysis, calls, rules, self.layouts)
        self._played: dict[CachePlan, tuple[list[list[Mark]], list[Prediction]]] = {}
        self.predicted = self._predictions(CachePlan())
        self.missed = [self._missed(*pair) for pair in zip(self.predicted, self.reported, strict=True)]
        """For each call, whether the provider cached less than its rules say, for no reason that the trace shows."""

    def bands(self, plan: CachePlan) -> list[Bands]:
        """What each call would pay for under the plan, if the provider never missed."""
        return [self._overruled(index, each.bands) for index, each in enumerate(self._predictions(plan))]

    def idle_seconds(self, plan: CachePlan) -> list[float]:
        return [prediction.idle for prediction in self._predictions(plan)]

    def _overruled(self, index: int, bands: Bands) -> Bands:
        expected, reported = self.predicted[index].bands, self.reported[index]
        if self.missed[index]:
            return bands
        if bands == expected:
            return reported
        if reported.read <= max(expected.read, bands.read):
            return bands
        # An earlier run wrote what this call read, and would have under the plan too.
        read = min(reported.read, sum(bands) if self.rules.style == "automatic" else bands.cached)
        long = max(bands.read + bands.written_long - read, 0)
        written = max(bands.cached - read - long, 0)
        return Bands(read, long, written, sum(bands) - read - long - written)

    def _missed(self, prediction: Prediction, reported: Bands) -> bool:
        ignored = prediction.bands.cached and not reported.cached
        return bool(ignored) or reported.read < _AS_PREDICTED * prediction.bands.read

    def _predictions(self, plan: CachePlan) -> list[Prediction]:
        if plan not in self._played:
            marks = self.breakpoints.marks(plan)
            # A breakpoint that every request has already, or that is too early to count, changes nothing.
            same = (
                played
                for other, (placed, played) in self._played.items()
                if other.still == plan.still and placed == marks
            )
            played = next(same, None) or list(
                self._play(self.breakpoints.laid_out(plan.still), marks, learning=not self._played)
            )
            self._played[plan] = marks, played
        return self._played[plan][1]

    def _play(self, layouts: list[Layout], placed: list[list[Mark]], *, learning: bool) -> Iterator[Prediction]:
        """While `learning`, the calls are as they were sent, and what each reports corrects the cache after it."""
        entries: dict[Hashable, _CacheEntry] = {}
        for billed, layout, marks, reported in zip(self.calls, layouts, placed, self.reported, strict=True):
            call = billed.call
            now = call.started_at
            hit, idle = self._longest_hit(entries, marks, layout, now)
            read = min(entries[hit].tokens, layout.total) if hit else 0
            yield Prediction(self._charged(read, marks, layout.total), idle)
            if learning and self.rules.style == "opt_in" and not reported.cached:
                continue
            if hit:
                exact = learning and self.rules.style != "automatic" and 0.8 * read < reported.read < 1.2 * read
                tokens, ready, _, lifetime = entries[hit]
                entries[hit] = _CacheEntry(reported.read if exact else tokens, ready, now, lifetime)
            ready = now + _READY * (call.first_chunk_seconds or call.seconds)
            for mark in marks:
                lifetime = LIFETIMES.get(mark.ttl or "", self.rules.lifetime)
                old = entries.get(mark.key)
                if old and now - old.used <= old.lifetime:
                    entries[mark.key] = _CacheEntry(old.tokens, min(old.ready, ready), now, old.lifetime)
                else:
                    entries[mark.key] = _CacheEntry(min(round(mark.position), layout.total), ready, now, lifetime)

    def _longest_hit(
        self, entries: dict[Hashable, _CacheEntry], marks: list[Mark], layout: Layout, now: float
    ) -> tuple[Hashable, float]:
        hit, tokens, idle, expired = None, 0, 0.0, 0
        for mark in reversed(marks):
            if mark.position <= tokens:
                break
            for key in self._looked_back(mark, layout):
                if (entry := entries.get(key)) is None or entry.ready > now:
                    continue
                if now - entry.used > entry.lifetime:
                    expired, idle = max((expired, idle), (entry.tokens, now - entry.used))
                    continue
                if entry.tokens > tokens:
                    hit, tokens = key, entry.tokens
                break
        return hit, idle if expired > tokens else 0.0

    def _looked_back(self, mark: Mark, layout: Layout) -> Iterator[Hashable]:
        yield mark.key
        node, positions = mark.node, 0
        while node and node.depth:
            positions += _positions(node)
            if (positions >= LOOK_BACK and self.rules.style == "opt_in") or positions > 3 * LOOK_BACK:
                return
            node = node.parent
            yield self.breakpoints.key(layout, node)
        if mark.node:
            yield layout.tools, layout.settings_key

    def _charged(self, read: int, marks: list[Mark], total: int) -> Bands:
        if self.rules.style == "automatic":
            read -= read % self.rules.step
            return Bands(read, 0, 0, total - read) if read >= self.rules.minimum else Bands(plain=total)
        long = cached = read
        for mark in marks:
            cached = max(cached, min(round(mark.position), total))
            long = cached if mark.ttl in ("1h", "12h") else long
        return Bands(read, long - read, cached - long, total - cached)


def _positions(node: History) -> int:
    """A run of tool calls is one position in the search for an entry, and so is a run of results."""
    message = node.piece.message
    if message is None or message.role == "tool":
        return int(node.parent.piece.role != "tool")
    return max(bool(message.text) + bool(message.tool_calls) + len(message.attachments), 1)
