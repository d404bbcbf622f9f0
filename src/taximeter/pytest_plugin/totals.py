"""The session's bill, which each process keeps for itself and the summary adds up."""

import threading
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from taximeter.records import Call, Cost
from taximeter.report.lines import cost_facts, with_facts
from taximeter.report.text import one_line
from taximeter.wording import counted


class SessionBill:
    """A call counts once, though a case and the `trace` fixture around it both add it."""

    def __init__(self) -> None:
        self.used = False
        self._notes: dict[str, None] = {}
        self._cost = Cost()
        self._counted: set[str] = set()
        self._lock = threading.Lock()

    def add(self, calls: Iterable[Call]) -> None:
        with self._lock:
            new = {call.id: call for call in calls if call.id not in self._counted}
            self._counted.update(new)
            self._cost += Cost.of(new.values())
            self.used = True

    def note(self, note: str) -> None:
        self._notes[note] = None

    def statement(self) -> dict[str, Any]:
        """The bill so far, in the plain types that pytest-xdist can send."""
        cost = self._cost
        return {"cost": [str(cost.dollars), str(cost.spent), cost.calls, cost.unknown], "notes": list(self._notes)}


class Totals:
    def __init__(self) -> None:
        self._statements: dict[str, Mapping[str, Any]] = {}

    def update(self, process: str, statement: Mapping[str, Any]) -> None:
        self._statements[process] = statement

    def lines(self, *, workers_lost: bool) -> list[str]:
        statements = self._statements.values()
        notes = dict.fromkeys(note for statement in statements for note in statement["notes"])
        cost = sum((_cost(*statement["cost"]) for statement in statements), Cost())
        facts = [*cost_facts(cost), *["a worker crashed"] * workers_lost]
        amount = f"at least {cost}" if workers_lost and cost.complete else cost
        total = with_facts(f"{counted(cost.calls, 'model call')} -- total cost {amount}", facts)
        return [f"[taximeter] {one_line(line, None)}" for line in (*notes, total)]


def _cost(dollars: str, spent: str, calls: int, unknown: int) -> Cost:
    return Cost(Decimal(dollars), Decimal(spent), calls, unknown)
