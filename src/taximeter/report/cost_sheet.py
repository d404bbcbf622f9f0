"""A running bill, which keeps totals and not the calls."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

from taximeter.records import JUDGE, USER, Call, Cost, format_dollars
from taximeter.records.call import RETRIEVAL_APIS, billed_to, is_unread
from taximeter.records.cost import exactly
from taximeter.report.text import one_line
from taximeter.wording import counted

_MICRO = Decimal("0.000001")
_MOST_UNREAD = 5
_WRONG_LOOP = re.compile("different event loop|different loop|Event loop is closed")


class CostSheet:
    """Adds up calls as they go by, for the bill of one report."""

    def __init__(self, calls: Iterable[Call] = ()) -> None:
        self.by_agent: dict[str, Cost] = defaultdict(Cost)
        self.by_model: dict[str, Cost] = defaultdict(Cost)
        self._unpriced: Counter[str] = Counter()
        self._uncounted: Counter[str] = Counter()
        self._priced_as: dict[str, set[str]] = defaultdict(set)
        self._unread: Counter[str] = Counter()
        self._cut = 0
        self._client_is_shared = False
        self.add(calls)

    def add(self, calls: Iterable[Call]) -> None:
        for call in calls:
            if call.rejected:
                continue
            cost = Cost.of([call])
            self.by_agent[billed_to(call)] += cost
            self.by_model[call.model] += cost
            if call.priced_as:
                self._priced_as[call.priced_as].add(call.model)
            if is_unread(call) and call.api and call.error:
                self._unread[call.error] += 1
            elif not call.complete:
                self._cut += 1
                self._client_is_shared |= bool(_WRONG_LOOP.search(call.error or ""))
            elif call.cost is None and call.input_tokens is None and call.output_tokens is None:
                self._uncounted[call.model] += 1
            elif call.cost is None:
                self._unpriced[call.model] += 1

    @property
    def total(self) -> Cost:
        return sum(self.by_agent.values(), Cost())

    @property
    def says_more_than_total(self) -> bool:
        return len(self.by_model) > 1 or any(name in self.by_agent for name in (JUDGE, USER, *RETRIEVAL_APIS))

    def bill(self) -> list[str]:
        """Each agent, then each model, then the total. Either group's figures add up to the total as printed."""
        if not self.by_agent:
            return []
        rows = self.rows()
        name_width, calls_width = max(len(name) for name, _, _ in rows), len(counted(self.total.calls, "call"))
        return [
            f"[cost] {name:<{name_width}}  {counted(calls, 'call'):>{calls_width}}  {amount}"
            for name, calls, amount in rows
        ]

    @exactly
    def rows(self) -> list[tuple[str, int, str]]:
        """The bill as (what, calls, amount)."""
        groups = {"agent": self.by_agent, "model": self.by_model, "": {"total": self.total}}
        parts = [
            (name if name in RETRIEVAL_APIS else f"{kind} {_name(name)}".strip(), cost, rounded)
            for kind, costs in groups.items()
            for (name, cost), rounded in zip(costs.items(), _shares([c.dollars for c in costs.values()]), strict=True)
        ]
        # Where rounding would show a charge as nothing, every figure keeps all its digits.
        if any(cost.dollars and not rounded for _, cost, rounded in parts):
            digits = max(len(f"{cost.dollars.normalize():f}".partition(".")[2]) for _, cost, _ in parts)
            return [(name, cost.calls, _amount(cost, f"${cost.dollars:.{digits}f}")) for name, cost, _ in parts]
        return [(name, cost.calls, _amount(cost, format_dollars(rounded))) for name, cost, rounded in parts]

    def price_notes(self, kind: str = "eval") -> list[str]:
        """Why a total is a lower bound, or is not what the provider charges."""
        notes = [
            f"{', '.join(map(_name, sorted(models)))} priced as {_name(other)}"
            for other, models in self._priced_as.items()
        ]
        where = (
            "with --price MODEL=IN,OUT" if kind == "import" else "under `prices:` in the suite or `prices=` in Python"
        )
        notes += [
            f"no price for {_name(model)} ({counted(count, 'call')}): give its dollars per million input and output "
            f"tokens {where}, or use --price-as MODEL"
            for model, count in self._unpriced.items()
        ]
        notes += [
            f"no token counts came from {_name(model) if model else 'an unnamed model'}, "
            f"so the cost of {counted(count, 'call')} is unknown"
            for model, count in self._uncounted.items()
        ]
        notes += [
            f"the cost of {counted(count, 'call')} is unknown: {one_line(error, 600)}"
            for error, count in self._unread.most_common(_MOST_UNREAD)
        ]
        if self._cut:
            notes.append(f"{counted(self._cut, 'call')} did not finish, and may have cost more than is shown")
        if self._client_is_shared:
            notes.append(
                "the agent shares an async client between threads, so paid calls broke and were sent again: "
                "make it `async def`, build it in a factory, or use -j 1"
            )
        return notes


def _name(name: str) -> str:
    return one_line(name, 60) or "(unnamed)"


def _amount(cost: Cost, dollars: str) -> str:
    if cost.complete:
        return dollars
    return f"at least {dollars}" if cost.dollars else "unknown"


def _shares(amounts: Sequence[Decimal]) -> list[Decimal]:
    """Micro-dollar amounts that add up to the rounded sum: the largest remainders are rounded up."""
    shares = [amount // _MICRO * _MICRO for amount in amounts]
    missing = int((sum(amounts, Decimal(0)).quantize(_MICRO) - sum(shares)) / _MICRO)
    for index in sorted(range(len(amounts)), key=lambda i: shares[i] - amounts[i])[:missing]:
        shares[index] += _MICRO
    return shares
