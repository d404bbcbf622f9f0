"""Runs any program behind the proxy, as if taximeter were not there."""

import asyncio
import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from taximeter.concurrency import in_thread
from taximeter.errors import UsageError
from taximeter.metering.proxy import Proxy
from taximeter.metering.proxy.routes import for_command
from taximeter.metering.scope import Scope

_FORWARDED = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")


async def run_program(command: Sequence[str], scope: Scope) -> int:
    """It shares our standard streams. Returns its exit code, or 128 plus the signal that ended it, as a shell does."""
    proxy, loop = Proxy(), asyncio.get_running_loop()
    started: list[subprocess.Popen[bytes]] = []
    await proxy.start()
    try:
        with proxy.route(scope) as variables:
            # The handlers come first, but the loop cannot run one before the program has started.
            with contextlib.suppress(NotImplementedError, AttributeError):  # on Windows the console does it
                for name in _FORWARDED:
                    loop.add_signal_handler(getattr(signal, name), _forward, started, name)
            try:
                started.append(
                    subprocess.Popen(command, env={**os.environ, **for_command(" ".join(command), variables)})
                )
            except OSError as error:
                raise UsageError(f"cannot run {command[0]}: {error.strerror}") from None
            code = await in_thread(started[0].wait)
    finally:
        await proxy.close()
    return 128 - code if code < 0 else code


def _forward(started: list[subprocess.Popen[bytes]], name: str) -> None:
    # A terminal sends its signals to the program too, and a second Ctrl-C often means "quit without cleaning up".
    if started and not (name in _FROM_THE_KEYBOARD and _in_the_foreground()):
        with contextlib.suppress(ProcessLookupError):
            started[0].send_signal(getattr(signal, name))


def _in_the_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
