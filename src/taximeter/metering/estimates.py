"""How much of a budget to reserve for a call whose price is only known afterwards."""

import hashlib
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from taximeter.records import Call
from taximeter.wire.apis.registry import APIS
from taximeter.wire.lenient_json import without_fields
from taximeter.wire.prices import Pricer

_ZERO = Decimal(0)
# A request with an output limit up to this is always reserved for in full.
_LONG_ANSWER_TOKENS = 4096
_MARGIN = 4
# A gateway may add a prompt of its own, or ignore the output limit, and only an answer shows that.
_LEAST_FOR_A_NEW_MODEL = Decimal("0.05")
_UNBOUNDED = Decimal(10)
# Further on, a system prompt often holds what differs from case to case.
_SYSTEM_CHARS = 200


@dataclass(frozen=True, slots=True)
class PlannedCall:
    """What a budget is told of a request before it leaves."""

    id: str
    model: str
    kind: str
    """Calls are alike when they have the same model, role, tools, settings and start of the system prompt."""
    size: int
    """Of the body, in bytes."""
    most: Decimal | None
    """The most that it can cost, or None when nothing bounds that, as when the provider runs tools."""

    @classmethod
    def of(cls, call: Call, size: int, most: Decimal | None) -> Self:
        settings, model = call.settings, _requested_model(call)
        if wire := next((wire for name, wire in APIS.items() if name == call.api), None):
            settings = without_fields(wire.without_client_fields(settings), *wire.stored_input_fields)
        tools = [tool.name for tool in call.offered_tools]
        traits = repr((model, call.api, call.role, call.system[:_SYSTEM_CHARS], tools, sorted(settings.items())))
        return cls(call.id, model, hashlib.sha256(traits.encode()).hexdigest()[:16], size, most)

    @classmethod
    def of_stored(cls, call: Call, pricer: Pricer) -> Self:
        """For a call whose request is gone. Its text as Python would print it is no shorter than the body was."""
        size = len(repr((call.system, call.messages, call.offered_tools, call.settings)).encode())
        api = next((name for name in APIS if name == call.api), None)
        model = _requested_model(call)
        most = pricer.most_cost(
            call.settings, size, url="", api=api, requested_model=model, provider=call.provider, answered_model=""
        )
        return cls.of(call, size, most)


@dataclass(frozen=True, slots=True)
class _Seen:
    highest_cost: Decimal = _ZERO
    largest_size: int = 1
    long_answer: Decimal = _ZERO
    """What the output of a long answer would cost."""


class Estimates:
    """Learns from the calls of one budget what the next ones may cost."""

    def __init__(self) -> None:
        self._kinds: dict[str, _Seen] = {}
        self._excess: dict[str, Decimal] = {}
        """For each model that has answered, the most by which a call cost more than its request allowed."""

    def of(self, planned: PlannedCall, *, trusting: bool = False) -> Decimal:
        """The most that the call can cost, or less once calls like it have been seen.

        `trusting` takes the request's word for that, even if its model has not answered yet.
        """
        most = planned.most
        if most and planned.model in self._excess:
            most += _MARGIN * self._excess[planned.model]
        elif most and not trusting:
            most = max(most, _LEAST_FOR_A_NEW_MODEL)
        if (seen := self._kinds.get(planned.kind)) is None:
            return _UNBOUNDED if most is None else most
        growth = Decimal(max(planned.size, seen.largest_size)) / seen.largest_size
        likely = _MARGIN * seen.highest_cost * growth + seen.long_answer
        return likely if most is None else min(most, likely)

    def has_basis_for(self, planned: PlannedCall) -> bool:
        return planned.most is not None or planned.kind in self._kinds

    def trust(self, model: str) -> None:
        """Take its requests' word for the most that they can cost, since its answers will never tell."""
        self._excess.setdefault(model, _ZERO)

    def learn(self, planned: PlannedCall, call: Call) -> None:
        if not call.cost and planned.most != 0:
            return  # A refusal that was not billed says nothing about an answer.
        cost, seen = call.cost or _ZERO, self._kinds.get(planned.kind, _Seen())
        long_answer = call.rates.get("output", _ZERO) * _LONG_ANSWER_TOKENS / 1_000_000
        self._kinds[planned.kind] = _Seen(
            max(seen.highest_cost, cost), max(seen.largest_size, planned.size), max(seen.long_answer, long_answer)
        )
        excess = _ZERO if planned.most is None else cost - planned.most
        self._excess[planned.model] = max(self._excess.get(planned.model, _ZERO), excess)


def _requested_model(call: Call) -> str:
    return str(call.settings.get("model") or call.model)
