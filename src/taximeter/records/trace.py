"""A sequence of calls, and its bill."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, overload

from taximeter.records.call import Call, billed_to
from taximeter.records.cost import Cost, decimal_text
from taximeter.records.messages import ToolCall


class Trace(Sequence[Call]):
    """The model calls of a trial, a chat or a `meter()` block, in the order in which they began."""

    __slots__ = ("_calls",)

    def __init__(self, calls: Iterable[Call] = ()) -> None:
        self._calls = tuple(calls)

    def _load(self) -> Sequence[Call]:
        return self._calls

    @overload
    def __getitem__(self, index: int) -> Call: ...
    @overload
    def __getitem__(self, index: slice) -> "Trace": ...
    def __getitem__(self, index: int | slice) -> "Call | Trace":
        return Trace(self._load()[index]) if isinstance(index, slice) else self._load()[index]

    def __iter__(self) -> Iterator[Call]:
        return iter(self._load())

    def __len__(self) -> int:
        return len(self._load())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Trace | list | tuple) and list(self) == list(other)

    def __reduce__(self) -> tuple[Any, ...]:
        return Trace, (tuple(self),)

    def __repr__(self) -> str:
        return f"<Trace of {self.cost.calls} calls, {self.cost}>"

    @property
    def cost(self) -> Cost:
        return Cost.of(self)

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Every tool call with its arguments and result, those of subagents and of the provider included."""
        return [tool_call for call in self for tool_call in (*call.provider_tool_calls, *call.tool_calls)]

    def cost_by_agent(self) -> dict[str, Cost]:
        return cost_by(self, billed_to)

    def cost_by_model(self) -> dict[str, Cost]:
        return cost_by(self, lambda call: call.model)

    def to_dicts(self) -> list[dict[str, Any]]:
        return [call.to_dict() for call in self]

    def to_json(self, indent: int | None = None) -> str:
        """Dollars are decimal strings, and null when unknown."""
        return json.dumps(self.to_dicts(), indent=indent, default=json_default)


class DeferredTrace(Trace):
    """A trace whose calls are fetched on every use, so that a large run need not sit in memory."""

    __slots__ = ("_cost", "_fetch")

    def __init__(self, fetch: Callable[[], Sequence[Call]], cost: Cost | None = None) -> None:
        self._fetch = fetch
        self._cost = cost

    def _load(self) -> Sequence[Call]:
        return self._fetch()

    @property
    def cost(self) -> Cost:
        return self._cost or Cost.of(self)


def cost_by(calls: Iterable[Call], key: Callable[[Call], str]) -> dict[str, Cost]:
    totals: dict[str, Cost] = {}
    for call in calls:
        if not call.rejected:
            totals[key(call)] = totals.get(key(call), Cost()) + Cost.of([call])
    return totals


def json_default(value: object) -> str:
    return decimal_text(value) if isinstance(value, Decimal) else str(value)
