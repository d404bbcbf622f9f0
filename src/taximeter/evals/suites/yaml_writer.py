"""Writes a case in YAML or JSON as a person would."""

import json
import re
from decimal import Decimal
from typing import Any

CaseData = dict[str, Any]
"""A case as a suite file holds it."""

_PLAIN = re.compile(r"[^\W\d_][\w .?!'*/+()=-]*(?<! )")
_PLAIN_IN_FLOW = re.compile(r"[^\W\d_][\w .-]*(?<! )")
_KEYWORDS = ("null", "true", "false", "yes", "no", "on", "off", "y", "n")


def block_lines(case: CaseData, *, ascii_only: bool = False) -> list[str]:
    """The case as an item of a block list that starts at the margin."""
    lines = []
    for key, value in case.items():
        if not isinstance(value, list):
            is_flow = isinstance(value, dict)
            lines.append(
                f"{key}: {flow_text(value, ascii_only=ascii_only) if is_flow else _scalar(value, _PLAIN, ascii_only)}"
            )
            continue
        lines.append(f"{key}:" if value else f"{key}: []")
        for item in value:
            if key == "turns":
                lines += [f"  {line}" for line in block_lines(item, ascii_only=ascii_only)]
            else:
                written = flow_text(item, ascii_only=ascii_only)
                lines.append(f"  - {written[1:-1] if isinstance(item, dict) else written}")
    return [f"- {lines[0]}", *(f"  {line}" for line in lines[1:])]


def flow_text(value: object, *, ascii_only: bool = False) -> str:
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(": ".join(flow_text(part, ascii_only=ascii_only) for part in item) for item in value.items())
            + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(flow_text(item, ascii_only=ascii_only) for item in value) + "]"
    return _scalar(value, _PLAIN_IN_FLOW, ascii_only)


def json_text(value: object, *, ascii_only: bool = False) -> str:
    """Not json.dumps alone, which cannot write a Decimal as a number."""
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(
                f"{json_text(k, ascii_only=ascii_only)}: {json_text(v, ascii_only=ascii_only)}"
                for k, v in value.items()
            )
            + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(json_text(item, ascii_only=ascii_only) for item in value) + "]"
    if isinstance(value, Decimal):
        return f"{value:f}"
    return json.dumps(value, ensure_ascii=ascii_only or not str(value).isprintable())


def _scalar(value: object, plain: re.Pattern[str], ascii_only: bool) -> str:
    if not isinstance(value, str):
        return json_text(value)
    if plain.fullmatch(value) and value.lower() not in _KEYWORDS and (value.isascii() or not ascii_only):
        return value
    return '"' + "".join(_escaped(character, ascii_only) for character in value) + '"'


def _escaped(character: str, ascii_only: bool) -> str:
    if character in '"\\':
        return f"\\{character}"
    if character.isprintable() and (character.isascii() or not ascii_only):
        return character
    return character.encode("unicode_escape").decode()
