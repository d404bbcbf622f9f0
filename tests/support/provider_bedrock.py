"""A `Reply` as Bedrock sends it, and Bedrock's check of a request's signature."""

import base64
import hashlib
import hmac
import json
import re
import struct
import zlib
from urllib.parse import parse_qsl, quote

from support import provider_formats as formats
from support.provider_formats import Stream, all_input, as_json, as_object, new_id, pieces

_EVENT_STREAM = "application/vnd.amazon.eventstream"
_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key>[^/]+)/(?P<scope>\d{8}/[\w-]+/bedrock/aws4_request), ?"
    r"SignedHeaders=(?P<names>[^,]+), ?Signature=(?P<signature>[0-9a-f]{64})"
)
_ERROR_TYPES = {
    400: "ValidationException",
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


def converse(seen, reply):
    content = []
    if reply.thinking:
        reasoning = {"text": reply.thinking, "signature": seen.thinking_signature}
        content.append({"reasoningContent": {"reasoningText": reasoning}})
    content += [{"text": reply.text}] if reply.text else []
    content += [
        {"toolUse": {"toolUseId": new_id("tooluse_"), "name": name, "input": as_object(arguments)}}
        for name, arguments in reply.tools
    ]
    usage = {"inputTokens": reply.input_tokens, "outputTokens": reply.output_tokens}
    if reply.cache_read or reply.cache_write:
        usage |= {"cacheReadInputTokens": reply.cache_read, "cacheWriteInputTokens": reply.cache_write}
    if reply.cache_write:
        lifetimes = {"1h": reply.long_cache_write, "5m": reply.cache_write - reply.long_cache_write}
        usage["cacheDetails"] = [{"ttl": ttl, "inputTokens": count} for ttl, count in lifetimes.items() if count]
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "content_filtered" if reply.stop == "refusal" else reply.stop_reason,
        "usage": usage | {"totalTokens": all_input(reply) + reply.output_tokens},
        "metrics": {"latencyMs": 1},
    }


def converse_stream(seen, reply):
    events = list(_converse_events(converse(seen, reply)))
    first = next((index for index, (kind, _) in enumerate(events) if kind == "contentBlockDelta"), 0)
    return _stream(events, first + 1, reply.error)


def invoke_stream(seen, reply):
    """Each of Anthropic's events in a frame of its own. The last also carries Bedrock's counts."""
    events = list(formats.message_events(seen, reply))
    events[-1]["amazon-bedrock-invocationMetrics"] = {
        "inputTokenCount": reply.input_tokens,
        "outputTokenCount": reply.output_tokens,
        "invocationLatency": 1,
        "firstByteLatency": 1,
    }
    chunks = [("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}) for event in events]
    return _stream(chunks, formats.events_to_first_content(events), reply.error)


def token_headers(reply):
    """Invoke repeats the usage in headers."""
    counts = {"input": reply.input_tokens, "output": reply.output_tokens}
    if reply.cache_read or reply.cache_write:
        counts |= {"cache-read-input": reply.cache_read, "cache-write-input": reply.cache_write}
    return {f"x-amzn-bedrock-{name}-token-count": str(count) for name, count in counts.items()}


def error_type(failure):
    return failure.type or _ERROR_TYPES.get(failure.status, "InternalServerException")


def error(seen, failure):
    return {"message": failure.message or error_type(failure)}


def signing_key_id(seen):
    found = _AUTHORIZATION.fullmatch(seen.headers.get("authorization", ""))
    return found and found["key"]


def signature_holds(seen, secret):
    """Signature Version 4, worked out from the bytes that arrived, so that any edit after signing shows."""
    claim = _AUTHORIZATION.fullmatch(seen.headers["authorization"])
    names = claim["names"].split(";")
    if "host" not in names or not all(name in seen.headers for name in names):
        return False
    path, _, query = seen.path.partition("?")
    pairs = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in parse_qsl(query, True))
    canonical = [
        "POST",
        quote(path),  # Every service but S3 encodes the encoded path once more.
        "&".join(f"{name}={value}" for name, value in pairs),
        "".join(f"{name}:{' '.join(','.join(seen.headers.getall(name)).split())}\n" for name in names),
        claim["names"],
        hashlib.sha256(seen.content).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    signed = "\n".join(["AWS4-HMAC-SHA256", seen.headers.get("x-amz-date", ""), claim["scope"], digest])
    key = f"AWS4{secret}".encode()
    for text in [*claim["scope"].split("/"), signed]:
        key = hmac.digest(key, text.encode(), "sha256")
    return key.hex() == claim["signature"]


def _converse_events(answer):
    yield "messageStart", {"role": "assistant"}
    for index, block in enumerate(answer["output"]["message"]["content"]):
        at = {"contentBlockIndex": index}
        if call := block.get("toolUse"):
            yield "contentBlockStart", at | {"start": {"toolUse": {key: call[key] for key in ("toolUseId", "name")}}}
            deltas = [{"toolUse": {"input": piece}} for piece in pieces(as_json(call["input"]))]
        elif "text" in block:
            deltas = [{"text": piece} for piece in pieces(block["text"])]
        else:
            reasoning = block["reasoningContent"]["reasoningText"]
            deltas = [{"reasoningContent": {"text": piece}} for piece in pieces(reasoning["text"])]
            deltas.append({"reasoningContent": {"signature": reasoning["signature"]}})
        for delta in deltas:
            yield "contentBlockDelta", at | {"delta": delta}
        yield "contentBlockStop", at
    yield "messageStop", {"stopReason": answer["stopReason"]}
    yield "metadata", {"usage": answer["usage"], "metrics": answer["metrics"]}


def _stream(events, opening, failure):
    frames = [_frame({":event-type": kind, ":message-type": "event"}, data | {"p": "abcd"}) for kind, data in events]
    if failure:
        kind = error_type(failure)
        headers = {":exception-type": kind[0].lower() + kind[1:], ":message-type": "exception"}
        frames[opening:] = [_frame(headers, error(None, failure))]
    return Stream(_EVENT_STREAM, frames, opening)


def _frame(headers, data):
    head = b"".join(
        struct.pack(">B", len(name)) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in (headers | {":content-type": "application/json"}).items()
    )
    payload = json.dumps(data).encode()
    lengths = struct.pack(">II", len(head) + len(payload) + 16, len(head))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + head + payload
    return message + struct.pack(">I", zlib.crc32(message))
