"""The bill by agent and by model, summed exactly here so that the page only shows it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from taximeter.records import Call, Cost, decimal_text, format_dollars
from taximeter.records.call import billed_to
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
        return {**written(self.cost, places), **self.tokens}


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
            for line in (self._total, self._agents[billed_to(call)], self._models[call.model, call.priced_as]):
                line.add(call, cost)

    def pack(self) -> Packed:
        total = self._total.cost
        places = places_for(line.cost for line in (*self._agents.values(), *self._models.values()))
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


def places_for(rows: Iterable[Cost]) -> int:
    """Rounded rows would not add up to the rounded total, so all get as many places as the longest needs."""
    needed = (len(decimal_text(cost.dollars).partition(".")[2]) for cost in rows)
    return min(max([_FEWEST_PLACES, *needed]), _MOST_PLACES)


def written(cost: Cost, places: int) -> Packed:
    text = f"${cost.dollars:.{places}f}"
    if not cost.complete:
        text = f"at least {text}" if cost.dollars else "unknown"
    return {"calls": cost.calls, "amount": text, "dollars": float(cost.dollars)}
