"""The requests that real hosts answer with a 400, and their words for it."""

import re

from support.provider_caching import claude_blocks, gpt_version
from support.provider_gemini import SIGNATURE, signs_calls
from support.provider_requests import either, prefix_digest

_TOOL_NAMES = {
    "messages": r"[a-zA-Z0-9_-]{1,128}",
    "gemini": r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}",
    "converse": r"[a-zA-Z0-9_-]{1,64}",
    "chat": r"[a-zA-Z0-9_-]{1,64}",
    "responses": r"[a-zA-Z0-9_-]{1,64}",
}
_BINDS_THINKING = re.compile(r"claude-[a-z]+-(5-[1-9]\b|[6-9])")
_RESPONSES_ONLY = re.compile(r"(gpt|o\d).*-(pro|codex|deep-research)")
# What Google tells clients to send for a call that Gemini did not make, as it is and in base 64.
_SKIP_SIGNATURE = ("skip_thought_signature", "context_engineering", "c2tpcF90aG91Z2h0", "Y29udGV4dF9lbmdp")


def complaint(seen):
    """Why a real API would answer 400, or None."""
    if not seen.model:
        return "model: field required"
    if seen.api in ("embeddings", "rerank") or (seen.api == "count_tokens" and seen.host):
        return None
    if not seen.steps:
        return "at least one message is required"
    rules = {"messages": _messages, "chat": _chat, "responses": _responses, "gemini": _gemini, "converse": _converse}
    for rule in (rules.get(seen.api), _any_api):
        if rule and (reason := next(rule(seen), None)):
            return reason
    return None


def _any_api(seen):
    if seen.api == "ollama":  # It takes anything.
        return
    if empty := next((step for step in seen.steps if step.empty), None):
        yield f"a message of role {empty.role} has empty content: text blocks must contain non-whitespace text"
    pattern = _TOOL_NAMES.get(seen.api, ".+")
    for name in filter(None, seen.tools):
        if not re.fullmatch(pattern, name):
            yield f"Invalid tool name {name!r}: string does not match pattern '^{pattern}$'"
    yield from _unpaired(seen.steps, bool(seen.body.get("previous_response_id") or seen.body.get("conversation")))


def _unpaired(steps, continues):
    waiting, previous_role = [], None
    for step in steps:
        if step.role == "tool" and step.answers in waiting:
            waiting.remove(step.answers)
        elif step.role == "tool" and not continues:
            yield f"the tool result {step.answers} has no call in the previous message"
        elif waiting and not step.role == previous_role == "assistant":
            break
        waiting.extend(step.asks)
        previous_role = step.role
    if waiting:
        yield f"the tool call {waiting[0]} has no result in the next message"


def _messages(seen):
    if "max_tokens" not in seen.body:
        yield "max_tokens: field required"
    if seen.host and "anthropic_version" not in seen.body:
        yield "anthropic_version: field required"
    yield from _claude(seen)


def _claude(seen):
    if re.search(rb"cache_control|cachePoint", seen.content):
        lifetimes = [block.ttl for block in claude_blocks(seen) if block.ttl]
        if len(lifetimes) > 4:
            yield f"A maximum of 4 blocks with cache_control may be provided. Found {len(lifetimes)}."
        if lifetimes != sorted(lifetimes):
            yield "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block"
    binding = (seen.body.get("thinking") or {}).get("block_binding") or {}
    if _BINDS_THINKING.match(seen.base_model) and binding.get("prefix_mismatch_behavior") != "drop_block":
        for index, (_, block) in enumerate(seen.blocks):
            thought = block.get("reasoningContent", {}).get("reasoningText", block)
            if "signature" in thought and thought["signature"] != prefix_digest(seen, index):
                yield "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def _converse(seen):
    if "toolConfig" not in seen.body and any("toolUse" in block for _, block in seen.blocks):
        yield "The toolConfig field must be defined when using toolUse and toolResult content blocks."
    if b'"cachePoint"' in seen.content and not re.search("claude|nova", seen.model):
        yield "You invoked an unsupported model or your request did not allow prompt caching."
    roles = [message["role"] for message in seen.body["messages"]]
    if roles[0] != "user":
        yield "A conversation must start with a user message."
    yield from _claude(seen)


def _chat(seen):
    body, model, version = seen.body, seen.base_model, gpt_version(seen.base_model)
    if _RESPONSES_ONLY.match(model):
        yield "This model is only supported in v1/responses and not in v1/chat/completions."
    if "max_tokens" in body and (version >= (5, 0) or re.match(r"o\d", model)):
        yield "Unsupported parameter: 'max_tokens' is not supported here. Use 'max_completion_tokens' instead."
    effort = body.get("reasoning_effort", "medium" if version >= (5, 6) else "none")
    if body.get("tools") and version >= (5, 4) and effort != "none":
        yield (
            f"Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
        )
    if model.startswith("deepseek-v4") and body.get("thinking") != {"type": "disabled"}:
        answers = [message for message in body["messages"] if message["role"] == "assistant"]
        if any("tool_calls" in each for each in answers) and not all("reasoning_content" in each for each in answers):
            yield "The `reasoning_content` in the thinking mode must be passed back to the API."
    yield from _openai_schemas(seen)


def _responses(seen):
    for chat_only in ("max_tokens", "max_completion_tokens", "messages", "reasoning_effort", "response_format"):
        if chat_only in seen.body:
            yield f"Unsupported parameter: '{chat_only}'."
    items = seen.body["input"] if isinstance(seen.body["input"], list) else []
    for item, following in zip(items, [*items[1:], {"role": "user"}], strict=False):
        if item.get("type") != "reasoning":
            continue
        if following.get("role") == "user":
            yield f"Item '{item.get('id')}' of type 'reasoning' was provided without its required following item."
        if seen.body.get("store") is False and not item.get("encrypted_content"):
            yield f"Item with id '{item.get('id')}' not found. Items are not persisted when `store` is set to false."
    yield from _openai_schemas(seen)


def _openai_schemas(seen):
    if re.match(r"gpt-|o\d", seen.base_model):
        for name, schema in seen.schemas.items():
            if _has_array_without_items(schema):
                yield f"Invalid schema for function '{name}': array schema missing items."


def _has_array_without_items(value):
    if isinstance(value, dict):
        return (value.get("type") == "array" and "items" not in value) or _has_array_without_items([*value.values()])
    return isinstance(value, list) and any(map(_has_array_without_items, value))


def _gemini(seen):
    """Only the calls since the last prompt must be signed."""
    contents = seen.body["contents"]
    prompts = [n for n, each in enumerate(contents) if each.get("role") != "model" and _has(each, "text")]
    for content in contents[max(prompts, default=0) :] if signs_calls(seen.model) else ():
        if call := _has(content, "functionCall"):
            signature = either(call, "thoughtSignature") or ""
            if signature.replace("-", "+").replace("_", "/") != SIGNATURE and not signature.startswith(_SKIP_SIGNATURE):
                yield "Function call is missing a thought_signature in functionCall parts."


def _has(content, kind):
    return next((part for part in content.get("parts") or [] if either(part, kind)), None)
