"""Exact sums of dollars, from calls and from the totals that trials and runs keep."""

from decimal import Decimal
from typing import Any

from taximeter.records import Cost
from taximeter.records.call import RETRIEVAL_APIS
from taximeter.records.cost import exactly
from taximeter.store.database import Database

COST_COLUMNS = "cost, spent, calls, unknown_calls"

# SQLite would add floats, so it only gathers the amounts.
SUM_OF_CALLS = """
group_concat(cost) FILTER (WHERE NOT rejected),
group_concat(cost) FILTER (WHERE NOT rejected AND replayed),
count(*) FILTER (WHERE NOT rejected),
count(*) FILTER (WHERE NOT rejected AND (cost IS NULL OR NOT complete))
"""
OUTSIDE_TRIALS = "calls INDEXED BY calls_outside_trials WHERE in_trial = 0 AND run_id = ?"
HALF_DONE = """
trial IS NOT NULL AND NOT EXISTS (
    SELECT 1 FROM trials WHERE (run_id, case_name, trial) = (calls.run_id, calls.case_name, calls.trial)
)
"""

_OF_TRIALS = """
SELECT count(*) FILTER (WHERE verdict = 'pass'), count(*) FILTER (WHERE verdict = 'fail'),
    group_concat(cost), group_concat(spent), total(calls), total(unknown_calls)
FROM trials WHERE run_id = ?
"""
_OF_CASES = f"""
SELECT count(*), count(*) FILTER (WHERE coalesce(verdict = 'pass', (
    SELECT min(verdict = 'pass') FROM trials WHERE run_id = cases.run_id AND case_name = name
) AND name NOT IN (
    SELECT case_name FROM {OUTSIDE_TRIALS} AND {HALF_DONE}
)))
FROM cases WHERE run_id = ?
"""
_LAST_ACTIVE = f"""
SELECT seconds + max(
    0,
    coalesce((SELECT max(started_at + seconds) FROM trials WHERE run_id = runs.id), 0) - last_started_at,
    coalesce((SELECT max(started_at + seconds) FROM {OUTSIDE_TRIALS}), 0) - last_started_at
) FROM runs WHERE id = ?
"""
_MODELS = f"""
SELECT model FROM calls
WHERE run_id = ? AND role = 'agent' AND NOT rejected AND model != '' AND api NOT IN {RETRIEVAL_APIS}
GROUP BY model ORDER BY min(key)
"""


def cost_values(cost: Cost) -> tuple[str, str, int, int]:
    return f"{cost.dollars:f}", f"{cost.spent:f}", cost.calls, cost.unknown


def read_cost(cost: str, spent: str, calls: int, unknown: int) -> Cost:
    dollars = Decimal(cost)
    return Cost(dollars, dollars if spent == cost else Decimal(spent), calls, unknown)


@exactly
def summed_calls(amounts: str | None, replayed: str | None, calls: int, unknown: int) -> Cost:
    """From the columns of `SUM_OF_CALLS`."""
    dollars = _add(amounts)
    return Cost(dollars, dollars - _add(replayed), calls, unknown)


def run_totals(database: Database, run_id: str) -> tuple[Any, ...]:
    """Cases, cases passed, passes, failures and `COST_COLUMNS`, counted afresh."""
    passes, failures, amounts, spent, calls, unknown = database.row(_OF_TRIALS, (run_id,))
    cost = Cost(_add(amounts), _add(spent), int(calls), int(unknown))
    cost += summed_calls(*database.row(f"SELECT {SUM_OF_CALLS} FROM {OUTSIDE_TRIALS}", (run_id,)))
    return *database.row(_OF_CASES, (run_id, run_id)), passes, failures, *cost_values(cost)


def agent_models(database: Database, run_id: str) -> list[str]:
    """The models that the agent under test talked to, in the order of their first use."""
    return [model for (model,) in database.rows(_MODELS, (run_id,))]


def seconds_so_far(database: Database, run_id: str) -> float:
    """For a run that never finished: the time that it has run, up to the last thing that it stored."""
    return float(database.row(_LAST_ACTIVE, (run_id, run_id))[0])


def _add(amounts: str | None) -> Decimal:
    return sum(map(Decimal, amounts.split(",") if amounts else ()), Decimal(0))
