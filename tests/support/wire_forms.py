"""One turn in every form of stream, and one conversation in every API, written for the tests."""

import base64
import json
import struct
import zlib
from itertools import pairwise
from typing import NamedTuple

from support.wire_samples import STREAMS, sse

from taximeter.wire.responses import ResponseReader

GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.claude-haiku-4-5-20251001-v1%3A0"
EVENT_STREAM = "application/vnd.amazon.eventstream"


def frame(payload, **headers):
    names = {f":{name.replace('_', '-')}".encode(): value.encode() for name, value in headers.items()}
    head = b"".join(bytes([len(k)]) + k + b"\x07" + struct.pack(">H", len(v)) + v for k, v in names.items())
    data = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(head) + len(data) + 16, len(head))
    start = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + data
    return start + struct.pack(">I", zlib.crc32(start))


def converse_frames(*events):
    named = [item for event in events if isinstance(event, dict) for item in event.items()]
    return b"".join(frame(payload, event_type=name, message_type="event") for name, payload in named)


def invoke_frames(*events):
    return converse_frames(*({"chunk": {"bytes": base64.b64encode(json.dumps(e).encode()).decode()}} for e in events))


def array(*events):
    return ("[" + "\n,\r\n".join(json.dumps(event, indent=1, ensure_ascii=False) for event in events) + "\n]").encode()


def lines(*events):
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events).encode()


def generated(*parts, usage=None, model="gemini-2.5-flash", **candidate):
    usage = {"promptTokenCount": 312, "candidatesTokenCount": 47, "totalTokenCount": 359} if usage is None else usage
    candidates = [{"content": {"role": "model", "parts": list(parts)}, **candidate}]
    return {"candidates": candidates, "usageMetadata": usage, "modelVersion": model}


def conversed(*blocks, stop="end_turn", usage=None, **fields):
    usage = usage or {"inputTokens": 312, "outputTokens": 47}
    return {"output": {"message": {"content": list(blocks)}}, "stopReason": stop, "usage": usage, **fields}


def _delta(index, **delta):
    return {"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}}


def _cohere(kind, index=0, **message):
    return {"type": kind, "index": index, "delta": {"message": message}}


# As in `STREAMS`, the turn thinks "Hmm.", says "Café ☕" and calls add(a=1), in 312 + 47 tokens.
GEMINI_EVENTS = [
    generated({"text": "Hmm.", "thought": True}, usage={"promptTokenCount": 400, "totalTokenCount": 400}),
    generated({"text": "Café", "partMetadata": {"awkward": '}]\\"{'}}, usage={"trafficType": "ON_DEMAND"}),
    generated({"text": " ☕"}, {"functionCall": {"name": "add", "args": {"a": 1}}}, finishReason="STOP"),
]
CONVERSE_EVENTS = [
    {"messageStart": {"role": "assistant", "p": "abc"}},
    _delta(0, reasoningContent={"text": "Hmm."}),
    _delta(0, reasoningContent={"signature": "sig"}),
    _delta(1, text="Café"),
    _delta(1, text=" ☕"),
    {"contentBlockStart": {"contentBlockIndex": 2, "start": {"toolUse": {"name": "add", "toolUseId": "c1"}}}},
    _delta(2, toolUse={"input": '{"a"'}),
    _delta(2, toolUse={"input": ": 1}"}),
    {"messageStop": {"stopReason": "tool_use"}},
    {"metadata": {"usage": {"inputTokens": 312, "outputTokens": 47}}},
]
OLLAMA_EVENTS = [
    {"model": "qwen", "message": {"thinking": "Hmm."}, "done": False},
    {"model": "qwen", "message": {"content": "Café"}, "done": False},
    {"message": {"content": " ☕", "tool_calls": [{"id": "x", "function": {"name": "add", "arguments": {"a": 1}}}]}},
    {"model": "qwen", "done": True, "done_reason": "stop", "prompt_eval_count": 312, "eval_count": 47},
]
COHERE_EVENTS = [
    {"type": "message-start", "id": "r1"},
    _cohere("tool-plan-delta", tool_plan="Hmm."),
    _cohere("content-start", content={"type": "text", "text": "Café"}),
    _cohere("content-delta", content={"text": " ☕"}),
    _cohere("tool-call-start", tool_calls={"id": "c1", "function": {"name": "add", "arguments": '{"a"'}}),
    _cohere("tool-call-delta", tool_calls={"function": {"arguments": ": 1}"}}),
    {
        "type": "message-end",
        "delta": {"finish_reason": "TOOL_CALL", "usage": {"billed_units": {"input_tokens": 312, "output_tokens": 47}}},
    },
]


class Form(NamedTuple):
    api: str
    content_type: str
    encode: object
    events: list
    url: str = ""

    @property
    def body(self):
        return self.encode(*self.events)

    def read(self, body=None, cuts=(), cut=False):
        """The parsed response, the text that was shown on the way, and whether the reader saw the end."""
        body = self.body if body is None else body
        reader = ResponseReader(self.api, 200, self.content_type, url=self.url)
        shown = "".join(reader.feed(body[start:end]) for start, end in pairwise([0, *sorted(cuts), len(body)]))
        ended = reader.ended
        return reader.finish(cut), shown, ended


FORMS = {
    "gemini-sse": Form("gemini", "text/event-stream", sse, GEMINI_EVENTS),
    "gemini-array": Form("gemini", "application/json", array, GEMINI_EVENTS, f"{GEMINI}:streamGenerateContent"),
    "converse": Form("converse", EVENT_STREAM, converse_frames, CONVERSE_EVENTS),
    "invoke": Form("messages", EVENT_STREAM, invoke_frames, STREAMS["messages"]),
    "ollama": Form("ollama", "application/x-ndjson", lines, OLLAMA_EVENTS),
    "cohere": Form("cohere", "text/event-stream", sse, COHERE_EVENTS),
}


def conversation(api, order=(0, 1)):
    """A request with a system prompt and the tools `add` and `find`. `add` was called twice, and gave "one" and "two".

    The first result has an image where the API allows one. `order` is that in which the results are listed.
    """
    calls, texts = [("c1", {"a": 1}), ("c2", {"a": 2})], ["one", "two"]
    results = [(calls[n][0], texts[n], n == 0) for n in order]
    functions = [{"type": "function", "function": {"name": name}} for name in ("add", "find")]
    asked = {"role": "user", "content": "Add."}
    if api == "messages":
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}
        uses = [{"type": "tool_use", "id": i, "name": "add", "input": args} for i, args in calls]
        blocks = [
            {"type": "tool_result", "tool_use_id": i, "content": [{"type": "text", "text": t}, image] if shown else t}
            for i, t, shown in results
        ]
        history = [asked, {"role": "assistant", "content": uses}, {"role": "user", "content": blocks}]
        return {"system": "Be brief.", "messages": history, "tools": [{"name": "add"}, {"name": "find"}]}
    if api == "responses":
        image = {"type": "input_image", "image_url": "data:image/png;base64,AA"}
        uses = [{"type": "function_call", "call_id": i, "name": "add", "arguments": json.dumps(a)} for i, a in calls]
        outputs = [
            {
                "type": "function_call_output",
                "call_id": i,
                "output": [{"type": "input_text", "text": t}, image] if shown else t,
            }
            for i, t, shown in results
        ]
        tools = [{"type": "function", "name": name} for name in ("add", "find")]
        return {"instructions": "Be brief.", "input": [asked, *uses, *outputs], "tools": tools}
    if api == "gemini":
        image = {"parts": [{"inlineData": {"mimeType": "image/png", "data": "AA"}}]}
        uses = [{"functionCall": {"id": i, "name": "add", "args": args}} for i, args in calls]
        parts = [
            {"function_response": {"id": i, "name": "add", "response": {"result": t}, **(image if shown else {})}}
            for i, t, shown in results
        ]
        return {
            "system_instruction": {"parts": {"text": "Be brief."}},
            "contents": [{"parts": [{"text": "Add."}]}, {"role": "model", "parts": uses}, {"parts": parts}],
            "tools": [{"functionDeclarations": [{"name": "add"}, {"name": "find"}]}],
            "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["find"]}},
        }
    if api == "converse":
        image = {"image": {"format": "png", "source": {"bytes": "AA"}}}
        uses = [{"toolUse": {"toolUseId": i, "name": "add", "input": args}} for i, args in calls]
        blocks = [
            {"toolResult": {"toolUseId": i, "content": [{"text": t}, *[image] * shown]}} for i, t, shown in results
        ]
        asked = {"role": "user", "content": [{"text": "Add."}]}
        tools = [{"toolSpec": {"name": name}} for name in ("add", "find")]
        return {
            "system": [{"text": "Be brief."}],
            "messages": [asked, {"role": "assistant", "content": uses}, {"role": "user", "content": blocks}],
            "toolConfig": {"tools": tools, "toolChoice": {"tool": {"name": "find"}}},
        }
    uses = [
        {"id": i, "function": {"name": "add", "arguments": a if api == "ollama" else json.dumps(a)}} for i, a in calls
    ]
    answers = [
        {
            "role": "tool",
            "tool_call_id": i,
            "content": [{"type": "document", "document": {"data": t}}] if api == "cohere" else t,
        }
        for i, t, _ in results
    ]
    history = [{"role": "system", "content": "Be brief."}, asked, {"role": "assistant", "tool_calls": uses}, *answers]
    return {"messages": history, "tools": functions}
