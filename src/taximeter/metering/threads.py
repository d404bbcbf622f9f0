"""Carries the current trial into thread pools and new threads, and none of the agent's own context variables."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import wraps
from typing import Any

from taximeter.metering.claims import Claim, current_claim
from taximeter.metering.scope import Scope, current_scope, entered


def patch_threads() -> None:
    submit: Callable[..., Future[Any]] = ThreadPoolExecutor.submit
    start = threading.Thread.start

    @wraps(submit)
    def submit_in_scope(self: ThreadPoolExecutor, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        # The claim goes along because asyncio looks up a request's host in a pool.
        scope, claim = current_scope.get(), current_claim.get()
        if scope is None and claim is None:
            return submit(self, fn, *args, **kwargs)
        # A worker that this submission starts will serve other trials too, so it must inherit none.
        with entered(None):
            return submit(self, within(scope, fn, claim), *args, **kwargs)

    @wraps(start)
    def start_in_scope(self: threading.Thread) -> None:
        if scope := current_scope.get():
            # Inferred, because a long-lived worker may go on to do another trial's work.
            attribution = "none" if scope.attribution == "none" else "inferred"
            self.run = within(replace(scope, attribution=attribution), self.run)  # type: ignore[method-assign,arg-type]
        start(self)

    ThreadPoolExecutor.submit = submit_in_scope  # type: ignore[method-assign,assignment]
    threading.Thread.start = start_in_scope  # type: ignore[method-assign]


def within(scope: Scope | None, function: Callable[..., Any], claim: Claim | None = None) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        token = current_claim.set(claim)
        try:
            with entered(scope):
                return function(*args, **kwargs)
        finally:
            current_claim.reset(token)

    return run
