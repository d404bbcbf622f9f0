"""What a trial or a chat asks of the agent under test, whatever its form."""

from typing import Protocol

from taximeter.errors import AgentError


class Session(Protocol):
    """One conversation with an agent. It lasts for one trial."""

    async def send(self, prompt: str) -> str: ...

    async def close(self) -> None: ...


class Target(Protocol):
    """The agent under test, as a source of fresh sessions. It lasts for the whole run."""

    remembers: bool
    """It can hold a conversation of several turns."""

    async def open(self) -> Session:
        """Called once per trial, inside the trial's scope."""
        ...

    async def close(self) -> None:
        """Called once, after the last trial."""


class TargetError(AgentError):
    """An agent in another process broke down. `log` is the end of what it wrote."""

    def __init__(self, message: str, log: str) -> None:
        super().__init__(message)
        self.log = log
