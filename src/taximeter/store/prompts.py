"""Keeps what is resent only once: messages, system prompts, tool lists and attachments, each found by its hash.

A history is a chain of links, each naming a message and the link before it, so a call adds only its new messages.
"""

import json
from collections import deque
from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256
from typing import cast

from taximeter.records import Attachment, Message, ToolCall, ToolSpec
from taximeter.records.messages import Role
from taximeter.shortcuts import IdentityCache
from taximeter.store.database import Database, to_json

_START = 0
_RECENT = 16

Chain = tuple[tuple[Message, ...], list[int]]
"""A history that is stored, and the key of the link of each of its messages."""


class PromptWriter:
    """What it remembers is in use by its own run, and so is never pruned from under it."""

    def __init__(self, database: Database, run_id: str) -> None:
        self._database = database
        self._run_id = run_id
        self._tool_lists: deque[tuple[tuple[ToolSpec, ...], int]] = deque(maxlen=_RECENT)
        self._same_tools = IdentityCache[int]()
        self._recent_content = lru_cache(_RECENT)(self._content)

    def system(self, text: str) -> int | None:
        return self._recent_content(text) if text else None

    def tools(self, tools: tuple[ToolSpec, ...]) -> int | None:
        if not tools:
            return None
        return self._same_tools.get((tools,), lambda: self._equal_tools(tools))

    def history(self, messages: tuple[Message, ...], recent: list[Chain]) -> int | None:
        """The key of the last link. `recent` holds the trial's latest chains, so that a resent prefix is not hashed."""
        if not messages:
            return None
        if recent and recent[0][0] is messages:
            return recent[0][1][-1]
        links: list[int] = []
        for index, (known, known_links) in enumerate(recent):
            if messages[: len(known)] == known:
                links = recent.pop(index)[1]
                break
            shared = _shared_length(messages, known)
            if shared > len(links):
                links = known_links[:shared]
        for message in messages[len(links) :]:
            links.append(self._link(links[-1] if links else _START, self._message(message)))
        recent.insert(0, (messages, links))
        del recent[_RECENT:]
        return links[-1]

    def _equal_tools(self, tools: tuple[ToolSpec, ...]) -> int:
        for known, key in self._tool_lists:
            if known == tools:
                return key
        key = self._content(to_json([tool.to_dict() for tool in tools]))
        self._tool_lists.appendleft((tools, key))
        return key

    def _link(self, previous: int, message: int) -> int:
        values = (self._run_id, previous, message)
        if key := self._database.insert("INSERT OR IGNORE INTO history VALUES (NULL, ?, ?, ?)", values):
            return key
        find = "SELECT key FROM history WHERE run_id = ? AND previous_key = ? AND message_key = ?"
        return int(self._database.row(find, values)[0])

    def _message(self, message: Message) -> int:
        tool_calls = attachments = None
        if message.tool_calls:
            tool_calls = to_json([tool_call.to_dict() for tool_call in message.tool_calls])
        if message.attachments:
            attachments = to_json([self._attachment(attachment) for attachment in message.attachments])
        head = (message.role, message.tool_call_id, int(message.is_error), tool_calls, attachments)
        digest = _hash(ascii(head) + message.text)
        insert = "INSERT OR IGNORE INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
        key = self._database.insert(insert, (digest, *head, message.text))
        return key or int(self._database.row("SELECT key FROM messages WHERE hash = ?", (digest,))[0])

    def _attachment(self, attachment: Attachment) -> dict[str, object]:
        key = self._content(attachment.data)
        return {"media_type": attachment.media_type, "content_key": key, "inline": attachment.inline}

    def _content(self, text: str) -> int:
        digest = _hash(text)
        found = self._database.row("SELECT key FROM contents WHERE hash = ?", (digest,))
        key = found[0] if found else self._database.insert("INSERT INTO contents VALUES (NULL, ?, ?)", (digest, text))
        self._database.execute("INSERT OR IGNORE INTO content_uses VALUES (?, ?)", (key, self._run_id))
        return int(key)


_LINKS = """
WITH RECURSIVE wanted (key) AS (
    SELECT value FROM json_each(?) UNION SELECT previous_key FROM wanted CROSS JOIN history USING (key)
)
SELECT key, previous_key, message_key FROM wanted CROSS JOIN history USING (key)
"""
_MESSAGES = """
SELECT key, role, text, tool_calls, tool_call_id, is_error, attachments FROM messages
WHERE key IN (SELECT value FROM json_each(?))
"""


class PromptReader:
    """Reads the prompts of some calls, which share in memory what they share on disk."""

    def __init__(self, database: Database, history_keys: Iterable[int]) -> None:
        self._database = database
        self._contents: dict[int, str] = {}
        self._tool_lists: dict[int, tuple[ToolSpec, ...]] = {}
        self._histories: dict[int, tuple[Message, ...]] = {_START: ()}
        links = database.rows(_LINKS, (to_json(list(history_keys)),))
        rows = database.rows(_MESSAGES, (to_json([message_key for _, _, message_key in links]),))
        messages = {key: self._message(*row) for key, *row in rows}
        self._links = {key: (previous, messages[message_key]) for key, previous, message_key in links}

    def content(self, key: int | None) -> str:
        if key is None:
            return ""
        if key not in self._contents:
            self._contents[key] = self._database.row("SELECT text FROM contents WHERE key = ?", (key,))[0]
        return self._contents[key]

    def tools(self, key: int | None) -> tuple[ToolSpec, ...]:
        if key is None:
            return ()
        if key not in self._tool_lists:
            self._tool_lists[key] = tuple(ToolSpec(**tool) for tool in json.loads(self.content(key)))
        return self._tool_lists[key]

    def history(self, key: int | None) -> tuple[Message, ...]:
        if key is None:
            return ()
        newer, link = [], key
        while link not in self._histories:
            link, message = self._links[link]
            newer.append(message)
        self._histories[key] = self._histories[link] + tuple(reversed(newer))
        return self._histories[key]

    def _message(
        self, role: str, text: str, tool_calls: str | None, answers: str | None, is_error: int, attachments: str | None
    ) -> Message:
        asked = tuple(ToolCall(**tool_call) for tool_call in json.loads(tool_calls)) if tool_calls else ()
        attached = tuple(
            Attachment(item["media_type"], self.content(item["content_key"]), item["inline"])
            for item in (json.loads(attachments) if attachments else ())
        )
        return Message(cast(Role, role), text, asked, answers, bool(is_error), attached)


def _hash(text: str) -> bytes:
    return sha256(text.encode(errors="surrogatepass")).digest()[:16]


def _shared_length(one: tuple[Message, ...], other: tuple[Message, ...]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a is not b and a != b)
    return next(differences, min(len(one), len(other)))
