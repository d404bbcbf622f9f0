"""How the fake provider reads a request."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import unquote

# The end of a path, its API, and the host whose form it has. Any prefix may come before it.
_ROUTES = [
    (r"/messages", "messages", ""),
    (r"/messages/count_tokens", "count_tokens", ""),
    (r"/chat/completions", "chat", ""),
    (r"/responses", "responses", ""),
    (r"/responses/compact", "compact", ""),
    (r"/publishers/anthropic/models/[^/]+:(rawPredict|streamRawPredict)", "messages", "vertex"),
    (r"/publishers/google/models/[^/]+:(generateContent|streamGenerateContent)", "gemini", "vertex"),
    (r"/publishers/google/models/[^/]+:(predict|embedContent)", "embeddings", "vertex"),
    (r"/publishers/google/models/[^/]+:countTokens", "count_tokens", "vertex"),
    (r"/models/[^/]+:(generateContent|streamGenerateContent)", "gemini", "gemini"),
    (r"/models/[^/]+:(embedContent|batchEmbedContents)", "embeddings", "gemini"),
    (r"/models/[^/]+:countTokens", "count_tokens", "gemini"),
    (r"/model/.+/converse(-stream)?", "converse", "bedrock"),
    (r"/model/.*embed.*/invoke", "embeddings", "bedrock"),
    (r"/model/.+/invoke(-with-response-stream)?", "messages", "bedrock"),
    (r"/api/(chat|generate)", "ollama", "ollama"),
    (r"/api/embed(dings)?", "embeddings", "ollama"),
    (r"/v2/chat", "cohere", "cohere"),
    (r"/v2/embed", "embeddings", "cohere"),
    (r"/v2/rerank", "rerank", "cohere"),
    (r"/embeddings", "embeddings", ""),
    (r"/rerank", "rerank", ""),
]
_ROUTES = [(re.compile(f"{ending}$"), api, host) for ending, api, host in _ROUTES]
_MODEL_IN_PATH = re.compile(r"/models/([^/]+):\w+$|/model/(.+)/[\w-]+$|/deployments/([^/]+)/")
_STREAM_PATHS = ("-stream", ":streamGenerateContent", ":streamRawPredict")
_SYSTEM_ROLES = ("system", "developer")


@dataclass(frozen=True)
class Step:
    """A piece of a history, the same for every API."""

    role: str
    text: str = ""
    asks: tuple = ()
    answers: str | None = None
    empty: bool = False


@dataclass(frozen=True)
class Seen:
    """A request that reached the server."""

    api: str
    """An API of `_ROUTES`, or "" for an unknown path. Claude on Bedrock's invoke and on Vertex is `messages`."""
    path: str
    """As it was sent, with its query."""
    headers: Mapping = field(repr=False)
    """Case-insensitive."""
    body: dict
    host: str = ""
    """`gemini`, `vertex`, `bedrock`, `ollama`, `cohere`, or "" for Anthropic, OpenAI and hosts like them."""
    content: bytes = field(default=b"", repr=False)
    deployments: Mapping = field(default_factory=dict, repr=False)

    @classmethod
    def read(cls, path, headers, content, deployments):
        route = unquote(path.partition("?")[0])
        api, host = next(((api, host) for ending, api, host in _ROUTES if ending.search(route)), ("", ""))
        try:
            body = json.loads(content)
        except ValueError:
            body = {}
        return cls(api, path, headers, body if isinstance(body, dict) else {}, host, content, deployments)

    @property
    def route(self):
        """The path, decoded and without its query."""
        return unquote(self.path.partition("?")[0])

    @cached_property
    def model(self):
        found = _MODEL_IN_PATH.search(self.route)
        in_path = found[found.lastindex] if found else ""
        return (in_path or self.body.get("model") if self.host else self.body.get("model") or in_path) or ""

    @property
    def base_model(self):
        """The model's own name, without what Bedrock and Vertex put around it."""
        if self.model in self.deployments:
            return self.deployments[self.model]
        if self.host == "bedrock":
            return re.sub(r"^.*(anthropic|amazon|cohere)\.", "", self.model).removesuffix("-v1:0")
        return self.model.replace("@", "-") if self.host == "vertex" else self.model

    @property
    def stream(self):
        return self.route.endswith(_STREAM_PATHS) or bool(self.body.get("stream", self.api == "ollama"))

    @property
    def system(self):
        instruction = either(self.body, "systemInstruction") or {}
        texts = [_text(self.body.get("system")), _text(self.body.get("instructions")), _text(instruction.get("parts"))]
        return "\n".join(filter(None, texts + [step.text for step in self.steps if step.role in _SYSTEM_ROLES]))

    @cached_property
    def schemas(self):
        """The JSON schema of each offered tool, by name."""
        tools = self.body.get("tools") or []
        if self.api == "gemini":
            specs = [spec for tool in tools for spec in either(tool, "functionDeclarations") or []]
            return {
                spec["name"]: either(spec, "parametersJsonSchema") or spec.get("parameters") or {} for spec in specs
            }
        if self.api == "converse":
            specs = [
                tool["toolSpec"] for tool in self.body.get("toolConfig", {}).get("tools", []) if "toolSpec" in tool
            ]
            return {spec["name"]: spec["inputSchema"]["json"] for spec in specs}
        specs = [tool.get("function", tool) for tool in tools]
        return {spec.get("name"): spec.get("input_schema") or spec.get("parameters") or {} for spec in specs}

    @property
    def thinking_signature(self):
        """Binds the answer's thinking to all that came before it."""
        return prefix_digest(self, len(self.blocks))

    @cached_property
    def blocks(self):
        """The role and each content block of a history on Messages or Converse."""
        turns = [(message["role"], message.get("content") or []) for message in self.body.get("messages") or []]
        return [
            (role, block)
            for role, content in turns
            for block in ([{"type": "text", "text": content}] if isinstance(content, str) else content)
            if "cachePoint" not in block
        ]

    @property
    def tools(self):
        return list(self.schemas)

    @property
    def prompt(self):
        """The last user text."""
        return next((step.text for step in reversed(self.steps) if step.role == "user"), "")

    @property
    def results(self):
        """The texts of the tool results since the prompt."""
        results = []
        for step in self.steps:
            if step.role == "user":
                results.clear()
            elif step.role == "tool":
                results.append(step.text)
        return results

    @cached_property
    def steps(self):
        if self.api in ("messages", "count_tokens"):
            return [step for message in self.body.get("messages") or [] for step in _anthropic_steps(message)]
        if self.api in ("chat", "cohere"):
            return [_chat_step(message) for message in self.body.get("messages") or []]
        if self.api == "gemini":
            return [step for content in self.body.get("contents") or [] for step in _gemini_steps(content)]
        if self.api == "converse":
            return [step for message in self.body.get("messages") or [] for step in _converse_steps(message)]
        if self.api == "ollama":
            messages = self.body.get("messages") or [{"role": "user", "content": self.body.get("prompt")}]
            return [Step(message["role"], message.get("content") or "") for message in messages]
        if self.api in ("responses", "compact"):
            items = self.body.get("input") or []
            return [Step("user", items)] if isinstance(items, str) else [_responses_step(item) for item in items]
        return []


def prefix_digest(seen, length):
    """Stands for the tools, the system prompt and the first `length` blocks, wherever the cache markers are."""
    blocks = [
        (role, {key: block[key] for key in block if key != "cache_control"}) for role, block in seen.blocks[:length]
    ]
    return hashlib.sha256(json.dumps([seen.schemas, seen.system, blocks], sort_keys=True).encode()).hexdigest()


def _text(content):
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""


def either(fields, name):
    """Gemini takes each field in camel case or in snake case."""
    return fields.get(name, fields.get(re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)))


def _result_text(value):
    """Clients wrap a tool's text in an object with one field."""
    while isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    return value if isinstance(value, str) else json.dumps(value)


def _gemini_steps(content):
    """Calls and results pair by name, since ids are optional."""
    parts = content.get("parts") or []
    results = [result for part in parts if (result := either(part, "functionResponse"))]
    rest = [part for part in parts if not either(part, "functionResponse")]
    for result in results:
        yield Step("tool", _result_text(result.get("response")), answers=result["name"])
    if rest or not results:
        asks = tuple(call["name"] for part in rest if (call := either(part, "functionCall")))
        text = _text([part for part in rest if not part.get("thought")])
        yield Step("assistant" if content.get("role") == "model" else "user", text, asks, empty=not rest)


def _converse_steps(message):
    blocks = [block for block in message.get("content") or [] if "cachePoint" not in block]
    results = [block["toolResult"] for block in blocks if "toolResult" in block]
    rest = [block for block in blocks if "toolResult" not in block]
    for result in results:
        yield Step("tool", "\n".join(map(_result_text, result["content"])), answers=result["toolUseId"])
    if rest or not results:
        asks = tuple(block["toolUse"]["toolUseId"] for block in rest if "toolUse" in block)
        empty = not rest or any(not block["text"].strip() for block in rest if "text" in block)
        yield Step(message["role"], _text(rest), asks, empty=empty)


def _anthropic_steps(message):
    role, content = message["role"], message.get("content") or ""
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    results = [block for block in blocks if block["type"] == "tool_result"]
    rest = [block for block in blocks if block["type"] != "tool_result"]
    for block in results:
        yield Step("tool", _text(block.get("content")), answers=block["tool_use_id"])
    if rest:
        asks = tuple(block["id"] for block in rest if block["type"] == "tool_use")
        empty = any(block["type"] == "text" and not block["text"].strip() for block in rest)
        yield Step(role, _text(rest), asks, empty=empty)


def _chat_step(message):
    asks = tuple(call["id"] for call in message.get("tool_calls") or [])
    content = message.get("content")
    return Step(message["role"], _text(content), asks, message.get("tool_call_id"), content in (None, []) and not asks)


def _responses_step(item):
    if item.get("type") == "function_call":
        return Step("assistant", asks=(item["call_id"],))
    if item.get("type") == "function_call_output":
        return Step("tool", _text(item["output"]), answers=item["call_id"])
    return Step(
        item.get("role", "assistant"), _text(item.get("content")), empty="role" in item and "content" not in item
    )
