"""One thing that an agent could change to cost less."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

SavingKind = Literal[
    "unstable_prefix",
    "no_caching",
    "expired_cache",
    "unread_cache_writes",
    "large_results",
    "repeated_calls",
    "unused_tools",
]

MOST_CALLS_NAMED = 5
CACHING_KINDS = ("unstable_prefix", "no_caching", "expired_cache", "unread_cache_writes")


@dataclass(frozen=True, slots=True, kw_only=True)
class Saving:
    """A finding of `taximeter savings`. No two findings of a run count the same dollar."""

    kind: SavingKind
    agent: str
    model: str
    dollars: Decimal | None
    """None when the model has no price."""
    summary: str
    """A few words that name the cause."""
    detail: str
    """The evidence."""
    fix: str
    changes_behaviour: bool
    """The fix changes what the model is sent, so its answers may change too."""
    call_ids: tuple[str, ...] = ()
    """The first few calls that show it."""
    tool: str | None = None


def as_dollars(amount: float) -> Decimal:
    return Decimal(f"{amount:.9f}")
