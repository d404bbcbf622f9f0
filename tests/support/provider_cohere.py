"""A `Reply` as Cohere's v2 chat sends it."""

from support.provider_formats import all_input, as_json, named_events, new_id, pieces

_STOPS = {"end_turn": "COMPLETE", "tool_use": "TOOL_CALL", "max_tokens": "MAX_TOKENS", "stop_sequence": "STOP_SEQUENCE"}
# Cohere counts its own preamble in `tokens`, and does not bill it.
_PREAMBLE_TOKENS = 1400


def whole(seen, reply):
    message = {"role": "assistant"}
    content = [{"type": "thinking", "thinking": reply.thinking}] if reply.thinking else []
    if reply.tools:
        message["tool_plan"] = reply.text
        message["tool_calls"] = [
            {"id": new_id("call_"), "type": "function", "function": {"name": name, "arguments": as_json(arguments)}}
            for name, arguments in reply.tools
        ]
    else:
        content.append({"type": "text", "text": reply.text})
    billed = {"input_tokens": all_input(reply), "output_tokens": reply.output_tokens}
    return {
        "id": new_id(""),
        "message": message | ({"content": content} if content else {}),
        "finish_reason": _STOPS.get(reply.stop_reason, reply.stop),
        "usage": {"billed_units": billed, "tokens": billed | {"input_tokens": all_input(reply) + _PREAMBLE_TOKENS}},
    }


def stream(seen, reply):
    events = list(_events(whole(seen, reply)))
    opening = next((index for index, event in enumerate(events) if event["type"].endswith("-delta")), 0) + 1
    if reply.error:
        ending = {"error": reply.error.message, "finish_reason": "ERROR", "usage": {}}
        events[opening:] = [{"type": "message-end", "delta": ending}]
    sent = named_events(events, opening)
    return sent._replace(chunks=[*sent.chunks, b"data: [DONE]\n\n"])


def error(seen, failure):
    return {"id": new_id(""), "message": failure.message or f"error {failure.status}"}


def _events(answer):
    def event(kind, index=None, **message):
        return {"type": kind, "delta": {"message": message}} | ({} if index is None else {"index": index})

    message = answer["message"]
    yield event("message-start", role="assistant", content=[], tool_plan="", tool_calls=[]) | {"id": answer["id"]}
    for index, block in enumerate(message.get("content", [])):
        kind = block["type"]
        yield event("content-start", index, content={"type": kind, kind: ""})
        for piece in pieces(block[kind]):
            yield event("content-delta", index, content={kind: piece})
        yield {"type": "content-end", "index": index}
    for piece in pieces(message.get("tool_plan", "")):
        yield event("tool-plan-delta", tool_plan=piece)
    for index, call in enumerate(message.get("tool_calls", [])):
        yield event("tool-call-start", index, tool_calls=call | {"function": call["function"] | {"arguments": ""}})
        for piece in pieces(call["function"]["arguments"]):
            yield event("tool-call-delta", index, tool_calls={"function": {"arguments": piece}})
        yield {"type": "tool-call-end", "index": index}
    yield {"type": "message-end", "delta": {"finish_reason": answer["finish_reason"], "usage": answer["usage"]}}
