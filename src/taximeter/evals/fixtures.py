"""Makes one trial's own state, and cleans it up."""

import threading
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncContextDecorator,
    AsyncExitStack,
    ContextDecorator,
    ExitStack,
    asynccontextmanager,
    contextmanager,
)

from taximeter.concurrency import call_either, is_async


class TrialState:
    """Runs a case's fixture for one attempt: a function, or a generator that cleans up after its `yield`.

    Either may be async. The code after `yield` always runs as if nothing had gone wrong, as a pytest fixture's does.
    """

    def __init__(self, fixture: Callable[[], object]) -> None:
        self._fixture = fixture
        self._blocking, self._async = ExitStack(), AsyncExitStack()
        # A fixture that is still at work when its trial times out must finish before it is cleaned up.
        self._lock = threading.Lock()

    async def make(self) -> object:
        made = await call_either(self._fixture if is_async(self._fixture) else self._make_blocking)
        if isinstance(made, AsyncGenerator):
            return await self._async.enter_async_context(asynccontextmanager(lambda: made)())
        if isinstance(made, AsyncContextDecorator) and isinstance(made, AbstractAsyncContextManager):
            return await self._async.enter_async_context(made)
        return made

    async def clean_up(self) -> None:
        await self._async.aclose()
        await call_either(self._clean_up_blocking)

    def _make_blocking(self) -> object:
        with self._lock:
            made = self._fixture()
            if isinstance(made, Generator):
                return self._blocking.enter_context(contextmanager(lambda: made)())
            # Not any context manager: a database connection is one, and is itself the state.
            if isinstance(made, ContextDecorator) and isinstance(made, AbstractContextManager):
                return self._blocking.enter_context(made)
            return made

    def _clean_up_blocking(self) -> None:
        with self._lock:
            self._blocking.close()
