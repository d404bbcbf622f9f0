"""A case: a conversation and what must hold of it."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

Check = Callable[..., str | Awaitable[str | None] | None]
"""Takes the trace, the reply and optionally `state`. Returns None when its property holds, else a complaint."""


@dataclass(frozen=True, slots=True)
class Turn:
    """One prompt of a conversation. Its checks see that turn's calls and reply."""

    prompt: str
    checks: Sequence[Check] = ()


@dataclass(frozen=True, slots=True)
class Case:
    """A conversation to test: a `prompt` or `turns`, or a simulated `user`, who may also carry on from either.

    Its own `checks` see the whole conversation and the last reply.
    """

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
    fixture: Callable[[], object] | None = None
    """Makes each trial's own state, for the agent and the checks that take `state`. A generator also cleans it up."""
    tool_results: Mapping[str, Mapping[str, Any]] | None = None
    """By tool, what the model is told instead: `error`, `returns` or `append`, for the first `times` calls or all."""
    stop_at: Sequence[str] = ()
    """Tools that must not run. The trial ends before the agent gets such a call, and its checks see the call."""
    user: Mapping[str, Any] | None = None
    """A simulated user: `goal`, and optionally `knows`, `persona`, `max_turns` and `model`."""

    @property
    def conversation(self) -> Sequence[Turn]:
        """The scripted turns."""
        return self.turns or (() if self.user and self.prompt is None else (Turn(self.prompt or ""),))


def scene_of(case: Case) -> dict[str, object]:
    """What sets the case apart beyond its prompts and checks, for its fingerprint. Unused keys are left out."""
    scene = {
        "fixture": getattr(case.fixture, "keywords", None),
        "tool_results": case.tool_results,
        "stop_at": sorted(case.stop_at),
        "user": case.user,
    }
    return {key: value for key, value in scene.items() if value}


def all_checks(cases: Iterable[Case]) -> Iterator[Check]:
    for case in cases:
        yield from case.checks
        for turn in case.turns:
            yield from turn.checks
