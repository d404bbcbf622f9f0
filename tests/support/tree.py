"""Builds a call tree from calls that a test makes up."""

import itertools

from taximeter import Call, Message
from taximeter.records.tree import TreeBuilder

_clock = itertools.count()


class Wire:
    """Agents that say nothing about who they are, as on the wire."""

    def __init__(self):
        self.tree = TreeBuilder()

    def call(self, system, history, *tool_calls, text="", agent_id=None, **fields):
        """Appends the answer to `history`, as an agent would."""
        call = Call(
            system=system, messages=tuple(history), tool_calls=tool_calls, text=text, started_at=next(_clock), **fields
        )
        placed = self.tree.place(call, agent_id=agent_id)
        self.tree.add(placed)
        history.append(Message("assistant", text, tool_calls))
        return placed


def user(text):
    return [Message("user", text)]


def result(call_id, text, is_error=False):
    return Message("tool", text, tool_call_id=call_id, is_error=is_error)
