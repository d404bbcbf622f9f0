"""Which system prompts, tool lists and opening messages are versions of one another, and where they differ."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache

from taximeter.costs.prompts import BilledCall, Piece

_RECENT = 8
_LEAST_SHARE = 0.5
_WORTH_CACHING = 4000
_SHORTEST_OPENING = 2000
_SENTENCE_END = re.compile(r"(?<=[\n.])")


class Variants:
    """Groups each agent's texts that are mostly the same, and its tool lists that have the same names."""

    def __init__(self, calls: Iterable[BilledCall]) -> None:
        self._first: dict[tuple[str, Piece], Piece] = {}
        self._shared: dict[Piece, int] = {}
        self._recent: dict[Hashable, deque[Piece]] = defaultdict(lambda: deque(maxlen=_RECENT))
        by_names: dict[Hashable, Piece] = {}
        for billed in calls:
            agent, tools, system = billed.call.agent, billed.tools, billed.system
            if (agent, tools) not in self._first:
                names = frozenset(tool.name for tool in tools.tools)
                self._first[agent, tools] = by_names.setdefault((agent, names), tools)
            for text in (system, billed.history.opening):
                if (agent, text) not in self._first:
                    self._first[agent, text] = self._first_like(agent, text)

    def first(self, billed: BilledCall, piece: Piece) -> Piece:
        """The earliest version of the call's system prompt, tool list or opening message."""
        return self._first[billed.call.agent, piece]

    def shared(self, first: Piece) -> int:
        """How many characters every version of a text has."""
        return self._shared.get(first, len(first.text))

    def _first_like(self, agent: str, piece: Piece) -> Piece:
        if not piece.text or (piece.role and len(piece.text) < _SHORTEST_OPENING):
            return piece
        recent = self._recent[agent, piece.role]
        for first in recent:
            shared = shared_text(first.text, piece.text)
            if shared >= min(_LEAST_SHARE * max(len(first.text), len(piece.text)), _WORTH_CACHING):
                self._shared[first] = min(shared, self.shared(first))
                return first
        recent.appendleft(piece)
        return piece


def shared_text(one: str, other: str) -> int:
    """How many characters two texts share: their common start and end, and the sentences between that both have."""
    start, end = common_ends(one, other)
    if len(other) - start - end < 200:
        return start + end
    known = _sentences(one)
    between = sum(len(each) for each in _SENTENCE_END.split(other[start : len(other) - end]) if each in known)
    return min(start + end + between, len(one))


def common_ends(one: str, other: str) -> tuple[int, int]:
    """The lengths of the common start and of the common end, which do not overlap."""
    shortest = min(len(one), len(other))
    start = _longest(shortest, lambda low, high: one.startswith(other[low:high], low))
    end = _longest(shortest - start, lambda low, high: one.endswith(other[-high : len(other) - low], 0, len(one) - low))
    return start, end


def _longest(most: int, matches: Callable[[int, int], bool]) -> int:
    """Bisects for the longest match. `matches` is asked only about the stretch that is not yet known to match."""
    low, high = 0, most
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if matches(low, middle) else (low, middle - 1)
    return low


@lru_cache(maxsize=_RECENT)
def _sentences(text: str) -> frozenset[str]:
    return frozenset(_SENTENCE_END.split(text))
