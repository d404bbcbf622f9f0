"""The way in: one run's bill by content and by tool, and what fills each call's context."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from decimal import Decimal
from functools import cached_property
from typing import Self, TypeVar

from taximeter.costs.content import CallSplit, ContentCost, divided, settled, split_call, whole_shares
from taximeter.costs.prompts import UNKNOWN, BilledCall, Content, Piece, PromptTree
from taximeter.costs.sizing import TOOLS, Sizes
from taximeter.costs.variants import Variants
from taximeter.records import Call, Cost, Run

_ZERO = Decimal(0)

_Name = TypeVar("_Name", bound=str | None)


class CostAnalysis:
    """Where one run's money went. It reads each trace once, and keeps each distinct piece of text once."""

    def __init__(self, traces: Iterable[tuple[str | None, Iterable[Call]]]) -> None:
        """Each trace comes with the name of its case, if it has one."""
        self.tree = PromptTree()
        calls = [billed for case, trace in traces for billed in self.tree.read(trace, case)]
        self.calls = sorted(calls, key=lambda billed: billed.call.started_at)
        self.variants = Variants(self.calls)
        self.sizes = Sizes(self.tree, self.calls, self.variants)
        self.cost = Cost.of(billed.call for billed in self.calls)

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls([*((trial.case, trial.trace) for trial in run.trials), (None, run.other_calls)])

    def by_content(self, only: Container[str] | None = None) -> dict[str, ContentCost]:
        """Rows such as `system` and `result:search`, the costliest first. They add up to the bill exactly.

        `only` holds the ids of the calls to count. The others still help to size the pieces.
        """
        return self._rows(lambda billed, content: content.row, only)

    def by_tool(self, only: Container[str] | None = None) -> dict[str | None, ContentCost]:
        """Each tool's definition, arguments, results and subagents. What concerns no tool is under None."""
        return self._rows(_tool_of, only, each_definition=True)

    def contexts(self) -> dict[str, dict[str, int]]:
        """For each call's id, its input tokens by row. Rejected attempts are left out."""
        contexts: dict[str, dict[str, int]] = {}
        for billed, split in self._splits:
            rows = contexts[billed.call.id] = {}
            for content, tokens in split.sent.items():
                rows[content.row] = rows.get(content.row, 0) + tokens
        return contexts

    def cost_of_checking(self, only: Container[str] | None = None) -> Cost:
        """The part of the bill that judges and the simulated user ran up."""
        calls = (billed.call for billed in self.calls)
        return Cost.of(call for call in calls if call.role != "agent" and (only is None or call.id in only))

    @cached_property
    def _splits(self) -> list[tuple[BilledCall, CallSplit]]:
        return [(each, settled(split_call(each, self.sizes, each.paid), each.call, each.paid)) for each in self.calls]

    def _rows(
        self,
        name_of: Callable[[BilledCall, Content], _Name],
        only: Container[str] | None,
        *,
        each_definition: bool = False,
    ) -> dict[_Name, ContentCost]:
        rows: dict[_Name, _Tally] = defaultdict(_Tally)
        definitions: dict[tuple[Piece, bool], tuple[BilledCall, _Tally]] = {}
        for billed, split in self._splits:
            if only is not None and billed.call.id not in only:
                continue
            for content, dollars in split.dollars.items():
                tokens = split.sent.get(content, 0) + split.received.get(content, 0)
                if each_definition and content == TOOLS:
                    # A tool list is divided once, however often it was sent.
                    tally = definitions.setdefault((billed.tools, billed.call.replayed), (billed, _Tally()))[1]
                else:
                    tally = rows[name_of(billed, content)]
                tally.add(billed.call, dollars, tokens)
        for (tools, _), (billed, tally) in definitions.items():
            weights = dict(tools.parts)
            tokens_each = whole_shares(tally.tokens, weights)
            for content, dollars in divided(tally.dollars, weights).items():
                rows[name_of(billed, content)].add_share(tally, dollars, tokens_each.get(content, 0))
        return _costliest_first({name: tally.total() for name, tally in rows.items()})


def itemised(
    runs: Iterable[tuple[Run, Container[str]]], *, by_tool: bool
) -> tuple[dict[str | None, ContentCost], Cost]:
    """The rows of the named calls of several runs, and the part of them that judges and the simulated user ran up."""
    rows: dict[str | None, ContentCost] = defaultdict(ContentCost)
    checking = Cost()
    for run, only in runs:
        analysis = CostAnalysis.of(run)
        checking += analysis.cost_of_checking(only)
        for name, row in (analysis.by_tool(only) if by_tool else analysis.by_content(only)).items():
            rows[name] += row
    return _costliest_first(rows), checking


class _Tally:
    """A row while it is added up."""

    def __init__(self) -> None:
        self.dollars = self.spent = _ZERO
        self.tokens = 0
        self.calls: set[int] = set()
        self.unknown: set[int] = set()

    def add(self, call: Call, dollars: Decimal, tokens: int) -> None:
        self.dollars += dollars
        self.spent += _ZERO if call.replayed else dollars
        self.tokens += tokens
        self.calls.add(id(call))
        if call.cost is None or not call.complete:
            self.unknown.add(id(call))

    def add_share(self, whole: "_Tally", dollars: Decimal, tokens: int) -> None:
        """`whole` holds only replayed calls, or only live ones."""
        self.dollars += dollars
        self.spent += dollars if whole.spent else 0
        self.tokens += tokens
        self.calls |= whole.calls
        self.unknown |= whole.unknown

    def total(self) -> ContentCost:
        return ContentCost(Cost(self.dollars, self.spent, len(self.calls), len(self.unknown)), self.tokens)


def _costliest_first(rows: Mapping[_Name, ContentCost]) -> dict[_Name, ContentCost]:
    return dict(sorted(rows.items(), key=lambda item: (-item[1].cost.dollars, -item[1].tokens)))


def _tool_of(billed: BilledCall, content: Content) -> str | None:
    if content.kind == "fees" and len(names := {each.name for each in billed.call.provider_tool_calls}) == 1:
        return names.pop()
    return content.tool or billed.under_tool or (UNKNOWN if content.kind == UNKNOWN else None)
