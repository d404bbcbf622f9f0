"""The bill by agent and by model, summed exactly here so that the page only shows it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal

from taximeter.records import Call, Cost, decimal_text, format_dollars
from taximeter.report.html.pools import Packed, sparse
from taximeter.report.lines import amount

_FEWEST_PLACES, _MOST_PLACES = 6, 12


@dataclass(slots=True)
class _Line:
    cost: Cost = field(default_factory=Cost)
    tokens: Counter[str] = field(default_factory=Counter)

    def add(self, call: Call, cost: Cost) -> None:
        self.cost += cost
        self.tokens["input"] += call.input_tokens or 0
        self.tokens["cacheRead"] += call.cache_read_tokens or 0
        self.tokens["output"] += call.output_tokens or 0

    def pack(self, places: int) -> Packed:
        cost = self.cost
        written = f"${cost.dollars:.{places}f}"
        if not cost.complete:
            written = f"at least {written}" if cost.dollars else "unknown"
        return {"calls": cost.calls, "amount": written, "dollars": float(cost.dollars), **self.tokens}


class Bill:
    """Takes calls a trial at a time, since a stored run's traces are fetched on each use."""

    def __init__(self) -> None:
        self._total = _Line()
        self._agents: dict[str, _Line] = defaultdict(_Line)
        self._models: dict[tuple[str, str | None], _Line] = defaultdict(_Line)
        self._rejected = 0
        self._replayed = 0

    def add(self, calls: Iterable[Call]) -> None:
        for call in calls:
            if call.rejected:
                self._rejected += 1
                continue
            self._replayed += call.replayed
            cost = Cost.of([call])
            for line in (self._total, self._agents[call.agent], self._models[call.model, call.priced_as]):
                line.add(call, cost)

    def pack(self) -> Packed:
        total = self._total.cost
        # Rounded rows would not add up to the rounded total, so all get as many places as the longest needs.
        needed = (_places(line.cost.dollars) for line in (*self._agents.values(), *self._models.values()))
        places = min(max(needed, default=_FEWEST_PLACES), _MOST_PLACES)
        return {
            "cost": amount(total),
            "spent": format_dollars(total.spent),
            "replayed": format_dollars(total.dollars - total.spent),
            "replayedCalls": self._replayed,
            "unknownCalls": total.unknown,
            "rejectedCalls": self._rejected,
            "total": self._total.pack(places),
            "agents": [{"name": name, **line.pack(places)} for name, line in self._agents.items()],
            "models": [
                {"name": name, **sparse(pricedAs=priced_as), **line.pack(places)}
                for (name, priced_as), line in self._models.items()
            ],
        }


def _places(dollars: Decimal) -> int:
    return max(len(decimal_text(dollars).partition(".")[2]), _FEWEST_PLACES)
