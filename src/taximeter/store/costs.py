"""What was spent, by agent, model, case or day."""

from typing import Literal

from taximeter.records import Cost
from taximeter.store.reader import Store
from taximeter.store.totals import SUM_OF_CALLS, summed_calls

Grouping = Literal["agent", "model", "case", "day"]

_GROUPS = {
    "agent": "agent",
    "model": "model",
    "case": "case_name",
    "day": "date(started_at, 'unixepoch', 'localtime')",
}


def cost_by(store: Store, grouping: Grouping, run_id: str | None = None, since: float = 0) -> dict[str | None, Cost]:
    """Days in order, anything else dearest first. Calls that have no case are under None."""
    runs, values = ("run_id = ?", [run_id]) if run_id else ("run_id NOT IN pruning", [])
    query = f"SELECT {_GROUPS[grouping]}, {SUM_OF_CALLS} FROM calls WHERE {runs} AND started_at >= ? GROUP BY 1"
    with store.database.reading():
        rows = store.database.rows(query, (*values, since))
    costs = [(name, cost) for name, *sums in rows if (cost := summed_calls(*sums)).calls]
    return dict(costs if grouping == "day" else sorted(costs, key=lambda item: -item[1].dollars))
