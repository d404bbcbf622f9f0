"""The fake provider's prompt cache, by Anthropic's and OpenAI's published rules of December 2026.

    provider.cache = PromptCache()
    provider.cache.advance(301)  # Five idle minutes pass.

With a cache, the counts of a `Reply` come from the request and the answer, at four characters to a token.
"""

import hashlib
import json
import math
import re
import time
from dataclasses import dataclass, replace
from itertools import accumulate

from support.provider_formats import as_json

_SECONDS = {"5m": 300, "1h": 3600, "30m": 1800, "12h": 43200, "in_memory": 300, "24h": 1800}
_LONG = ("1h", "12h")
_LOOK_BACK = 20
_CLAUDE_MINIMUMS = [
    (r"claude-(opus|fable|mythos)-5|claude-(sonnet|haiku)-5-[5-9]", 512),
    (r"claude-opus-4-7|claude-mythos-preview|claude-3-5-haiku", 2048),
    (r"claude-opus-4-[56]|claude-haiku-4-5", 4096),
]
_FORGETS_THINKING = re.compile(r"claude-(haiku|3|opus-4(-[01]\b|-20)|sonnet-4(-[05]\b|-20))")
_OPENAI_SETTINGS = (
    "parallel_tool_calls",
    "text",
    "response_format",
    "verbosity",
    "reasoning_effort",
    "prompt_cache_key",
)


@dataclass(frozen=True)
class Block:
    """A piece of a prompt, in the order in which the model reads it."""

    kind: str
    text: str
    """What is counted."""
    hidden: object = None
    """What else must be the same for a hit, such as ids and settings."""
    ttl: str | None = None
    """Set where the request marks a breakpoint."""

    @property
    def tokens(self):
        return math.ceil(len(self.text) / 4)


class PromptCache:
    """What one provider has cached. `clock` gives seconds, and `advance` moves it on."""

    def __init__(self, clock=time.monotonic):
        self._clock = clock
        self._skipped = 0
        self._entries = {}

    def advance(self, seconds):
        self._skipped += seconds

    def clear(self):
        """The provider's own miss, which OpenAI never rules out."""
        self._entries.clear()

    def count(self, seen, reply):
        """The reply with its real counts, and the entries to `keep` once the response begins."""
        output = [reply.text, *(_call_text(name, arguments) for name, arguments in reply.tools)]
        thinking = reply.thinking_tokens or Block("thinking", reply.thinking).tokens
        output_tokens = max(1, thinking + sum(Block("output", text).tokens for text in output))
        reply = replace(reply, output_tokens=output_tokens, thinking_tokens=thinking)
        if seen.api in ("messages", "converse"):
            blocks = claude_blocks(seen)
            counts, entries = self._at_breakpoints(blocks, *_claude_plan(seen, blocks))
        elif seen.api not in ("chat", "responses"):
            return reply, {}
        elif gpt_version(seen.model) >= (5, 6):
            blocks = _openai_blocks(seen)
            counts, entries = self._at_breakpoints(blocks, *_openai_plan(seen, blocks))
        else:
            blocks = _openai_blocks(seen)
            counts, entries = self._at_intervals(seen, blocks)
        read, written, long = counts
        uncached = sum(block.tokens for block in blocks) - read - written
        return replace(
            reply, input_tokens=uncached, cache_read=read, cache_write=written, long_cache_write=long
        ), entries

    def keep(self, entries):
        for key, seconds in entries.items():
            lifetime = max(seconds, self._entries[key][1]) if self._holds(key) else seconds
            self._entries[key] = (self._now() + lifetime, lifetime)

    def _now(self):
        return self._clock() + self._skipped

    def _holds(self, key):
        return key in self._entries and self._now() < self._entries[key][0]

    def _at_breakpoints(self, blocks, writes, looks, minimum):
        """`writes` maps the index of each breakpoint to its lifetime, and `looks` lists where a hit is sought."""
        keys = list(accumulate(blocks, lambda key, block: _hash(key, block.hidden, block.text), initial=""))[1:]
        sizes = list(accumulate(block.tokens for block in blocks))
        writes = {index: ttl for index, ttl in writes.items() if sizes[index] >= minimum}
        hit = max((index for index in looks if self._holds(keys[index])), default=None)
        read = 0 if hit is None else sizes[hit]
        long_end = max([read, *(sizes[index] for index, ttl in writes.items() if ttl in _LONG)])
        end = max([read, *(sizes[index] for index in writes)])
        renewed = {} if hit is None else {keys[hit]: self._entries[keys[hit]][1]}
        entries = renewed | {keys[index]: _SECONDS[ttl] for index, ttl in writes.items()}
        return (read, end - read, long_end - read), entries

    def _at_intervals(self, seen, blocks):
        """Before GPT-5.6, every prefix of a whole number of intervals is kept, and writing is free."""
        step = 2048 if gpt_version(seen.model) == (5, 5) else 128
        key, size, sizes = "", 0, {}
        for block in blocks:
            key, start = _hash(key, block.hidden), 0
            while start < block.tokens:
                taken = min(block.tokens - start, step - size % step)
                key, start, size = _hash(key, block.text[4 * start : 4 * (start + taken)]), start + taken, size + taken
                if size % step == 0 and size >= 1024:
                    sizes[key] = size
        read = max((size for key, size in sizes.items() if self._holds(key)), default=0)
        return (read, 0, 0), dict.fromkeys(sizes, _SECONDS[seen.body.get("prompt_cache_retention") or "24h"])


def gpt_version(model):
    found = re.match(r"(?:ft:)?gpt-(\d)(?:\.(\d+))?(?![\d])", model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def claude_blocks(seen):
    """Tools, system and messages. A setting is an empty block where a change of it starts to matter."""
    body, messages = seen.body, seen.body.get("messages") or []
    tools = body.get("tools") or body.get("toolConfig", {}).get("tools") or []
    turns = [(message["role"], part) for message in messages for part in _parts(message["content"])]
    if _FORGETS_THINKING.match(seen.base_model):
        asked = max((n for n, (role, part) in enumerate(turns) if role == "user" and "text" in part), default=0)
        turns = [(role, part) for n, (role, part) in enumerate(turns) if n >= asked or "thinking" not in part]
    has_images = any(part.get("type") == "image" for _, part in turns)
    settings = [body.get("tool_choice"), body.get("thinking"), body.get("output_config", {}).get("effort"), has_images]
    blocks = [Block("setting", "", [seen.host, seen.base_model])]
    _add_claude(blocks, [("tools", tool) for tool in tools])
    blocks.append(Block("setting", "", body.get("speed")))
    _add_claude(blocks, [("system", part) for part in _parts(body.get("system"))])
    blocks.append(Block("setting", "", settings))
    _add_claude(blocks, turns)
    if marker := body.get("cache_control"):
        last = max(index for index, block in enumerate(blocks) if block.text and block.kind != "thinking")
        blocks[last] = replace(blocks[last], ttl=blocks[last].ttl or marker.get("ttl", "5m"))
    return blocks


def _add_claude(blocks, parts):
    for role, marked in parts:
        if "cachePoint" in marked:  # Converse marks the block before.
            blocks[-1] = replace(blocks[-1], ttl=marked["cachePoint"].get("ttl", "5m"))
            continue
        part = {key: value for key, value in sorted(marked.items()) if key != "cache_control"}
        ttl = marked["cache_control"].get("ttl", "5m") if marked.get("cache_control") else None
        if call := part if part.get("type") == "tool_use" else part.get("toolUse"):
            kind, text = "tool_use", _call_text(call["name"], call["input"])
        elif result := part if part.get("type") == "tool_result" else part.get("toolResult"):
            kind, text = "tool_result", "".join(map(_part_text, _parts(result.get("content"))))
        else:
            kind, text = part.get("type", "text"), _part_text(part)
        blocks.append(Block(kind, text, [role, part], ttl))


def _claude_plan(seen, blocks):
    minimum = next((size for pattern, size in _CLAUDE_MINIMUMS if re.match(pattern, seen.base_model)), 1024)
    writes = {index: block.ttl for index, block in enumerate(blocks) if block.ttl}
    real = [index for index, block in enumerate(blocks) if block.kind != "setting"]
    position, positions, previous = 0, {}, None
    for index in real:
        # A run of calls is one position, and so is a run of results.
        position += not (blocks[index].kind == previous and previous in ("tool_use", "tool_result"))
        positions[index], previous = position, blocks[index].kind
    looks = [index for index in real for at in writes if index <= at and positions[at] - positions[index] < _LOOK_BACK]
    return writes, looks, minimum


def _openai_blocks(seen):
    body = seen.body
    settings = [seen.model, (body.get("reasoning") or {}).get("effort"), *map(body.get, _OPENAI_SETTINGS)]
    blocks = [Block("setting", "", settings), *(Block("tools", json.dumps(tool)) for tool in body.get("tools") or [])]
    items = body.get("messages") or body.get("input") or []
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    history = [block for item in items for block in _item_blocks(item, body.get("prompt_cache_options") or {})]
    if not (instructions := body.get("instructions")):
        return blocks + history
    if gpt_version(seen.model) >= (6, 2):
        return [*blocks, *history, Block("late instructions", instructions)]
    return [*blocks, Block("developer", instructions), Block("end of developer", ""), *history]


def _item_blocks(item, options):
    role = {"system": "developer"}.get(item.get("role"), item.get("role"))
    role = role or ("tool" if item.get("type", "").endswith("_output") else "assistant")
    for part in _parts(item.get("content") or item.get("output")):
        marker = part.get("prompt_cache_breakpoint")
        ttl = marker and (marker.get("ttl") or options.get("ttl", "30m"))
        yield Block(role, _part_text(part), [role, item.get("tool_call_id") or item.get("call_id")], ttl)
    calls = [call["function"] for call in item.get("tool_calls") or []] + ([item] if "arguments" in item else [])
    for call in calls:
        yield Block(role, _call_text(call["name"], call["arguments"]), role)
    yield Block(f"end of {role}", "")


def _openai_plan(seen, blocks):
    options = seen.body.get("prompt_cache_options") or {}
    explicit = [index for index, block in enumerate(blocks) if block.ttl]
    looks = explicit[:2] + explicit[-50:]
    if options.get("mode") == "explicit":
        return {index: blocks[index].ttl for index in explicit[-4:]}, looks, 1024
    kinds = [block.kind for block in blocks]
    talk = next((index for index, kind in enumerate(kinds) if kind in ("user", "assistant", "tool")), len(kinds))
    opening = [index for index in range(talk) if kinds[index] == "end of developer"][-1:]
    ends = [
        index
        for index, kind in enumerate(kinds)
        if kind == "end of user" or (kind == "end of tool" and kinds[index + 1 : index + 2] != ["tool"])
    ]
    writes = {index: blocks[index].ttl for index in explicit[-3:]}
    writes |= dict.fromkeys((opening + ends)[-1:], options.get("ttl", "30m"))
    return writes, looks + opening + ends[-_LOOK_BACK - 1 :], 1024


def _parts(content):
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else content or []


def _part_text(part):
    return part["text"] if "text" in part else part.get("thinking") or json.dumps(part)


def _call_text(name, arguments):
    return f"{name}({as_json(arguments)})"


def _hash(*values):
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()
