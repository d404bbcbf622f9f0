"""A model of a provider's prompt cache, which plays one agent's calls as they were sent or with a change."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Literal, NamedTuple

from taximeter.costs.analysis import CostAnalysis
from taximeter.costs.layouts import Change, Layout, Layouts
from taximeter.costs.prompts import BilledCall, History, Piece
from taximeter.costs.rates import Bands, paid_bands
from taximeter.records import CacheBreakpoint
from taximeter.wire.lenient_json import as_dict, as_text
from taximeter.wire.pricing.cache_rules import LIFETIMES, LOOK_BACK, CacheRules, cache_rules

Place = Literal["own", "system", "end"]
"""Where a breakpoint stands: wherever the agent put its own, after the system prompt, or on the last block."""

# An entry can be read once the response has begun, which is a little before the client has seen it.
_READY = 0.9
_AS_PREDICTED = 0.9
_UNCACHED_ENDING = 16
_PLACES = ("own", "system", "opening", "end")
_position = attrgetter("position")


@dataclass(frozen=True, slots=True)
class CachePlan:
    """How the agent sends its requests. The default is how it did."""

    still: frozenset[Change] = frozenset()
    places: frozenset[Place] = frozenset({"own"})
    ttl: str | None = None


class Prediction(NamedTuple):
    bands: Bands
    idle: float = 0.0
    """For how long an entry had gone unused that would have been read, had it not expired."""


class _Mark(NamedTuple):
    """A breakpoint."""

    position: float
    key: Hashable
    ttl: str | None = None
    node: History | None = None


class _CacheEntry(NamedTuple):
    tokens: int
    ready: float
    used: float
    lifetime: int


def rules_for(calls: Sequence[BilledCall]) -> CacheRules | None:
    """The rules of these calls' model, corrected by what it reported. None if nothing shows that it has a cache."""
    first = calls[0].call
    cached = [bands for billed in calls if (bands := paid_bands(billed.call)).cached]
    rules = cache_rules(first.model, first.started_at)
    if rules is None and cached:
        rules = CacheRules("opt_in" if any(b.cached > b.read for b in cached) else "automatic", 1024, LIFETIMES["5m"])
    if rules is None or all(billed.call.cache_read_tokens is None for billed in calls):
        return None
    priced = cache_rules(first.priced_as, first.started_at) if first.priced_as else None
    minimum = max(rules.minimum, priced.minimum if priced else 0)
    return replace(rules, minimum=min([minimum, *(bands.cached for bands in cached)]))


class CacheModel:
    """Predicts the cache reads and writes of calls to one model, which must be in the order in which they began."""

    def __init__(self, analysis: CostAnalysis, calls: Sequence[BilledCall], rules: CacheRules) -> None:
        self.calls, self.rules = calls, rules
        self.layouts = Layouts(analysis, calls, rules)
        self.reported = [paid_bands(billed.call) for billed in calls]
        self._tree, self._sizes = analysis.tree, analysis.sizes
        self._shortened: dict[tuple[Piece, int], Piece] = {}
        self._laid_out: dict[frozenset[Change], list[Layout]] = {frozenset(): self.layouts.holding(())}
        self._placements: dict[tuple[frozenset[Change], str], list[list[_Mark]]] = {}
        self._played: dict[CachePlan, tuple[list[list[_Mark]], list[Prediction]]] = {}
        self._own = [
            self._breakpoints(*each) for each in zip(calls, self._laid_out[frozenset()], self.reported, strict=True)
        ]
        self._corrections = [self._correction(index) for index in range(len(calls))]
        self.predicted = self._predictions(CachePlan())
        self.missed = [self._missed(*pair) for pair in zip(self.predicted, self.reported, strict=True)]
        """For each call, whether the provider cached less than its rules say, for no reason that the trace shows."""

    @property
    def has_breakpoints(self) -> bool:
        return any(self._own)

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
            marks = self._marks(plan)
            # A breakpoint that every request has already, or that is too early to count, changes nothing.
            same = (
                played
                for other, (placed, played) in self._played.items()
                if other.still == plan.still and placed == marks
            )
            played = next(same, None) or list(self._play(self._layouts(plan.still), marks, learning=not self._played))
            self._played[plan] = marks, played
        return self._played[plan][1]

    def _play(self, layouts: list[Layout], placed: list[list[_Mark]], *, learning: bool) -> Iterator[Prediction]:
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
                    entries[mark.key] = _CacheEntry(round(mark.position), ready, now, lifetime)

    def _longest_hit(
        self, entries: dict[Hashable, _CacheEntry], marks: list[_Mark], layout: Layout, now: float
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

    def _looked_back(self, mark: _Mark, layout: Layout) -> Iterator[Hashable]:
        yield mark.key
        node, positions = mark.node, 0
        while node and node.depth:
            positions += _positions(node)
            if (positions >= LOOK_BACK and self.rules.style == "opt_in") or positions > 3 * LOOK_BACK:
                return
            node = node.parent
            yield self._key(layout, node)
        if mark.node:
            yield layout.tools, layout.settings_key

    def _charged(self, read: int, marks: list[_Mark], total: int) -> Bands:
        if self.rules.style == "automatic":
            read -= read % self.rules.step
            return Bands(read, 0, 0, total - read) if read >= self.rules.minimum else Bands(plain=total)
        long = cached = read
        for mark in marks:
            cached = max(cached, min(round(mark.position), total))
            long = cached if mark.ttl in ("1h", "12h") else long
        return Bands(read, long - read, cached - long, total - cached)

    def _marks(self, plan: CachePlan) -> list[list[_Mark]]:
        """Each call's breakpoints that are long enough to count, in order."""
        placed = [self._placed(plan.still, place) for place in _PLACES if place in plan.places or place == "opening"]
        marks = []
        for billed, own, *lists in zip(self.calls, self._placed(plan.still, "own"), *placed, strict=True):
            # Without its text, a call can only keep its breakpoints or lose them all.
            chosen = lists[0] if billed.readable else own if plan.places else []
            for added in lists[1:] if billed.readable else ():
                if added and all(added[0].key != mark.key for mark in chosen):
                    chosen = sorted([*chosen, *added], key=_position)
            marks.append([mark._replace(ttl=plan.ttl) for mark in chosen] if plan.ttl else chosen)
        return marks

    def _placed(self, still: frozenset[Change], place: str) -> list[list[_Mark]]:
        if (still, place) not in self._placements:
            found = (self._place(index, layout, place) for index, layout in enumerate(self._layouts(still)))
            self._placements[still, place] = [
                sorted([mark for mark in marks if mark.position >= self.rules.minimum], key=_position)
                for marks in found
            ]
        return self._placements[still, place]

    def _place(self, index: int, layout: Layout, place: str) -> list[_Mark]:
        """A breakpoint that is added has the lifetime of the agent's own that is nearest."""
        billed, own = self.calls[index], self._own[index]
        if place == "opening":
            return [_Mark(layout.opening[1] * layout.stretch, layout.opening[0])] if layout.opening else []
        if place == "system":
            return [self._mark(billed, layout, CacheBreakpoint("system", ttl=own[0].ttl if own else None))]
        if place == "end":
            return [self._message_mark(layout, layout.history, own[-1].ttl if own else None)]
        marks = [self._mark(billed, layout, each) for each in own]
        if marks:
            marks[-1] = _Mark(marks[-1].position + self._corrections[index], *marks[-1][1:])
        return marks

    def _layouts(self, still: frozenset[Change]) -> list[Layout]:
        if still not in self._laid_out:
            self._laid_out[still] = self.layouts.holding(still)
        return self._laid_out[still]

    def _mark(self, billed: BilledCall, layout: Layout, place: CacheBreakpoint) -> _Mark:
        if place.section == "tools":
            tools = self._start_of(layout.tools, place.index + 1)
            position = layout.tools_end * tools.size / (layout.tools.size or 1)
            return _Mark(position * layout.stretch, (tools, layout.settings_key), place.ttl)
        if place.section == "system":
            system, tokens = layout.system, layout.system_end - layout.tools_end
            if place.chars and (start := self._start_of(billed.system, place.chars)) is self._start_of(
                system, place.chars
            ):
                system, tokens = start, min(self._sizes.of(system) * start.size / (system.size or 1), tokens)
            return _Mark((layout.tools_end + tokens) * layout.stretch, (layout.system_key, system), place.ttl)
        from_the_end = max(billed.history.depth - billed.held - place.index - 1, 0)
        node = layout.history.at(layout.history.depth - from_the_end)
        if not place.chars or (start := self._start_of(node.piece, place.chars)) is node.piece:
            return self._message_mark(layout, node, place.ttl)
        tokens = self._sizes.end(node.parent) + self._sizes.of(node.piece) * start.size / node.piece.size
        node = node.parent.then(start)
        return _Mark((layout.history_start + tokens) * layout.stretch, self._key(layout, node), place.ttl, node)

    def _message_mark(self, layout: Layout, node: History, ttl: str | None) -> _Mark:
        position = (layout.history_start + self._sizes.end(node)) * layout.stretch
        return _Mark(position, self._key(layout, node), ttl, node)

    def _key(self, layout: Layout, node: History) -> Hashable:
        if not node.depth:
            return layout.system_key, layout.system
        kept = layout.history.thinking_from if self.rules.drops_thinking else 0
        return layout.history_key, node, kept if node.depth >= kept else 0

    def _start_of(self, piece: Piece, length: int) -> Piece:
        """The first tools of a list, or the first characters of a text, as a piece of their own."""
        if length >= len(piece.tools or piece.text):
            return piece
        if (piece, length) not in self._shortened:
            if piece.message:
                start = self._tree.message(
                    replace(piece.message, text=piece.text[:length], tool_calls=(), attachments=())
                )
            else:
                start = (
                    self._tree.tools(piece.tools[:length]) if piece.tools else self._tree.system(piece.text[:length])
                )
            self._shortened[piece, length] = start
        return self._shortened[piece, length]

    def _breakpoints(self, billed: BilledCall, layout: Layout, reported: Bands) -> list[CacheBreakpoint]:
        """Those in the request, those that the provider adds and, where the trace has none, those that usage shows."""
        settings, last = billed.call.settings, billed.history.depth - billed.held - 1
        options = as_dict(settings.get("prompt_cache_options"))
        ttl = as_text(options.get("ttl") or settings.get("prompt_cache_retention")) or None
        system, end = CacheBreakpoint("system", ttl=ttl), CacheBreakpoint("messages", last, ttl=ttl)
        if self.rules.style == "automatic":
            tools = CacheBreakpoint("tools", len(billed.tools.tools), ttl=ttl)
            return [tools, system, CacheBreakpoint("messages", 0, ttl=ttl), end]
        places = [
            replace(each, ttl=ttl) if ttl and not each.ttl else each for each in billed.call.cache_breakpoints or ()
        ]
        if self.rules.style == "breakpoints" and options.get("mode") != "explicit":
            places.append(end)
        elif automatic := settings.get("cache_control"):
            places.append(replace(end, ttl=as_text(as_dict(automatic).get("ttl")) or None))
        if places or not reported.cached:
            return places if billed.readable or not places else [replace(end, ttl=places[-1].ttl)]
        ttl = "1h" if reported.written_long and not reported.written else ttl
        if not billed.readable or reported.plain <= _UNCACHED_ENDING:
            return [replace(end, ttl=ttl)]
        return [replace(self._nearest(billed, layout, reported.cached), ttl=ttl)]

    def _nearest(self, billed: BilledCall, layout: Layout, tokens: int) -> CacheBreakpoint:
        def distance(place: CacheBreakpoint) -> float:
            return abs(self._mark(billed, layout, place).position - tokens)

        node = billed.history.earliest(lambda node: self._message_mark(layout, node, None).position >= tokens)
        indexes = [index for index in (node.depth - billed.held - 2, node.depth - billed.held - 1) if index >= 0]
        head = [CacheBreakpoint("system"), CacheBreakpoint("tools", len(billed.tools.tools))]
        return min([*head, *(CacheBreakpoint("messages", index) for index in indexes)], key=distance)

    def _correction(self, index: int) -> float:
        """What was cached is an exact count of the prompt up to its last breakpoint."""
        if self.rules.style == "automatic" or not (self._own[index] and self.reported[index].cached):
            return 0.0
        mark = self._mark(self.calls[index], self._laid_out[frozenset()][index], self._own[index][-1])
        return self.reported[index].cached - mark.position


def _positions(node: History) -> int:
    """A run of tool calls is one position in the search for an entry, and so is a run of results."""
    message = node.piece.message
    if message is None or message.role == "tool":
        return int(node.parent.piece.role != "tool")
    return max(bool(message.text) + bool(message.tool_calls) + len(message.attachments), 1)
