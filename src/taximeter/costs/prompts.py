"""The prompts of a run, with everything that is sent more than once held once.

Histories form a tree, so a call that adds two messages to a long conversation adds two nodes and no more.
"""

import json
import reprlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, count
from operator import is_not
from typing import NamedTuple

from taximeter.costs.rates import Bands, paid_bands, used_provider_tools
from taximeter.records import Call, Message, ToolSpec
from taximeter.records.asked_tool import without_prompt
from taximeter.records.call import is_retrieval

UNKNOWN = "unknown"

_MESSAGE_OVERHEAD = 12
_ATTACHMENT = 4000
# Settings that name a part of the prompt which the provider holds.
_HELD_BY_PROVIDER = ("previous_response_id", "conversation", "cachedContent", "cached_content", "prompt")


class Content(NamedTuple):
    """What some tokens are: a kind such as `system` or `result`, and the tool that they concern, if any."""

    kind: str
    tool: str = ""

    @property
    def row(self) -> str:
        return f"result:{self.tool}" if self.kind == "result" else self.kind


@dataclass(frozen=True, slots=True, eq=False)
class Piece:
    """A tool list, a system prompt or a message. Equal ones are the same object."""

    parts: tuple[tuple[Content, int], ...]
    """What it holds, in bytes. Bytes only divide tokens that the provider reported together."""
    size: int
    text: str = ""
    message: Message | None = None
    tools: tuple[ToolSpec, ...] = ()
    reply_of: Call | None = None
    """The call that wrote this assistant message."""
    opaque: bool = False
    """Its bytes say nothing of its tokens: it has an attachment, or content that only the provider saw."""

    @property
    def role(self) -> str:
        return self.message.role if self.message else ""


class History:
    """The messages of a prompt up to one of them. It lives as long as the analysis of its run."""

    def __init__(self, parent: "History | None", piece: Piece) -> None:
        self.piece = piece
        self.parent: History = parent or self
        self.depth: int = parent.depth + 1 if parent else 0
        self.size: int = piece.size + (parent.size if parent else 0)
        self.opening: Piece = parent.opening if parent and parent.depth else piece
        self.replies: int = (piece.role == "assistant") + (parent.replies if parent else 0)
        self.has_images: bool = bool((piece.message and piece.message.attachments) or (parent and parent.has_images))
        thought = bool(piece.reply_of and (piece.reply_of.reasoning or piece.reply_of.reasoning_tokens))
        self.has_thinking: bool = thought or bool(parent and parent.has_thinking)
        self.thinking_from: int = 0
        """The depth of the first message with thinking since the last user turn, or 0."""
        self._children: dict[Piece, History] = {}
        self._last_reply: History = parent._last_reply if parent and piece.role != "assistant" else self
        self._jump: History = self.parent
        if parent is None:
            return
        if piece.role != "user":
            self.thinking_from = parent.thinking_from or (self.depth if thought else 0)
        # Skew-binary jumps reach any ancestor in a logarithmic number of steps.
        if parent.depth - parent._jump.depth == parent._jump.depth - parent._jump._jump.depth:
            self._jump = parent._jump._jump

    def then(self, piece: Piece) -> "History":
        if piece not in self._children:
            self._children[piece] = History(self, piece)
        return self._children[piece]

    def earliest(self, holds: Callable[["History"], bool]) -> "History":
        """The shortest prefix of which `holds` is true. It must stay true of every longer one."""
        node = self
        while node.depth and holds(node.parent):
            node = node._jump if holds(node._jump) else node.parent
        return node

    def at(self, depth: int) -> "History":
        node = self
        while node.depth > depth and node.depth:
            node = node._jump if node._jump.depth >= depth else node.parent
        return node

    def last_reply(self) -> "History":
        """The history up to its last assistant message, which is empty if it has none."""
        return self._last_reply

    def starts_with(self, other: "History") -> bool:
        return self.at(other.depth) is other

    def since(self, depth: int) -> list["History"]:
        """The nodes after the first `depth`, in order."""
        nodes, node = [], self
        while node.depth > depth:
            nodes.append(node)
            node = node.parent
        return nodes[::-1]


@dataclass(slots=True, eq=False, repr=False)
class BilledCall:
    """A call that was not rejected, with its prompt in shared pieces."""

    call: Call
    """Without its prompt."""
    paid: Bands
    case: str | None
    trace: int
    """Calls of one trial have the same number."""
    tools: Piece
    system: Piece
    history: History
    readable: bool
    """Whether the trace holds the text of its request."""
    held: int = 0
    """The depth of the history minus the number of messages in the request: the provider may add or drop some."""
    previous: "BilledCall | None" = None
    """The call whose reply this one carries on from."""
    under_tool: str = ""
    """The tool that ran the subagent which made this call."""


class PromptTree:
    """Reads the traces of one run, a trial at a time, and keeps no trace."""

    def __init__(self) -> None:
        self.nothing = Piece((), 0)
        self.root = History(None, self.nothing)
        self._pieces: dict[Hashable, Piece] = {}
        self._latest_tools: dict[str, tuple[tuple[ToolSpec, ...], Piece]] = {}
        self._traces = count()

    def read(self, trace: Iterable[Call], case: str | None) -> list[BilledCall]:
        reader = _TraceReader(self, next(self._traces), case)
        return [reader.read(call) for call in list(trace) if not call.rejected]

    def system(self, text: str) -> Piece:
        if text and text not in self._pieces:
            self._pieces[text] = _piece([(Content("system"), _bytes(text))], text=text)
        return self._pieces[text] if text else self.nothing

    def offered(self, call: Call) -> Piece:
        """An agent mostly offers the very list that it offered last, which need not be read again."""
        latest = self._latest_tools.get(call.agent)
        if latest is None or latest[0] is not call.offered_tools:
            latest = self._latest_tools[call.agent] = call.offered_tools, self.tools(call.offered_tools)
        return latest[1]

    def tools(self, tools: tuple[ToolSpec, ...]) -> Piece:
        if not tools:
            return self.nothing
        texts = [json_text(tool.to_dict()) for tool in tools]
        key = ("tools", *texts)
        if key not in self._pieces:
            parts = [(Content("tools", tool.name), _bytes(text)) for tool, text in zip(tools, texts, strict=True)]
            self._pieces[key] = _piece(parts, text="\n".join(texts), tools=tools)
        return self._pieces[key]

    def message(self, message: Message, tool: str = "", reply_of: Call | None = None) -> Piece:
        """`tool` is the tool whose result it is."""
        asked = tuple((each.id, each.name, json_text(each.arguments)) for each in message.tool_calls)
        key = (message.role, message.text, asked, message.tool_call_id, message.is_error, message.attachments, tool)
        if key not in self._pieces:
            content = Content(message.role)
            if message.role == "tool":
                content = Content("result", tool) if tool else Content(UNKNOWN)
            own = _bytes(message.text) + _MESSAGE_OVERHEAD + _ATTACHMENT * len(message.attachments)
            parts = [(content, own), *((Content("assistant", name), _bytes(name + given)) for _, name, given in asked)]
            opaque = bool(message.attachments or (reply_of and used_provider_tools(reply_of)))
            self._pieces[key] = Piece(
                tuple(parts), sum(size for _, size in parts), message.text, message, (), reply_of, opaque
            )
        return self._pieces[key]

    def hidden(self, name: str) -> History:
        """A history that only the provider has."""
        key = (UNKNOWN, name)
        if key not in self._pieces:
            self._pieces[key] = Piece(((Content(UNKNOWN), 1),), 1, opaque=True)
        return self.root.then(self._pieces[key])


class _TraceReader:
    """Finds which earlier call each call carries on from. It lives while one trial is read."""

    def __init__(self, tree: PromptTree, number: int, case: str | None) -> None:
        self._tree, self._number, self._case = tree, number, case
        self._replies: dict[Hashable, BilledCall] = {}
        self._answers: dict[History, BilledCall] = {}
        self._held: dict[str, BilledCall] = {}
        self._latest: dict[Hashable, tuple[tuple[Message, ...], History]] = {}
        self._starts: dict[Hashable, History] = {}
        self._tool_names: dict[str | None, str] = {}
        self._asked: dict[tuple[str | None, str | None], str] = {}

    def read(self, call: Call) -> BilledCall:
        tree, thread = self._tree, (call.role, call.agent, call.parent_id, call.parent_tool_call_id)
        held = next((json_text(call.settings[name]) for name in _HELD_BY_PROVIDER if call.settings.get(name)), None)
        readable = bool(call.messages or call.system) and "request" not in call.gaps and not is_retrieval(call)
        tools = system = tree.nothing
        if not readable:
            previous, history = None, tree.hidden(call.id)
        else:
            tools, system = tree.offered(call), tree.system(call.system)
            if previous := self._held.get(held or ""):
                reply = Message("assistant", previous.call.text, previous.call.tool_calls)
                history = self._extended(previous.history, (reply, *call.messages))
            else:
                start = tree.hidden(held) if held else self._starts.get(thread, tree.root)
                history = self._history(call.messages, start, (thread, start))
                previous = self._carried_on(history)
        billed = BilledCall(
            without_prompt(call),
            paid_bands(call),
            self._case,
            self._number,
            tools,
            system,
            history,
            readable,
            history.depth - len(call.messages),
            previous,
            self._asked.get((call.parent_id, call.parent_tool_call_id), ""),
        )
        self._remember(billed, thread)
        return billed

    def _carried_on(self, history: History) -> BilledCall | None:
        """Two conversations can get the same reply, so the call that was sent the same history comes first."""
        reply = history.last_reply()
        if reply.piece.message is None or reply.piece.role != "assistant":
            return None
        writer = self._answers.get(reply.parent) or self._replies.get(_reply_key(reply.piece.message))
        # An example in the prompt is no reply, even if a model once said the same.
        return None if writer is None or writer.history.starts_with(reply) else writer

    def _remember(self, billed: BilledCall, thread: Hashable) -> None:
        call = billed.call
        if call.text or call.tool_calls:
            self._replies[_reply_key(call)] = self._answers[billed.history] = billed
        for name in (call.response_id, call.settings.get("conversation")):
            if name and billed.readable:
                self._held[json_text(name)] = billed
        for tool_call in call.tool_calls:
            self._tool_names[tool_call.id] = self._asked[call.id, tool_call.id] = tool_call.name
        if call.stop_reason == "compaction" and not call.text:
            self._starts[thread] = self._tree.hidden(call.id)

    def _history(self, messages: tuple[Message, ...], start: History, thread: Hashable) -> History:
        known, node = self._latest.get(thread, ((), start))
        shared = _shared_length(known, messages)
        depth = node.depth - (len(known) - shared)
        if shared and depth > start.depth:
            history = self._extended(node.at(depth), messages[shared:])
        else:
            history = self._extended(start, messages)
        self._latest[thread] = messages, history
        return history

    def _extended(self, node: History, messages: Sequence[Message]) -> History:
        for message in messages:
            writer = self._replies.get(_reply_key(message)) if message.role == "assistant" else None
            if writer and writer.call.compacted:
                # The provider reads its own summary in place of everything before it.
                node = self._tree.hidden(writer.call.id)
            tool = self._answered_tool(node, message) if message.role == "tool" else ""
            node = node.then(self._tree.message(message, tool, writer.call if writer else None))
        return node

    def _answered_tool(self, node: History, result: Message) -> str:
        position = 0
        while node.piece.role == "tool":
            node, position = node.parent, position + 1
        asked = node.piece.message.tool_calls if node.piece.message else ()
        # Some hosts repeat ids or send none, and then the order decides.
        names = [each.name for each in asked if result.tool_call_id in (each.id, each.name)]
        if len(names) == 1:
            return names[0]
        if position < len(asked) and (names or not result.tool_call_id or not asked[position].id):
            return asked[position].name
        return self._tool_names.get(result.tool_call_id, "")


def _piece(parts: list[tuple[Content, int]], text: str, tools: tuple[ToolSpec, ...] = ()) -> Piece:
    return Piece(tuple(parts), sum(size for _, size in parts), text, tools=tools)


def _reply_key(reply: Message | Call) -> Hashable:
    return tuple((each.id, each.name) for each in reply.tool_calls) or reply.text.strip()


def _shared_length(known: tuple[Message, ...], messages: tuple[Message, ...]) -> int:
    try:
        # Tuples are compared at C speed and with no copy. Messages have no order, so one that differs raises.
        if known <= messages:
            return len(known)
    except TypeError:
        suspects = compress(count(), map(is_not, known, messages))
        return next(index for index in suspects if known[index] != messages[index])
    return len(messages)


def _bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def json_text(value: object) -> str:
    """Keys keep their order, because a cache matches the text. A model can write arguments that JSON cannot hold."""
    try:
        return _encode(value)
    except (TypeError, ValueError, RecursionError):
        return reprlib.repr(value)


_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
