"""Each prompt as a cache sees it: as it was sent, or as it would be if what keeps changing were held still."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from taximeter.costs.analysis import CostAnalysis
from taximeter.costs.prompts import BilledCall, History, Piece, json_text
from taximeter.wire.lenient_json import as_dict
from taximeter.wire.pricing.cache_rules import CacheRules

Change = Literal["tools", "tool_set", "settings", "system", "opening", "history"]
"""What can differ between two prompts that should share a prefix."""

_SHORT_EDIT = 300
_KEPT_BY_AN_EDIT = 0.75


@dataclass(slots=True)
class Layout:
    """A prompt's sections. A key stands for everything up to the end of its section, and positions are in tokens."""

    tools: Piece
    settings_key: Hashable
    tools_end: float
    system: Piece
    system_key: Hashable
    system_end: float
    opening: tuple[Hashable, float] | None
    """The text that the opening message shares with other conversations, once it stands first."""
    history: History
    history_key: Hashable
    history_start: float
    stretch: float
    total: int


@dataclass(frozen=True, slots=True)
class Edit:
    """Two calls that would share a prefix but for one change."""

    change: Change
    earlier: BilledCall
    later: BilledCall


class Layouts:
    """The prompts of one agent on one model, in the order of its calls."""

    def __init__(self, analysis: CostAnalysis, calls: Sequence[BilledCall], rules: CacheRules) -> None:
        self._analysis, self._calls, self._rules = analysis, calls, rules
        self._settings = {billed: self._settings_of(billed) for billed in calls}
        self._origins: dict[BilledCall, BilledCall] = {}
        self._widest_tools: dict[BilledCall, Piece] = {}
        self._appended: dict[BilledCall, History] = {}
        self._rewritten: set[BilledCall] = set()
        self._changing_systems: set[Piece] = set()
        self._last_version: dict[Hashable, BilledCall] = {}
        self.edits: dict[Change, list[Edit]] = {}
        for billed in calls:
            self._compare(billed)

    def holding(self, still: Collection[Change]) -> list[Layout]:
        return [self._layout(billed, still) for billed in self._calls]

    def changed_settings(self, edit: Edit) -> list[tuple[str, str, str]]:
        pairs = zip(self._rules.settings, self._settings[edit.earlier], self._settings[edit.later], strict=True)
        return [(name, was or "unset", now or "unset") for (name, _), was, now in pairs if was != now]

    def _compare(self, billed: BilledCall) -> None:
        variants, previous = self._analysis.variants, billed.previous
        first = variants.first(billed, billed.system)
        # With another system prompt altogether, it is another agent that was handed the conversation.
        if previous not in self._origins or previous is None or variants.first(previous, previous.system) is not first:
            previous = None
        origin = self._origins[billed] = self._origins[previous] if previous else billed
        self._widest_tools[origin] = max(self._widest_tools.get(origin, billed.tools), billed.tools, key=_size)
        self._appended[billed] = self._only_appended(billed, previous) if previous else billed.history
        if not billed.readable:
            return
        if previous and previous.system is not billed.system:
            self._changing_systems.add(first)
        if previous and variants.first(previous, previous.tools) is not variants.first(billed, billed.tools):
            self._note("tool_set", previous, billed)
        alike = previous or self._last_version.get((first, variants.first(billed, billed.tools)))
        self._last_version[first, variants.first(billed, billed.tools)] = billed
        if alike and self._settings[alike] != self._settings[billed]:
            self._note("settings", alike, billed)
        for change in ("tools", "system", *(() if previous else ("opening",))):
            piece = piece_of(billed, change)
            key = change, variants.first(billed, piece)
            earlier = previous if previous and change == "system" else self._last_version.get(key)
            self._last_version[key] = billed
            if earlier and piece_of(earlier, change) is not piece:
                self._note(change, earlier, billed)  # type: ignore[arg-type]

    def _only_appended(self, billed: BilledCall, previous: BilledCall) -> History:
        """The history that the call would have sent had no earlier message been edited or dropped."""
        history = billed.history
        reply = history.last_reply()
        if not history.starts_with(previous.history):
            self._rewritten.add(billed)
            # One large cut is a compaction, which gives up the cache on purpose.
            compacted = reply.parent.size < _KEPT_BY_AN_EDIT * previous.history.size and previous not in self._rewritten
            if compacted or previous.call.compacted:
                return history
            self._note("history", previous, billed)
        elif self._appended[previous] is previous.history:
            return history
        appended = self._appended[previous]
        for node in history.since(reply.depth - 1):
            appended = appended.then(node.piece)
        return appended

    def _note(self, change: Change, earlier: BilledCall, later: BilledCall) -> None:
        self.edits.setdefault(change, []).append(Edit(change, earlier, later))

    def _layout(self, billed: BilledCall, still: Collection[Change]) -> Layout:
        sizes, variants = self._analysis.sizes, self._analysis.variants
        tools = self._widest_tools[self._origins[billed]] if "tool_set" in still else billed.tools
        tools = variants.first(billed, tools) if "tools" in still else tools
        history = self._appended[billed] if "history" in still else billed.history
        values = () if "settings" in still else self._settings[billed]
        settings = _by_section(self._rules.settings, values)
        tools_end = sizes.of(tools)
        system, varying = billed.system, None
        system_end = history_start = tools_end + sizes.of(system)
        if "system" in still and system.text:
            system = variants.first(billed, system)
            system_end = tools_end + sizes.of(system) * variants.shared(system) / len(system.text)
            if self._moves_to_the_end(billed, system):
                history_start = system_end
            else:
                varying = billed.system
        system_key = tools, settings[0], settings[1]
        history_key = system_key, system, varying, settings[2], history.has_images and self._rules.style == "opt_in"
        opening = None
        if "opening" in still and (first := variants.first(billed, billed.history.opening)).text:
            opening = (history_key, first), history_start + sizes.of(first) * variants.shared(first) / len(first.text)
        stretch = sizes.stretch(billed) if billed.readable else 1.0
        added = tools_end - sizes.of(billed.tools) + sizes.end(history) - sizes.end(billed.history)
        total = (billed.call.input_tokens or 0) + round(added * stretch)
        return Layout(
            *(tools, settings[0], tools_end, system, system_key, system_end, opening),
            *(history, history_key, history_start, stretch, total),
        )

    def _moves_to_the_end(self, billed: BilledCall, first: Piece) -> bool:
        """Varying text goes after the history if it changes within a conversation, or is as short as a date."""
        if first in self._changing_systems:
            return True
        set_apart = any(each.section == "system" and each.chars for each in billed.call.cache_breakpoints or ())
        return not set_apart and len(billed.system.text) - self._analysis.variants.shared(first) < _SHORT_EDIT

    def _settings_of(self, billed: BilledCall) -> tuple[str, ...]:
        values = []
        for path, _ in self._rules.settings:
            name, _, inner = path.partition(".")
            value: Any = billed.call.settings.get(name)
            value = as_dict(value).get(inner) if inner and value else value
            unset = value is None or (name == "tool_choice" and value in ("auto", {"type": "auto"}))
            values.append("" if unset else json_text(value))
        return tuple(values)


def piece_of(billed: BilledCall, change: str) -> Piece:
    return billed.tools if change == "tools" else billed.system if change == "system" else billed.history.opening


@lru_cache(maxsize=64)
def _by_section(settings: tuple[tuple[str, str], ...], values: tuple[str, ...]) -> list[str]:
    pairs = list(zip(settings, values, strict=False))
    return [
        repr([value for (_, lost), value in pairs if lost == section]) for section in ("tools", "system", "messages")
    ]


def _size(piece: Piece) -> int:
    return piece.size
