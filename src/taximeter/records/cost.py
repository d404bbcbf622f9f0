"""Sums of dollars that know whether they are whole."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from functools import wraps
from typing import ParamSpec, TypeVar

from taximeter.records.call import Call

P = ParamSpec("P")
T = TypeVar("T")

# The agent under test shares its context with taximeter, and may have lowered the precision.
EXACT = Context(prec=40)
_ZERO = Decimal(0)
_add = EXACT.add


def exactly(function: Callable[P, T]) -> Callable[P, T]:
    """The function does its decimal arithmetic in `EXACT`. It must run none of the user's code."""

    @wraps(function)
    def in_context(*args: P.args, **kwargs: P.kwargs) -> T:
        with localcontext(EXACT):
            return function(*args, **kwargs)

    return in_context


@dataclass(frozen=True, slots=True)
class Cost:
    """What some calls cost. Prints as `$0.001043`, or `at least $0.000547` when part of it is unknown."""

    dollars: Decimal = _ZERO
    """Replayed calls included."""
    spent: Decimal = _ZERO
    """Replayed calls left out."""
    calls: int = 0
    """Attempts that the provider rejected are not counted."""
    unknown: int = 0
    """How many of the calls were unpriced, cut or lost."""

    @property
    def complete(self) -> bool:
        return self.unknown == 0

    @classmethod
    def of(cls, calls: Iterable[Call]) -> "Cost":
        dollars, spent, count, unknown = _ZERO, _ZERO, 0, 0
        for call in calls:
            if call.rejected:
                continue
            count += 1
            unknown += call.cost is None or not call.complete
            dollars = _add(dollars, call.cost or 0)
            if not call.replayed:
                spent = _add(spent, call.cost or 0)
        return cls(dollars, dollars if spent == dollars else spent, count, unknown)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            _add(self.dollars, other.dollars),
            _add(self.spent, other.spent),
            self.calls + other.calls,
            self.unknown + other.unknown,
        )

    def __str__(self) -> str:
        return format_dollars(self.dollars) if self.complete else f"at least {format_dollars(self.dollars)}"


def total_of(costs: Iterable[Cost]) -> Cost:
    dollars, spent, calls, unknown = _ZERO, _ZERO, 0, 0
    for cost in costs:
        dollars, spent = _add(dollars, cost.dollars), _add(spent, cost.spent)
        calls, unknown = calls + cost.calls, unknown + cost.unknown
    return Cost(dollars, spent, calls, unknown)


def format_dollars(amount: Decimal) -> str:
    """To the micro-dollar, and further when that would show a charge as nothing."""
    rounded = f"{amount:.6f}"
    return f"${decimal_text(amount) if amount and not Decimal(rounded) else rounded}"


def decimal_text(amount: Decimal) -> str:
    """The exact amount with no exponent or trailing zeros, as JSON and files hold it."""
    return f"{amount.normalize(EXACT):f}"


def parse_dollars(amount: object) -> Decimal | None:
    """None unless it is a number, or a text such as "$0.50", that is not negative."""
    try:
        dollars = Decimal(str(amount).strip().removeprefix("$"))
    except ArithmeticError:
        return None
    return dollars if dollars.is_finite() and dollars >= 0 else None
