"""What the stored runs cost, in groups. Across runs, a call that several of them hold counts once."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from taximeter.records import Cost
from taximeter.store.reader import Store
from taximeter.store.totals import SUM_OF_CALLS, summed_calls

Grouping = Literal["agent", "model", "case", "day", "tag"]

_GROUPS = {
    # The same names as `billed_to` gives.
    "agent": """CASE WHEN role != 'agent' THEN role WHEN api IN ('embeddings', 'rerank') THEN api
        WHEN agent IN ('judge', 'user', 'embeddings', 'rerank') THEN agent || ' (agent)' ELSE agent END""",
    "model": "model",
    "case": "case_name",
    "day": "date(started_at, 'unixepoch', 'localtime')",
    "tag": "(SELECT tags FROM cases WHERE run_id = billed.run_id AND name = billed.case_name)",
}


class StoredCalls:
    """The calls of one run, or of all, that began at or after a time."""

    def __init__(self, store: Store, run_id: str | None = None, since: float = 0) -> None:
        self._store = store
        source = "calls AS billed WHERE run_id = ? AND" if run_id else "unique_calls AS billed WHERE"
        self._source = f"{source} started_at >= ?"
        self._values = (run_id, since) if run_id else (since,)

    def total(self) -> Cost:
        return sum(self._grouped("NULL").values(), Cost())

    def cost_by(self, grouping: Grouping) -> dict[str | None, Cost]:
        """Days in order, anything else the costliest first. Calls with no case or tag are under None."""
        costs = self._grouped(_GROUPS[grouping])
        if grouping == "tag":
            by_tag: dict[str | None, Cost] = defaultdict(Cost)
            for tags, cost in costs.items():
                for tag in dict.fromkeys(json.loads(tags or "[]")) or [None]:
                    by_tag[tag] += cost
            costs = by_tag
        return dict(costs.items() if grouping == "day" else sorted(costs.items(), key=lambda item: -item[1].dollars))

    def unspent_label(self) -> str:
        """What to call the cost that was not spent here: a graded conversation was paid for, but not replayed."""
        costs = self._grouped("(SELECT kind = 'grade' FROM runs WHERE id = billed.run_id)")
        graded = {bool(key) for key, cost in costs.items() if cost.spent != cost.dollars}
        return " or ".join("paid earlier" if each else "replayed" for each in sorted(graded)) or "replayed"

    def runs(self) -> Iterator[tuple[str, set[str]]]:
        """Each run's id, with the ids of its calls that count."""
        with self._store.database.reading():
            rows = self._store.database.rows(
                f"SELECT run_id, json_group_array(id) FROM {self._source} GROUP BY 1", self._values
            )
        return ((run_id, set(json.loads(ids))) for run_id, ids in rows)

    def _grouped(self, key: str) -> dict[str | None, Cost]:
        with self._store.database.reading():
            rows = self._store.database.rows(
                f"SELECT {key}, {SUM_OF_CALLS} FROM {self._source} GROUP BY 1", self._values
            )
        return {name: cost for name, *sums in rows if (cost := summed_calls(*sums)).calls}
