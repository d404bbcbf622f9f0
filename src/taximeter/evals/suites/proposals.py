"""Proposes a case from a conversation, and writes it as a person would."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal
from pathlib import Path
from typing import Any

from taximeter.errors import TaximeterError
from taximeter.evals.checks.base import as_json
from taximeter.evals.checks.searching import contains, numbers_in
from taximeter.evals.suites.forms import CheckReader
from taximeter.records import COMPACTOR, Call, Cost, Trace
from taximeter.redaction import REDACTED, redact

CaseData = dict[str, Any]
"""A case as a suite file holds it."""

HEADROOM = 2

_TWO_DIGITS_UP = Context(prec=2, rounding=ROUND_CEILING)
_WORD = re.compile(r"[^\W\d_]{3,}")
_MID_SENTENCE = r"(?:[^\W_]|,) [*_(\"']*"
_PLAIN = re.compile(r"[^\W\d_][\w .?!'*/+()=-]*(?<! )")
_PLAIN_IN_FLOW = re.compile(r"[^\W\d_][\w .-]*(?<! )")
_KEYWORDS = ("null", "true", "false", "yes", "no", "on", "off", "y", "n")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Exchange:
    """A turn that was answered."""

    prompt: str
    reply: str
    calls: Sequence[Call]


def propose_case(name: str, exchanges: Sequence[Exchange], *, with_cost: bool = True) -> CaseData:
    """Every check in it holds on these exchanges."""
    turns = [
        {"prompt": _writable(exchange.prompt), "checks": _holding(_turn_checks(exchanges[: index + 1]), [exchange])}
        for index, exchange in enumerate(exchanges)
    ]
    trace = Trace(call for exchange in exchanges for call in exchange.calls)
    whole = _holding(_whole_checks(trace, with_cost=with_cost), exchanges)
    case: CaseData = {"name": _writable(name)}
    if len(turns) == 1:
        case.update(prompt=turns[0]["prompt"], checks=[*turns[0]["checks"], *whole])
    else:
        case.update(turns=turns, **({"checks": whole} if whole else {}))
    return case if trace else {**case, "unmetered": True}


def _writable(text: str) -> str:
    """A byte that the terminal could not decode has no spelling in YAML."""
    return _SURROGATE.sub("\ufffd", redact(text))


def _turn_checks(so_far: Sequence[Exchange]) -> Iterator[object]:
    exchange = so_far[-1]
    used = dict.fromkeys((call.agent, tool) for call in exchange.calls for tool in call.tools)
    delegated = len({call.agent for call in exchange.calls} - {COMPACTOR}) > 1
    for agent, tool in used:
        yield {"tool_call": {"name": tool, "agent": agent} if delegated else tool}
    if not used:
        yield "no_tool_calls"
    tool_calls = Trace(exchange.calls).tool_calls
    found = [redact(call.result) for call in tool_calls if call.result and not call.is_error]
    # What the user or the model supplied would be in the reply even if the tool were ignored.
    given = "\n".join([*(each.prompt for each in so_far), *(as_json(call.arguments) for call in tool_calls)])
    reply = redact(exchange.reply).replace(REDACTED, " ")
    if (number := _salient_number(reply, found, given)) is not None:
        yield {"reply_number": number}
    if name := _salient_name(reply, found, given):
        yield {"reply_contains": name}


def _salient_number(reply: str, found: Sequence[str], given: str) -> Decimal | None:
    fresh = {number for result in found for number in numbers_in(result)} - set(numbers_in(given))
    for number in numbers_in(reply):
        digits = len(number.as_tuple().digits)
        # A lone digit is too often a coincidence, unless it is all that the tool said.
        if number in fresh and (digits > 1 or any(result.strip() in (f"{number}", f"{number}.0") for result in found)):
            return number
    return None


def _salient_name(reply: str, found: Sequence[str], given: str) -> str | None:
    """A word whose capital is not owed to the start of a sentence."""
    results = "\n".join(found)
    in_results = set(_WORD.findall(results))
    for word in dict.fromkeys(_WORD.findall(reply)):
        if word[0].isupper() and word in in_results and word.lower() not in in_results and not contains(given, word):
            inside = re.compile(rf"{_MID_SENTENCE}{word}\b")
            if inside.search(reply) or inside.search(results) or word in map(str.strip, found):
                return str(word)
    return None


def _whole_checks(trace: Trace, *, with_cost: bool) -> Iterator[object]:
    if trace.tool_calls:
        yield "no_tool_errors"
    cost = Cost.of(trace)
    if with_cost and cost.complete and cost.dollars:
        yield {"max_cost": _TWO_DIGITS_UP.multiply(cost.dollars, HEADROOM)}


def _holding(checks: Iterator[object], exchanges: Sequence[Exchange]) -> list[object]:
    trace = Trace(call for exchange in exchanges for call in exchange.calls)

    def holds(check: object) -> bool:
        try:
            return CheckReader(Path()).checks([check])[0](trace, exchanges[-1].reply) is None
        except TaximeterError:
            return False

    return list(filter(holds, checks))


def block_lines(case: CaseData, *, ascii_only: bool = False) -> list[str]:
    """The case as an item of a block list that starts at the margin."""
    lines = []
    for key, value in case.items():
        if not isinstance(value, list):
            lines.append(f"{key}: {_scalar(value, _PLAIN, ascii_only)}")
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
        return "{" + ", ".join(f"{key}: {flow_text(item, ascii_only=ascii_only)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(flow_text(item, ascii_only=ascii_only) for item in value) + "]"
    return _scalar(value, _PLAIN_IN_FLOW, ascii_only)


def json_text(value: object, *, ascii_only: bool = False) -> str:
    """Not json.dumps alone, which cannot write a Decimal as a number."""
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{k}": {json_text(v, ascii_only=ascii_only)}' for k, v in value.items()) + "}"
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
