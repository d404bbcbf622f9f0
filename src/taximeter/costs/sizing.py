"""How many tokens each piece of a prompt has.

A call's input, less the pieces that earlier calls have sized, is the size of what it adds. An assistant message has
the output tokens of the call that wrote it. Bytes only divide what was first sent together.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from taximeter.costs.prompts import UNKNOWN, BilledCall, Content, History, Piece, PromptTree, json_text
from taximeter.costs.rates import reported_bands, used_provider_tools
from taximeter.costs.variants import Variants
from taximeter.records import Call

TOOLS = Content("tools")
SYSTEM = Content("system")
OUTPUT = Content("output")

_USUAL_DENSITY = 0.25
_DENSEST_PROSE = 1 / 3
_MOST_TOOL_PREAMBLE = 600
_FRAMING = 60

Tokens = dict[Content, float]


class Sizes:
    """The sizes of one run's pieces, in tokens."""

    def __init__(self, tree: PromptTree, calls: Iterable[BilledCall], variants: Variants) -> None:
        self._variants = variants
        self._pieces: dict[Piece, float] = {tree.nothing: 0.0}
        self._ends: dict[History, float] = {tree.root: 0.0}
        self._totals: dict[History, Tokens] = {tree.root: {}}
        self._drift: dict[History, float] = {}
        self._stretches: dict[BilledCall, float] = {}
        self._measured = [0.0, 0.0]
        # Short histories go first: they say most about the system prompt, and each comes before those that extend it.
        for billed in sorted(calls, key=lambda billed: (billed.history.size, _is_inflated(billed.call))):
            if billed.readable and billed.call.input_tokens:
                self._measure(billed, billed.call.input_tokens)

    def of(self, piece: Piece) -> float:
        return self._pieces[piece] if piece in self._pieces else self._estimate(piece)

    def end(self, history: History) -> float:
        """The tokens of these messages."""
        if history not in self._ends:
            for node in _missing(history, self._ends):
                self._ends[node] = self._ends[node.parent] + self.of(node.piece)
        return self._ends[history]

    def node_at(self, history: History, position: float) -> History:
        """The message in which the history reaches that many tokens."""
        return history.earliest(lambda node: self.end(node) >= position)

    def visible(self, billed: BilledCall) -> float:
        return self.of(billed.tools) + self.of(billed.system) + self.end(billed.history)

    def stretch(self, billed: BilledCall) -> float:
        """What makes the call's pieces add up to its reported input. It is 1 unless the provider changed the prompt."""
        if billed not in self._stretches:
            self._stretches[billed] = self._stretch(billed)
        return self._stretches[billed]

    def _stretch(self, billed: BilledCall) -> float:
        visible, reported = self.visible(billed), billed.call.input_tokens or 0
        if not (visible and reported) or (_is_inflated(billed.call) and reported > visible):
            return 1.0
        return reported / (visible - self._dropped_thinking(billed))

    def before(self, billed: BilledCall, position: float) -> Tokens:
        """What the first `position` tokens of the prompt are, before `stretch`."""
        tools, system = self.of(billed.tools), self.of(billed.system)
        position, head = max(position - tools - system, 0), position
        if dropped := self._dropped_thinking(billed):
            dropped *= min(position / (self.end(billed.history) - dropped), 1)
            position += dropped
        rest = position - self.end(billed.history)
        node = billed.history if rest >= 0 else self.node_at(billed.history, position)
        tokens = dict(self._totals_to(node.parent))
        _add(tokens, node.piece, min(position, self._ends[node]) - self._ends[node.parent])
        if dropped and (said := _said(tokens)):
            kept = max(1 - dropped / said, 0)
            tokens = {content: n * kept if content.kind == "assistant" else n for content, n in tokens.items()}
        tokens[TOOLS] = min(head, tools)
        tokens[SYSTEM] = tokens.get(SYSTEM, 0) + min(max(head - tools, 0), system)
        if rest >= 1:
            added = _added_by_provider(billed.call)
            tokens[added] = tokens.get(added, 0) + rest
        return tokens

    def _dropped_thinking(self, billed: BilledCall) -> float:
        """Some models remove earlier thinking at a new user turn, and the prompt is then shorter than its pieces."""
        if not billed.history.has_thinking:
            return 0.0
        shortfall = self.visible(billed) - (billed.call.input_tokens or 0)
        return shortfall if 1 <= shortfall < _said(self._totals_to(billed.history)) else 0.0

    def _totals_to(self, history: History) -> Tokens:
        for node in _missing(history, self._totals):
            self._totals[node] = dict(self._totals[node.parent])
            _add(self._totals[node], node.piece, self.of(node.piece))
        return self._totals[history]

    def _measure(self, billed: BilledCall, reported: int) -> None:
        nodes = _missing(billed.history, self._ends)
        known = nodes[0].parent if nodes else billed.history
        self._size_head(billed)
        pieces = [billed.tools, billed.system, *(node.piece for node in nodes)]
        new = [piece for piece in pieces if piece not in self._pieces]
        growth = reported - self._ends[known] - self._drift.get(known, 0)
        growth -= sum(self._pieces.get(piece, 0) for piece in pieces)
        # A new user turn may remove earlier thinking, and then the growth is too small.
        shrank = known.thinking_from and not billed.history.thinking_from and growth < self._expected(new) / 2
        if growth <= 0 or shrank or _is_inflated(billed.call):
            self._pieces.update((piece, self._estimate(piece)) for piece in new)
        else:
            self._divide(growth, new, billed.call)
        drift = reported - self.visible(billed)
        if not _is_inflated(billed.call):
            self._drift.setdefault(billed.history, drift)

    def _size_head(self, billed: BilledCall) -> None:
        head = (billed.tools, billed.system)
        for piece in head:
            first = self._variants.first(billed, piece)
            if piece not in self._pieces and first.size and first in self._pieces:
                self._pieces[piece] = self._pieces[first] * piece.size / first.size
        # What was cached up to a last breakpoint in the head is an exact count of it.
        if not billed.call.cache_breakpoints:
            return
        last, cached = billed.call.cache_breakpoints[-1], reported_bands(billed.call).cached
        if last.chars is not None or not cached or not _only_caches_at_breakpoints(billed.call):
            return
        if last.section == "system" or (last.section == "tools" and last.index == len(billed.tools.tools) - 1):
            covered = head if last.section == "system" else head[:1]
            rest = cached - sum(self._pieces.get(piece, 0) for piece in covered)
            if rest > 0:
                self._divide(rest, [piece for piece in covered if piece not in self._pieces], billed.call)

    def _divide(self, growth: float, new: list[Piece], call: Call) -> None:
        if opaque := [piece for piece in new if piece.opaque]:
            clear = [piece for piece in new if not piece.opaque]
            share = min(self._expected(clear), growth)
            self._spread(share, clear)
            self._spread(growth - share, opaque)
            return
        for piece in [piece for piece in new if piece.reply_of]:
            others = list(new)
            others.remove(piece)
            if others and (tokens := self._written(piece, growth, self._expected(others))):
                self._pieces[piece], growth, new = tokens, growth - tokens, others
        # Anthropic adds a few hundred tokens of instructions to a request that has tools.
        preamble, size = 0.0, sum(piece.size for piece in new)
        if new and new[0].tools and "claude" in call.model.lower():
            preamble = min(max(growth - size * _DENSEST_PROSE, 0), _MOST_TOOL_PREAMBLE)
        self._spread(growth - preamble, new)
        if preamble:
            self._pieces[new[0]] += preamble
        self._measured[0] += growth - preamble
        self._measured[1] += size

    def _written(self, piece: Piece, growth: float, others: float) -> float:
        """The output tokens that came back as this message, with its thinking if the growth has room for it."""
        assert piece.reply_of is not None
        whole = piece.reply_of.output_tokens or 0
        said = whole - reasoning_tokens(piece.reply_of)
        if said > piece.size + _FRAMING:  # the agent sent back less than the model wrote
            return 0
        return min((n for n in (said, whole) if n < growth), key=lambda n: abs(growth - n - others), default=0)

    def _spread(self, tokens: float, pieces: Sequence[Piece]) -> None:
        size = sum(piece.size for piece in pieces)
        self._pieces.update((piece, tokens * piece.size / size) for piece in pieces)

    def _expected(self, pieces: Iterable[Piece]) -> float:
        return sum(map(self._estimate, pieces))

    def _estimate(self, piece: Piece) -> float:
        tokens, size = self._measured
        return piece.size * (min(tokens / size, 1) if size else _USUAL_DENSITY)


def reasoning_tokens(call: Call) -> int:
    """As reported. Where the provider gives the thinking but not its count, its share of the text."""
    total = call.output_tokens or 0
    if call.reasoning_tokens or not call.reasoning:
        return min(call.reasoning_tokens or 0, total)
    return round(total * len(call.reasoning) / (len(call.reasoning) + sum(reply_parts(call).values())))


def reply_parts(call: Call) -> Tokens:
    """The length of a reply's text and of each tool's arguments."""
    parts: Tokens = defaultdict(float)
    parts[OUTPUT] = len(call.text) or not call.tool_calls
    for tool_call in call.tool_calls:
        parts[Content("output", tool_call.name)] += len(tool_call.name) + len(json_text(tool_call.arguments)) + 1
    return parts


def _is_inflated(call: Call) -> bool:
    """The provider ran the model more than once, so the input counts more than the request holds."""
    return call.compacted or used_provider_tools(call)


def _only_caches_at_breakpoints(call: Call) -> bool:
    return "claude" in call.model.lower() and not (call.settings.get("cache_control") or _is_inflated(call))


def _added_by_provider(call: Call) -> Content:
    names = {tool_call.name for tool_call in call.provider_tool_calls}
    return Content("result", names.pop()) if len(names) == 1 and not call.compacted else Content(UNKNOWN)


def _said(tokens: Tokens) -> float:
    return sum(count for content, count in tokens.items() if content.kind == "assistant")


def _add(tokens: Tokens, piece: Piece, amount: float) -> None:
    for content, size in piece.parts:
        tokens[content] = tokens.get(content, 0) + amount * size / piece.size


def _missing(history: History, known: "dict[History, float] | dict[History, Tokens]") -> list[History]:
    nodes = []
    while history not in known:
        nodes.append(history)
        history = history.parent
    return nodes[::-1]
