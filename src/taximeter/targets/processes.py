"""A shell command that taximeter runs: its output is bounded, and neither it nor its children outlive us."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from taximeter.metering.children.programs import left_alone
from taximeter.metering.proxy import Proxy
from taximeter.metering.proxy.routes import for_command
from taximeter.redaction import redact

LARGEST_REPLY = 10_000_000
_LARGEST_STDERR = 50_000_000
_LOG_BYTES = 2**16
_LOG_CHARACTERS = 4000
_DRAIN_SECONDS = 0.1
# Its stdin is a pipe from us, which the system closes however we end, also by `kill -9`.
_WATCHDOG = 'read _; kill -TERM "-$0"; sleep 1; kill -KILL "-$0"'


class ShellProcess(asyncio.SubprocessProtocol):
    """A command in a process group of its own, from when it is made until `stop`.

    With `stdin` it answers once: its stdout is kept whole, and it is killed if it writes too much.
    Without, it is a server, and both its streams are a log, of which the end is kept.
    """

    def __init__(self, line: str, folder: Path, variables: Mapping[str, str], stdin: IO[bytes] | None = None) -> None:
        self.stdout = bytearray()
        self.excess: str | None = None
        """The limit that it was killed for passing."""
        self.code: int | None = None
        self._answers, self._log, self._logged = stdin is not None, bytearray(), 0
        self._exited, self._drained = asyncio.Event(), asyncio.Event()
        self._watchdog: subprocess.Popen[bytes] | None = None
        # A task, so that a cancellation cannot come between starting the process and knowing its id.
        self._starting = asyncio.create_task(self._start(line, folder, variables, stdin))

    async def started(self) -> None:
        await asyncio.shield(self._starting)

    async def wait(self, seconds: float | None = None) -> int | None:
        """Its exit code, or None if it is still running after `seconds`."""
        await self.started()
        if await _is_set(self._exited, seconds):
            # Only briefly, since a helper that it left running may hold the pipes open.
            await _is_set(self._drained, _DRAIN_SECONDS)
        return self.code

    async def stop(self, grace: float = 0.0) -> None:
        """Ask it to end, and kill what is left of it after `grace` seconds."""
        await asyncio.wait([self._starting])
        if self._starting.exception():
            return
        family = self.family() or []
        try:
            if grace and self._signal(signal.SIGTERM):
                # The shell ends at once, but the pipes stay open until the server under it has ended too.
                await _is_set(self._drained, grace)
        finally:
            self._kill()
            for pid in family:  # Some may have left the group.
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)
            if watchdog := self._watchdog:
                watchdog.kill()
                watchdog.communicate()
        await self._exited.wait()
        self._transport.close()

    def family(self) -> list[int] | None:
        """Its id and its descendants', where the system tells them."""
        if self.code is not None or not Path(f"/proc/self/task/{os.getpid()}/children").exists():
            return None
        pids = [self._transport.get_pid()]
        for pid in pids:
            with suppress(OSError):
                for thread in Path(f"/proc/{pid}/task").iterdir():
                    pids += map(int, (thread / "children").read_text().split())
        return pids

    @property
    def ending(self) -> str:
        code = self.code or 0
        return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"

    @property
    def log(self) -> str:
        """It is redacted before it is cut, since half a key would not be recognised."""
        return redact(self._log.decode(errors="replace")).strip()[-_LOG_CHARACTERS:]

    def clear_log(self) -> None:
        self._log.clear()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if self.excess:
            return
        if self._answers and fd == 1:
            self.stdout += data
        else:
            self._logged += len(data)
            self._log = (self._log + data)[-_LOG_BYTES:]
        for name, size, limit in ("stdout", len(self.stdout), LARGEST_REPLY), ("stderr", self._logged, _LARGEST_STDERR):
            if self._answers and size > limit:
                self.excess = f"{limit // 10**6} MB to {name}"
                self._kill()

    def process_exited(self) -> None:
        self.code = self._transport.get_returncode()
        self._exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()

    async def _start(self, line: str, folder: Path, variables: Mapping[str, str], stdin: IO[bytes] | None) -> None:
        with left_alone():
            transport, _ = await asyncio.get_running_loop().subprocess_shell(
                lambda: self,
                line,
                cwd=folder,
                env={**os.environ, **for_command(line, dict(variables))},
                start_new_session=True,
                stdin=stdin or subprocess.DEVNULL,
                stderr=subprocess.PIPE if self._answers else subprocess.STDOUT,
            )
            if os.name == "posix":
                self._watchdog = subprocess.Popen(
                    ["/bin/sh", "-c", _WATCHDOG, str(transport.get_pid())],
                    start_new_session=True,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )

    def _kill(self) -> None:
        self._signal(getattr(signal, "SIGKILL", signal.SIGTERM))

    def _signal(self, number: int) -> bool:
        """Whether any process was left to get it."""
        with suppress(ProcessLookupError, PermissionError):
            getattr(os, "killpg", os.kill)(self._transport.get_pid(), number)
            return True
        return False


class ProxyOnDemand:
    """A target's proxy, which starts with its first trial and lasts until `close`."""

    def __init__(self) -> None:
        self._proxy: Proxy | None = None

    def get(self) -> Proxy:
        if self._proxy is None:
            self._proxy = Proxy()
            self._proxy.start_on(asyncio.get_running_loop())
        return self._proxy

    async def close(self) -> None:
        proxy, self._proxy = self._proxy, None
        if proxy:
            await proxy.close()


async def _is_set(event: asyncio.Event, seconds: float | None) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
