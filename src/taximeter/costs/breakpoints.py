"""Where each request asks for caching: the agent's own breakpoints, and those that a fix would add."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Literal, NamedTuple

from taximeter.costs.analysis import CostAnalysis
from taximeter.costs.layouts import Change, Layout, Layouts
from taximeter.costs.prompts import BilledCall, History, Piece
from taximeter.records import CacheBreakpoint
from taximeter.wire.lenient_json import as_dict, as_text
from taximeter.wire.pricing.cache_rules import CacheRules

Place = Literal["own", "system", "examples", "end"]
"""Where a breakpoint stands: where the agent put it, after the system prompt, before the last message, or after it."""

_UNCACHED_ENDING = 16
_PLACES = ("own", "system", "opening", "examples", "end")
_position = attrgetter("position")


@dataclass(frozen=True, slots=True)
class CachePlan:
    """How the agent sends its requests. The default is how it did."""

    still: frozenset[Change] = frozenset()
    places: frozenset[Place] = frozenset({"own"})
    ttl: str | None = None


class Mark(NamedTuple):
    """A breakpoint as the cache sees it: how many tokens stand before it, and what they are."""

    position: float
    key: Hashable
    ttl: str | None = None
    node: History | None = None


class Breakpoints:
    """Places the breakpoints of one agent's calls under any plan. Each placing is worked out once."""

    def __init__(
        self, analysis: CostAnalysis, calls: Sequence[BilledCall], rules: CacheRules, layouts: Layouts
    ) -> None:
        self._calls, self._rules, self._layouts = calls, rules, layouts
        self._tree, self._sizes = analysis.tree, analysis.sizes
        self._shortened: dict[tuple[Piece, int], Piece] = {}
        self._laid_out: dict[frozenset[Change], list[Layout]] = {}
        self._placements: dict[tuple[frozenset[Change], str], list[list[Mark]]] = {}
        self._own = list(map(self._breakpoints, calls, self.laid_out(frozenset())))
        self._corrections = [self._correction(index) for index in range(len(calls))]

    @property
    def asked_for(self) -> bool:
        return any(self._own)

    def marks(self, plan: CachePlan) -> list[list[Mark]]:
        """Each call's breakpoints that are long enough to count, in order."""
        placed = [self._placed(plan.still, place) for place in _PLACES if place in plan.places or place == "opening"]
        marks = []
        for billed, own, *lists in zip(self._calls, self._placed(plan.still, "own"), *placed, strict=True):
            # Without its text, a call can only keep its breakpoints or lose them all.
            chosen = lists[0] if billed.readable else own if plan.places else []
            for added in lists[1:] if billed.readable else ():
                if added and all(added[0].key != mark.key for mark in chosen):
                    chosen = sorted([*chosen, *added], key=_position)
            marks.append([mark._replace(ttl=plan.ttl) for mark in chosen] if plan.ttl else chosen)
        return marks

    def _placed(self, still: frozenset[Change], place: str) -> list[list[Mark]]:
        if (still, place) not in self._placements:
            found = (self._place(index, layout, place) for index, layout in enumerate(self.laid_out(still)))
            self._placements[still, place] = [
                sorted([mark for mark in marks if mark.position >= self._rules.minimum], key=_position)
                for marks in found
            ]
        return self._placements[still, place]

    def _place(self, index: int, layout: Layout, place: str) -> list[Mark]:
        """A breakpoint that is added has the lifetime of the agent's own that is nearest."""
        billed, own = self._calls[index], self._own[index]
        if place == "opening":
            return [Mark(layout.opening[1] * layout.stretch, layout.opening[0])] if layout.opening else []
        if place == "system":
            return [self._mark(billed, layout, CacheBreakpoint("system", ttl=own[0].ttl if own else None))]
        if place in ("examples", "end"):
            node = layout.history if place == "end" else layout.history.parent
            return [self._message_mark(layout, node, own[-1].ttl if own else None)]
        marks = [self._mark(billed, layout, each) for each in own]
        if marks:
            marks[-1] = Mark(marks[-1].position + self._corrections[index], *marks[-1][1:])
        return marks

    def laid_out(self, still: frozenset[Change]) -> list[Layout]:
        if still not in self._laid_out:
            self._laid_out[still] = self._layouts.holding(still)
        return self._laid_out[still]

    def _mark(self, billed: BilledCall, layout: Layout, place: CacheBreakpoint) -> Mark:
        if place.section == "tools":
            tools = self._start_of(layout.tools, place.index + 1)
            position = layout.tools_end * tools.size / (layout.tools.size or 1)
            return Mark(position * layout.stretch, (tools, layout.settings_key), place.ttl)
        if place.section == "system":
            system, tokens = layout.system, layout.system_end - layout.tools_end
            if place.chars and (start := self._start_of(billed.system, place.chars)) is self._start_of(
                system, place.chars
            ):
                system, tokens = start, min(self._sizes.of(system) * start.size / (system.size or 1), tokens)
            return Mark((layout.tools_end + tokens) * layout.stretch, (layout.system_key, system), place.ttl)
        from_the_end = max(billed.history.depth - billed.held - place.index - 1, 0)
        node = layout.history.at(layout.history.depth - from_the_end)
        if not place.chars or (start := self._start_of(node.piece, place.chars)) is node.piece:
            return self._message_mark(layout, node, place.ttl)
        tokens = self._sizes.end(node.parent) + self._sizes.of(node.piece) * start.size / node.piece.size
        node = node.parent.then(start)
        return Mark((layout.history_start + tokens) * layout.stretch, self.key(layout, node), place.ttl, node)

    def _message_mark(self, layout: Layout, node: History, ttl: str | None) -> Mark:
        position = (layout.history_start + self._sizes.end(node)) * layout.stretch
        return Mark(position, self.key(layout, node), ttl, node)

    def key(self, layout: Layout, node: History) -> Hashable:
        if not node.depth:
            return layout.system_key, layout.system
        kept = layout.history.thinking_from if self._rules.drops_thinking else 0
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

    def _breakpoints(self, billed: BilledCall, layout: Layout) -> list[CacheBreakpoint]:
        """Those in the request, those that the provider adds and, where the trace has none, those that usage shows."""
        reported, settings, last = billed.paid, billed.call.settings, billed.history.depth - billed.held - 1
        options = as_dict(settings.get("prompt_cache_options"))
        ttl = as_text(options.get("ttl") or settings.get("prompt_cache_retention")) or None
        end = CacheBreakpoint("messages", last, ttl=ttl)
        if self._rules.style == "automatic":
            tools = CacheBreakpoint("tools", len(billed.tools.tools), ttl=ttl)
            return [tools, CacheBreakpoint("system", ttl=ttl), CacheBreakpoint("messages", 0, ttl=ttl), end]
        places = [
            replace(each, ttl=ttl) if ttl and not each.ttl else each for each in billed.call.cache_breakpoints or ()
        ]
        if self._rules.style == "breakpoints" and options.get("mode") != "explicit":
            places.append(end)
        elif automatic := settings.get("cache_control"):
            places.append(replace(end, ttl=as_text(as_dict(automatic).get("ttl")) or None))
        if places or not reported.cached:
            return places if billed.readable or not places else [replace(end, ttl=places[-1].ttl)]
        ttl = "1h" if reported.written_long and not reported.written else ttl
        if not billed.readable or reported.plain <= _UNCACHED_ENDING:
            return [replace(end, ttl=ttl)]
        return [self._nearest(billed, layout, reported.cached, ttl)]

    def _nearest(self, billed: BilledCall, layout: Layout, tokens: int, ttl: str | None) -> CacheBreakpoint:
        def distance(place: CacheBreakpoint) -> float:
            return abs(self._mark(billed, layout, place).position - tokens)

        node = billed.history.earliest(lambda node: self._message_mark(layout, node, None).position >= tokens)
        indexes = [index for index in (node.depth - billed.held - 2, node.depth - billed.held - 1) if index >= 0]
        head = [CacheBreakpoint("system", ttl=ttl), CacheBreakpoint("tools", len(billed.tools.tools), ttl=ttl)]
        return min([*head, *(CacheBreakpoint("messages", index, ttl=ttl) for index in indexes)], key=distance)

    def _correction(self, index: int) -> float:
        """What was cached is an exact count of the prompt up to its last breakpoint."""
        billed, own = self._calls[index], self._own[index]
        if self._rules.style == "automatic" or not (own and billed.paid.cached):
            return 0.0
        return billed.paid.cached - self._mark(billed, self.laid_out(frozenset())[index], own[-1]).position
