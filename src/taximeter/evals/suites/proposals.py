"""Proposes a case from a conversation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal
from pathlib import Path

from taximeter.errors import TaximeterError
from taximeter.evals.checks.base import as_json
from taximeter.evals.checks.searching import contains, numbers_in
from taximeter.evals.suites.forms import CheckReader
from taximeter.evals.suites.yaml_writer import CaseData
from taximeter.records import COMPACTOR, Call, Cost, Trace
from taximeter.redaction import REDACTED, redact

HEADROOM = 2

_TWO_DIGITS_UP = Context(prec=2, rounding=ROUND_CEILING)
_WORD = re.compile(r"[^\W\d_]{3,}")
_MID_SENTENCE = r"(?:[^\W_]|,) [*_(\"']*"
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class AnsweredTurn:
    """A turn that was answered."""

    prompt: str
    reply: str
    calls: Sequence[Call]


def propose_case(name: str, answered: Sequence[AnsweredTurn], *, with_cost: bool = True) -> CaseData:
    """A case that repeats the answered turns, with only checks that those turns pass."""
    turns = [
        {"prompt": _writable(turn.prompt), "checks": _holding(_turn_checks(answered[: index + 1]), [turn])}
        for index, turn in enumerate(answered)
    ]
    trace = Trace(call for turn in answered for call in turn.calls)
    whole = _holding(_whole_checks(trace, with_cost=with_cost), answered)
    case: CaseData = {"name": _writable(name)}
    if len(turns) == 1:
        case.update(prompt=turns[0]["prompt"], checks=[*turns[0]["checks"], *whole])
    else:
        case.update(turns=turns, **({"checks": whole} if whole else {}))
    return case if trace else {**case, "unmetered": True}


def _writable(text: str) -> str:
    """A byte that the terminal could not decode has no spelling in YAML."""
    return _SURROGATE.sub("\ufffd", redact(text))


def _turn_checks(so_far: Sequence[AnsweredTurn]) -> Iterator[object]:
    turn = so_far[-1]
    used = dict.fromkeys((call.agent, tool) for call in turn.calls for tool in call.tools)
    delegated = len({call.agent for call in turn.calls} - {COMPACTOR}) > 1
    for agent, tool in used:
        yield {"tool_call": {"name": tool, "agent": agent} if delegated else tool}
    if not used:
        yield "no_tool_calls"
    tool_calls = Trace(turn.calls).tool_calls
    found = [redact(call.result) for call in tool_calls if call.result and not call.is_error]
    # What the user or the model supplied would be in the reply even if the tool were ignored.
    given = "\n".join([*(each.prompt for each in so_far), *(as_json(call.arguments) for call in tool_calls)])
    reply = redact(turn.reply).replace(REDACTED, " ")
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


def _holding(checks: Iterator[object], answered: Sequence[AnsweredTurn]) -> list[object]:
    trace = Trace(call for turn in answered for call in turn.calls)

    def holds(check: object) -> bool:
        try:
            return CheckReader(Path()).checks([check])[0](trace, answered[-1].reply) is None
        except TaximeterError:
            return False

    return list(filter(holds, checks))
