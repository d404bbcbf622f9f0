"""Writes all of an exchange but its request in a form that a person can read, and reads it back."""

import base64
import json
import re
import struct
import zlib
from decimal import Decimal
from typing import Any

from taximeter.metering.matching import Request
from taximeter.metering.recording import Answer, Recorded
from taximeter.records import MAIN, decimal_text
from taximeter.wire.shapes import Price

Json = dict[str, Any]

_LENGTHS = struct.Struct(">II")
_PRELUDE_BYTES, _CHECKSUM_BYTES = 12, 4
_TEXT_HEADER = b"\x07"


def encoded(entry: Recorded, request: Json) -> Json:
    answer, price = entry.answer, entry.price
    data: Json = {"agent": entry.agent} if entry.agent != MAIN else {}
    if entry.role != "agent":
        data["role"] = entry.role
    body = {"not_recorded": "it spelled out a key"} if entry.held_a_key else _body(answer)
    data |= {"request": request, "response": {"status": answer.status, "headers": answer.headers, **body}}
    if price:
        data["price"] = {
            "cost": None if price.cost is None else decimal_text(price.cost),
            "provider": price.provider,
            "priced_as": price.priced_as,
            "rates": {name: decimal_text(rate) for name, rate in price.rates.items()},
        }
    return data


def decoded(data: Json, request: Request, *, lacks_a_part: bool = False) -> Recorded:
    response, price = data["response"], data.get("price")
    if price:
        price = Price(
            cost=None if price["cost"] is None else Decimal(price["cost"]),
            provider=price["provider"],
            priced_as=price["priced_as"],
            rates={name: Decimal(rate) for name, rate in price["rates"].items()},
        )
    return Recorded(
        request,
        Answer(int(response["status"]), dict(response["headers"]), _bytes(response)),
        price,
        agent=data.get("agent", MAIN),
        role=data.get("role", "agent"),
        held_a_key="not_recorded" in response,
        lacks_a_part=lacks_a_part,
    )


def _body(answer: Answer) -> Json:
    content_type = answer.headers.get("content-type", "")
    if "amazon.eventstream" in content_type and (frames := _frames(answer.body)):
        return {"frames": frames}
    try:
        text = answer.body.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(answer.body).decode()}
    if "ndjson" in content_type or "jsonl" in content_type:
        return {"events": re.findall(r"[^\n]*\n|[^\n]+", text)}
    try:
        return {"json": json.loads(text)}
    except (ValueError, RecursionError):
        return {"events": [event for event in re.split(r"(?<=\n\n)|(?<=\r\n\r\n)", text) if event]}


def _bytes(response: Json) -> bytes:
    if "json" in response:
        return json.dumps(response["json"]).encode()
    if "events" in response:
        return "".join(response["events"]).encode()
    if "frames" in response:
        return b"".join(map(_packed, response["frames"]))
    return b"" if "not_recorded" in response else base64.b64decode(response["base64"])


def _frames(body: bytes) -> list[Json] | None:
    """An AWS event stream as text, unless that would not give the same bytes back."""
    frames, start = [], 0
    try:
        while start < len(body):
            length, headers_length = _LENGTHS.unpack_from(body, start)
            content = body[start + _PRELUDE_BYTES : start + length - _CHECKSUM_BYTES]
            frames.append({**_text_headers(content[:headers_length]), "payload": content[headers_length:].decode()})
            start += max(length, _PRELUDE_BYTES)
        return frames if b"".join(map(_packed, frames)) == body else None
    except (struct.error, ValueError):
        return None


def _text_headers(raw: bytes) -> dict[str, str]:
    headers = {}
    while raw:
        name, rest = raw[1 : 1 + raw[0]], raw[2 + raw[0] :]
        end = 2 + int.from_bytes(rest[:2])
        headers[name.decode()], raw = rest[2:end].decode(), rest[end:]
    return headers


def _packed(frame: Json) -> bytes:
    pairs = [(name.encode(), value.encode()) for name, value in frame.items() if name != "payload"]
    headers = b"".join(bytes([len(name)]) + name + _TEXT_HEADER + len(text).to_bytes(2) + text for name, text in pairs)
    content = headers + frame["payload"].encode()
    lengths = _LENGTHS.pack(_PRELUDE_BYTES + len(content) + _CHECKSUM_BYTES, len(headers))
    return _with_checksum(_with_checksum(lengths) + content)


def _with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)
