"""A case: a scripted conversation and what must hold of it."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass

from taximeter.records import Trace

Check = Callable[[Trace, str], str | Awaitable[str | None] | None]
"""None when the property holds, else a readable complaint."""


@dataclass(frozen=True, slots=True)
class Turn:
    """One prompt of a conversation. Its checks see that turn's calls and reply."""

    prompt: str
    checks: Sequence[Check] = ()


@dataclass(frozen=True, slots=True)
class Case:
    """Has a `prompt` or `turns`. Its own `checks` see the whole conversation and the last reply."""

    name: str
    prompt: str | None = None
    checks: Sequence[Check] = ()
    _: KW_ONLY
    turns: Sequence[Turn] = ()
    tags: Sequence[str] = ()
    timeout: float | None = None
    """Seconds for one trial, not counting waits for the provider's rate limits."""
    setup: Callable[[], object] | None = None
    """Runs before each trial, and `teardown` after it. Either may be async."""
    teardown: Callable[[], object] | None = None
    known_failing: bool = False
    min_pass_rate: float | None = None
    unmetered: bool = False
    """The case expects no model call, so an empty trace is not an error."""

    @property
    def conversation(self) -> Sequence[Turn]:
        return self.turns or (Turn(self.prompt or ""),)


def all_checks(cases: Iterable[Case]) -> Iterator[Check]:
    for case in cases:
        yield from case.checks
        for turn in case.turns:
            yield from turn.checks
