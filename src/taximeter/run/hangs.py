"""Ends an agent that would hang the whole process, or end it."""

import asyncio
import ctypes
import faulthandler
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from dataclasses import dataclass, field
from functools import cache, wraps
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from taximeter.metering.scope import current_scope, owner
from taximeter.metering.trial_meter import TrialMeter

_LOOK_SECONDS = 0.5
_GRACE_SECONDS = 1.0
_LONGEST_BLOCK_SECONDS = 5.0
_LAST_RESORT_SECONDS = 10.0
_NOT_THE_USERS = (str(Path(__file__).parents[1]), sys.prefix, sys.base_prefix, "<")
# Ignored by default and all but unused, so a handler for it disturbs nobody.
_WAKE_UP = getattr(signal, "SIGURG", None)


@dataclass(eq=False)
class Watch:
    """One trial under watch. `hung_at` says where it was when it had to be thrown out of the event loop."""

    meter: TrialMeter
    timeout: float
    deadline: float
    thread: int = field(default_factory=threading.get_ident)
    hung_at: str | None = None

    def end_if_hung(self) -> None:
        blocked = self.meter.limits.stall_monitor.silence
        if self.meter.clock.now() < self.deadline + _GRACE_SECONDS or blocked < min(
            self.timeout, _LONGEST_BLOCK_SECONDS
        ):
            return
        frame = sys._current_frames().get(self.thread)
        if frame is None or _meter_at_work(frame) is not self.meter:
            return
        stack = traceback.extract_stack(frame)
        place = next((each for each in reversed(stack) if not each.filename.startswith(_NOT_THE_USERS)), stack[-1])
        self.hung_at = f"{Path(place.filename).name}:{place.lineno} in {place.name}"
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(self.thread), ctypes.py_object(asyncio.CancelledError)
        )
        if _WAKE_UP and self.thread == threading.main_thread().ident:
            signal.pthread_kill(self.thread, _WAKE_UP)  # A sleep or a read would not notice the exception.


_watches: set[Watch] = set()
_may_end_process = threading.Event()


@contextmanager
def watched(meter: TrialMeter, timeout: float) -> Iterator[Watch]:
    """A trial's clock shares the event loop with its agent, so a thread looks out for an agent that blocks it."""
    _start_watchdog(os.getpid())
    if _WAKE_UP and threading.current_thread() is threading.main_thread():
        _listen_for_wake_up(_WAKE_UP)
    _watches.add(watch := Watch(meter, timeout, meter.clock.now() + timeout))
    try:
        yield watch
    finally:
        _watches.discard(watch)


def allow_last_resort() -> None:
    """For the command alone: when code in C holds the interpreter long past a timeout, print the stacks and exit."""
    _may_end_process.set()


@contextmanager
def refusing_clean_exit() -> Iterator[None]:
    """`os._exit(0)` or `os.exec*` could end the run half way with a green exit code. Here they end only the trial."""
    process = os.getpid()

    def guarded(name: str, real: Callable[..., NoReturn]) -> Callable[..., NoReturn]:
        @wraps(real)
        def guard(*args: Any, **options: Any) -> NoReturn:
            status = [*args, *options.values()][0] if name == "_exit" else None
            if not (status or 0) % 256 and os.getpid() == process and (scope := owner()):
                called = f"os.{name}({'...' if status is None else status})"
                scope.meter.note_problem(f"the agent called {called}, which would have ended the whole run")
                raise SystemExit(status)
            real(*args, **options)

        return guard

    real = {name: getattr(os, name) for name in ("_exit", "execv", "execve")}
    guards = {name: guarded(name, function) for name, function in real.items()}
    vars(os).update(guards)
    try:
        yield
    finally:
        vars(os).update({name: real[name] for name, guard in guards.items() if getattr(os, name) is guard})


@cache
def _start_watchdog(_process: int) -> None:
    Context().run(threading.Thread(target=_keep_watch, name="taximeter-watchdog", daemon=True).start)


@cache
def _listen_for_wake_up(number: signal.Signals) -> None:
    if signal.getsignal(number) == signal.SIG_DFL:
        signal.signal(number, lambda *_: None)


def _keep_watch() -> None:
    while True:
        watches = list(_watches)
        for watch in watches:
            watch.end_if_hung()
        if _may_end_process.is_set() and watches and sys.__stderr__:
            # This timer needs no interpreter lock, and fires only if this thread is kept from setting it again.
            remaining = max(0.0, max(watch.deadline - watch.meter.clock.now() for watch in watches))
            with suppress(OverflowError, OSError, ValueError):
                faulthandler.dump_traceback_later(remaining + _LAST_RESORT_SECONDS, exit=True, file=sys.__stderr__)
        elif _may_end_process.is_set():
            faulthandler.cancel_dump_traceback_later()
        del watches
        time.sleep(_LOOK_SECONDS)


def _meter_at_work(frame: FrameType) -> TrialMeter | None:
    """The trial whose task the event loop is running. Only the loop's handle on it knows that task's context."""
    for each, _ in traceback.walk_stack(frame):
        if each.f_code is asyncio.Handle._run.__code__:
            scope = each.f_locals["self"]._context.get(current_scope)
            return scope.meter if scope else None
    return None
