"""Says what changes in a prompt's prefix, at which characters, and how to stop it."""

import json
from collections.abc import Sequence

from taximeter.costs.layouts import Change, Edit, Layouts, piece_of
from taximeter.costs.prompts import History
from taximeter.costs.variants import common_ends
from taximeter.wording import listed

SUMMARIES: dict[Change, str] = {
    "tools": "the tool definitions keep changing",
    "tool_set": "the set of tools changes during a conversation",
    "system": "the system prompt keeps changing",
    "settings": "a setting that is part of the prefix keeps changing",
    "opening": "the opening message keeps changing",
    "history": "earlier messages keep changing",
}
FIXES: dict[Change, str] = {
    "tools": "Send the same tool definitions in the same order every time.",
    "tool_set": "Offer every tool from the first call of a conversation on.",
    "system": "Take what varies out of the system prompt. If the model needs it, add it to the newest message.",
    "settings": "Keep that setting the same from call to call.",
    "opening": "Put the text that never varies first, in a block of its own that ends in a breakpoint.",
    "history": "Only append to the history: leave the messages that were already sent as they were.",
}

_BEFORE, _LONGEST, _AFTER = 30, 60, 12


def describe_edit(edits: Sequence[Edit], layouts: Layouts, calls: int) -> str:
    """The first of some edits of one kind, as a sentence."""
    edit, often = edits[0], f"in {len(edits):,} of {calls:,} calls"
    if edit.change == "settings":
        changed = [
            f"{name} from {was[:_LONGEST]} to {now[:_LONGEST]}" for name, was, now in layouts.changed_settings(edit)
        ]
        return f"A setting changes {often}: {listed(changed)}."
    if edit.change == "history":
        return f"The history is rewritten {often}: {_history_change(edit.earlier.history, edit.later.history)}."
    if edit.change in ("tools", "tool_set"):
        return f"The tools change {often}: {_tool_change(edit)}."
    what = "system prompt" if edit.change == "system" else "opening message"
    texts = piece_of(edit.earlier, edit.change).text, piece_of(edit.later, edit.change).text
    return f"The {what} changes {often}, {_text_change(*texts)}."


def _tool_change(edit: Edit) -> str:
    was, now = ([tool.name for tool in each.tools.tools] for each in (edit.earlier, edit.later))
    moves = {"added": [name for name in now if name not in was], "removed": [name for name in was if name not in now]}
    if any(moves.values()):
        return "; ".join(f"{listed(names)} {what}" for what, names in moves.items() if names)
    if was != now:
        return f"their order goes from {listed(was)} to {listed(now)}"
    definitions = zip(was, edit.earlier.tools.text.split("\n"), edit.later.tools.text.split("\n"), strict=True)
    name, old, new = next(each for each in definitions if each[1] != each[2])
    return f"the definition of {name} differs {_text_change(old, new)}"


def _history_change(was: History, now: History) -> str:
    old = was.earliest(lambda node: not now.starts_with(node))
    new = now.at(old.depth)
    later = {node.piece for node in was.since(old.depth)}
    if new.piece in later or new.piece.role != old.piece.role or new.piece.text == old.piece.text:
        return f"message {old.depth} ({old.piece.role or 'held by the provider'}) is dropped or replaced"
    return f"message {old.depth} ({old.piece.role}) differs {_text_change(old.piece.text, new.piece.text)}"


def _text_change(old: str, new: str) -> str:
    start, end = common_ends(old, new)

    def excerpt(text: str) -> str:
        first, last = max(start - _BEFORE, 0), min(len(text) - end + _AFTER, start + _LONGEST, len(text))
        quoted = f"{'...' if first else ''}{text[first:last]}{'...' if last < len(text) else ''}"
        return json.dumps(quoted, ensure_ascii=False)

    return f"at character {start + 1}: {excerpt(old)} became {excerpt(new)}"
