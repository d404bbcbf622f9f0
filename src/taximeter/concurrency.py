"""Bridges between blocking code and the asyncio core."""

import asyncio
import atexit
import contextlib
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from functools import cache, partial
from typing import Any, TypeVar

T = TypeVar("T")
_Jobs = queue.SimpleQueue[Callable[[], None] | None]

_idle: list[_Jobs] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


class WorkerThread:
    """One thread that runs calls in order. A daemon, unlike an executor's, so a hung call cannot block exit."""

    def __init__(self) -> None:
        self._jobs: _Jobs | None = None
        self._last: Future[Any] | None = None
        self._abandoned: Future[Any] | None = None

    async def run(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        shared = _shared_thread.get()
        worker = shared if shared and not shared._is_stuck() else self
        return await worker.run_here(partial(function, *args, **kwargs))

    async def run_here(self, function: Callable[[], T]) -> T:
        self._jobs = self._jobs or _idle_thread()
        outcome: Future[T] = Future()
        self._last, context = outcome, contextvars.copy_context()
        if _shared_thread.get():
            context.run(_shared_thread.set, None)  # Or a job that waits for another would wait for itself.
        self._jobs.put(partial(context.run, _settle, outcome, function))
        try:
            return await asyncio.wrap_future(outcome)
        except asyncio.CancelledError:
            self._abandoned = outcome if outcome.running() else self._abandoned
            raise

    def _is_stuck(self) -> bool:
        return self._abandoned is not None and not self._abandoned.done()

    async def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Await an async function, or run a blocking one in the thread."""
        result = function(*args, **kwargs) if is_async(function) else await self.run(function, *args, **kwargs)
        return await result if inspect.isawaitable(result) else result

    def close(self) -> None:
        """The thread is kept for another worker, unless it may still be busy."""
        jobs, self._jobs = self._jobs, None
        if jobs and self._last and self._last.done() and not self._last.cancelled():
            _idle.append(jobs)
        elif jobs:
            jobs.put(None)


_shared_thread: contextvars.ContextVar[WorkerThread | None] = contextvars.ContextVar("taximeter_thread", default=None)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Inside, the user's blocking functions all run in one thread, as those that share a sqlite3 connection must."""
    with contextlib.closing(WorkerThread()) as worker:
        token = _shared_thread.set(worker)
        try:
            yield
        finally:
            _shared_thread.reset(token)


def _idle_thread() -> _Jobs:
    with contextlib.suppress(IndexError):
        return _idle.pop()
    jobs: _Jobs = queue.SimpleQueue()
    start_daemon(partial(_serve, jobs))
    return jobs


def _serve(jobs: _Jobs) -> None:
    while job := jobs.get():
        job()
        del job  # or an idle thread would keep its last trial in memory


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    with contextlib.closing(WorkerThread()) as worker:
        return await worker.run_here(partial(function, *args, **kwargs))


async def call_either(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await an async function, or run a blocking one in a thread of its own."""
    with contextlib.closing(WorkerThread()) as worker:
        return await worker.call(function, *args, **kwargs)


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine from a script, a thread or a notebook. Ctrl-C cancels it and lets it clean up.

    The loops outlive the call, because SDK clients keep connections that belong to one.
    """
    loop = running_loop()
    if loop is None and threading.current_thread() is threading.main_thread():
        return _run_on_main_thread(coroutine)
    shared = _shared_loop(os.getpid())
    outcome: Future[T] = Future()
    if loop is shared:
        start_daemon(partial(contextvars.copy_context().run, _settle, outcome, partial(asyncio.run, coroutine)))
        return outcome.result()
    task = asyncio.run_coroutine_threadsafe(_spawn(coroutine, outcome), shared).result()
    try:
        return outcome.result()
    except KeyboardInterrupt:
        shared.call_soon_threadsafe(task.cancel)
        return outcome.result()


def _run_on_main_thread(coroutine: Coroutine[Any, Any, T]) -> T:
    runner = _main_runner(os.getpid())
    task = runner.get_loop().create_task(coroutine)

    async def outcome() -> T:
        return await task

    # asyncio throws any task's sys.exit() out of the loop. Whoever awaits that task gets it too, so carry on.
    while not task.done():
        with contextlib.suppress(SystemExit):
            runner.run(outcome())
    return task.result()


def _run_for_good(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        with contextlib.suppress(SystemExit):
            loop.run_forever()


async def _spawn(coroutine: Coroutine[Any, Any, T], outcome: Future[T]) -> asyncio.Task[T]:
    def report(task: asyncio.Task[T]) -> None:
        if task.cancelled():
            outcome.set_exception(KeyboardInterrupt())
        else:
            _settle(outcome, task.result)

    task = asyncio.create_task(coroutine)
    task.add_done_callback(report)
    return task


def _settle(outcome: Future[T], function: Callable[[], T]) -> None:
    if not outcome.set_running_or_notify_cancel():
        return
    try:
        outcome.set_result(function())
    except StopIteration as error:  # asyncio futures cannot carry this one
        outcome.set_exception(RuntimeError(f"raised {error!r}"))
    except BaseException as error:
        outcome.set_exception(error)


def start_daemon(target: Callable[[], object]) -> None:
    # From an empty context, so that the thread inherits no trial.
    contextvars.Context().run(threading.Thread(target=target, name="taximeter", daemon=True).start)


@cache
def _main_runner(_process: int) -> asyncio.Runner:
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    atexit.register(_close_quietly, runner)
    return runner


def _close_quietly(runner: asyncio.Runner) -> None:
    # Python 3.12 refuses to start the thread that shuts an executor down once exit has begun.
    with contextlib.suppress(RuntimeError):
        runner.close()


@cache
def _shared_loop(_process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    start_daemon(partial(_run_for_good, loop))
    return loop
