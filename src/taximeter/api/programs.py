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
from taximeter.metering.scope import Scope

_FORWARDED = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")


async def run_program(command: Sequence[str], scope: Scope) -> int:
    """It shares our standard streams. Returns its exit code, or 128 plus the signal that ended it, as a shell does."""
    proxy, loop = Proxy(), asyncio.get_running_loop()
    process: subprocess.Popen[bytes] | None = None
    await proxy.start()
    try:
        with proxy.route(scope) as variables:
            # The handlers come first, but the loop cannot run one before `process` is set.
            with contextlib.suppress(NotImplementedError, AttributeError):  # on Windows the console does it
                for name in _FORWARDED:
                    loop.add_signal_handler(
                        getattr(signal, name), lambda name: process and _forward(process, name), name
                    )
            try:
                process = subprocess.Popen(command, env={**os.environ, **variables})
            except OSError as error:
                raise UsageError(f"cannot run {command[0]}: {error.strerror}") from None
            code = await in_thread(process.wait)
    finally:
        await proxy.close()
    return 128 - code if code < 0 else code


def _forward(process: subprocess.Popen[bytes], name: str) -> None:
    # A terminal sends its signals to the program too, and a second Ctrl-C often means "quit without cleaning up".
    if not (name in _FROM_THE_KEYBOARD and _in_the_foreground()):
        with contextlib.suppress(ProcessLookupError):
            process.send_signal(getattr(signal, name))


def _in_the_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
