"""What a trial or a chat asks of the agent under test, whatever its form."""

import os
from collections.abc import Mapping
from typing import Protocol

from taximeter.errors import AgentError
from taximeter.evals.checks.running import NO_STATE


class Session(Protocol):
    """One conversation with an agent. It lasts for one trial."""

    async def send(self, prompt: str) -> str: ...

    async def close(self) -> None: ...


class Target(Protocol):
    """The agent under test, as a source of fresh sessions. It lasts for the whole run."""

    remembers: bool
    """It can hold a conversation of several turns."""
    traced: bool
    """Its model calls can be seen. Those of a service that is already running cannot."""
    needs_state: bool
    """It cannot start without a fixture's state."""

    async def open(self, state: object = NO_STATE) -> Session:
        """Called once per trial, inside the trial's scope, with what the case's fixture made."""
        ...

    async def close(self) -> None:
        """Called once, after the last trial."""


def variables_of(state: object) -> dict[str, str]:
    """The environment that a program gets from a fixture: the texts, paths and whole numbers in its mapping."""
    items = state.items() if isinstance(state, Mapping) else ()
    return {str(name): str(value) for name, value in items if isinstance(value, str | int | os.PathLike)}


class TargetError(AgentError):
    """An agent in another process broke down. `log` is the end of what it wrote."""

    def __init__(self, message: str, log: str) -> None:
        super().__init__(message)
        self.log = log
