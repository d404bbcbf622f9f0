"""Packs where the money went: the bill by content, tool and tag, what fills each context, and the savings."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from taximeter.costs.analysis import CostAnalysis
from taximeter.costs.content import ContentCost
from taximeter.costs.saving import Saving
from taximeter.costs.savings import Savings
from taximeter.records import Cost, Run, format_dollars
from taximeter.report.html.bill import places_for, written
from taximeter.report.html.pools import Packed, Pools, sparse
from taximeter.report.lines import cost_phrase

_MOST_LINKS = 3


class ShownCall(NamedTuple):
    """A packed call, and its place on the page: its case's position, its trial's number and its own."""

    packed: Packed
    place: tuple[int, int, int] | None


def pack_spending(run: Run, analysis: CostAnalysis, shown: Mapping[str, ShownCall]) -> Packed:
    checking = analysis.cost_of_checking()
    return {
        "content": _rows(analysis.by_content()),
        "tool": _rows({name or "(no tool)": row for name, row in analysis.by_tool().items()}),
        "tag": _rows(_by_tag(run)),
        "checking": cost_phrase(checking) if checking.calls else None,
        # What a sabotaged agent wasted says nothing about the real one.
        "savings": None if run.kind == "audit" else _savings(Savings(analysis), shown),
    }


def add_contexts(analysis: CostAnalysis, shown: Mapping[str, ShownCall], pools: Pools) -> None:
    """Gives each call its input tokens by content, as pairs of a pooled name and a count."""
    for call_id, rows in analysis.contexts().items():
        if rows and call_id in shown:
            shown[call_id].packed["context"] = [(pools.text(name), tokens) for name, tokens in rows.items()]


def _by_tag(run: Run) -> dict[str, ContentCost]:
    """A case counts under each of its tags."""
    if not any(case.tags for case in run.cases):
        return {}
    costs: dict[str, Cost] = defaultdict(Cost, {"(no tag)": run.other_calls.cost})
    for case in run.cases:
        for tag in set(case.tags) or ("(no tag)",):
            costs[tag] += case.cost
    return {tag: ContentCost(cost) for tag, cost in sorted(costs.items()) if cost.calls}


def _rows(rows: Mapping[str, ContentCost]) -> list[Packed]:
    places = places_for(row.cost for row in rows.values())
    return [{"name": name, "tokens": row.tokens, **written(row.cost, places)} for name, row in rows.items()]


def _savings(savings: Savings, shown: Mapping[str, ShownCall]) -> Packed:
    def finding(saving: Saving) -> Packed:
        places = [shown[call_id].place for call_id in saving.call_ids if call_id in shown]
        return {
            "amount": None if saving.dollars is None else format_dollars(saving.dollars),
            "share": savings.share(saving.dollars),
            "calls": [place for place in places if place][:_MOST_LINKS],
            **sparse(agent=saving.agent, summary=saving.summary, detail=saving.detail, fix=saving.fix),
            "changesBehaviour": saving.changes_behaviour,
        }

    return {
        "findings": [finding(saving) for saving in savings.findings],
        "amount": format_dollars(savings.dollars) if savings.dollars else None,
        "share": savings.share(savings.dollars),
        "complete": savings.complete,
        "notes": savings.notes,
    }
