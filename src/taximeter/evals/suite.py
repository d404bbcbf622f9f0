"""A suite: cases, the agent they test, and the settings that belong with them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from taximeter.evals.cases import Case, Check
from taximeter.evals.service import Service


@dataclass(frozen=True, slots=True, kw_only=True)
class Suite:
    """A suite as it was loaded. Nothing in it has run, and its agent has not been imported."""

    name: str
    """Its path as the user gave it."""
    folder: Path
    cases: Sequence[Case]
    """With the shared checks and the suite's defaults already applied."""
    shared_checks: Sequence[Check] = ()
    fixture: Callable[[], object] | None = None
    """The suite's own, for a chat. Each case already has its own or this one."""
    stop_at: Sequence[str] = ()
    load_agent: Callable[[], object] | None = None
    """Imports the agent under test. Deferred, because grading needs none and replay must first stand in for keys."""
    command: str | Sequence[str] | None = None
    service: Service | None = None
    prices: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """Per model, dollars per million tokens: `input`, `output`, `cache_read`, `cache_write`, `cache_write_1h`."""
    price_as: str | None = None
    replay_ignore: Sequence[str] = ()
    """Regular expressions for text that may differ between a recording and its replay."""
    side_effects: Sequence[str] = ()
    """Tools that an audit never lets run, and after which a trial is not run again."""
