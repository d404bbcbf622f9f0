"""The bill by agent and by model, summed exactly here so that the page only shows it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from taximeter.records import Call, Cost, decimal_text, format_dollars
from taximeter.records.call import billed_to
from taximeter.report.html.pools import Packed, sparse
from taximeter.report.lines import amount

_FEWEST_PLACES, _MOST_PLACES = 6, 12


def pack_bill(billed: Sequence[Call], rejected: int) -> Packed:
    """`rejected` counts the attempts that the provider turned down, which are not among those `billed`."""
    by_agent: dict[str, list[Call]] = defaultdict(list)
    by_model: dict[tuple[str, str | None], list[Call]] = defaultdict(list)
    for call in billed:
        by_agent[billed_to(call)].append(call)
        by_model[call.model, call.priced_as].append(call)
    total, places = Cost.of(billed), places_for(map(Cost.of, (*by_agent.values(), *by_model.values())))
    return {
        "cost": amount(total),
        "spent": format_dollars(total.spent),
        "replayed": format_dollars(total.dollars - total.spent),
        "replayedCalls": sum(call.replayed for call in billed),
        "unknownCalls": total.unknown,
        "rejectedCalls": rejected,
        "total": _line(billed, places),
        "agents": [{"name": name, **_line(calls, places)} for name, calls in by_agent.items()],
        "models": [
            {"name": name, **sparse(pricedAs=priced_as), **_line(calls, places)}
            for (name, priced_as), calls in by_model.items()
        ],
    }


def _line(calls: Sequence[Call], places: int) -> Packed:
    return {
        **written(Cost.of(calls), places),
        "input": sum(call.input_tokens or 0 for call in calls),
        "cacheRead": sum(call.cache_read_tokens or 0 for call in calls),
        "output": sum(call.output_tokens or 0 for call in calls),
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
