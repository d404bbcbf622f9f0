"""Carries the current trial into Python children: forks, `multiprocessing`, and each job of a process pool."""

import os
import sys
import threading
from collections.abc import Callable
from dataclasses import astuple
from functools import lru_cache, partial, wraps
from types import ModuleType
from typing import Any

from taximeter.metering.child_meter import ChildMeter, ScopeReference
from taximeter.metering.children import programs, relay
from taximeter.metering.scope import Scope, catching_unowned, current_scope, entered, owner, start_over
from taximeter.metering.threads import within

_POOL_METHODS = ("apply_async", "_map_async", "imap", "imap_unordered")
# It runs before `multiprocessing` has given the child its parent's path, from which taximeter may have to be imported.
_BOOTSTRAP = """
import sys
own_path, sys.path = sys.path, path
from taximeter.metering.children.processes import ScopeReference, adopt
from taximeter.metering.tap import install
install()
adopt(ScopeReference(*reference))
sys.path = own_path
"""

Installer = Callable[[], None]
"""Installs the meter in a pool's worker. It is pickled with each job."""

_forking = threading.local()


def watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


def patch_spawn(spawn: ModuleType) -> None:
    """A child of the spawn and forkserver methods unpickles this data first of all, before it imports the agent."""
    get_preparation_data = spawn.get_preparation_data

    @wraps(get_preparation_data)
    def with_scope(*args: Any, **kwargs: Any) -> Any:
        data = get_preparation_data(*args, **kwargs)
        return {**data, "taximeter": _Bootstrap(relay.reference_to(scope))} if (scope := owner()) else data

    vars(spawn).update(get_preparation_data=with_scope)


def patch_pool(pool: ModuleType, install: Installer) -> None:
    def carrying(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def submit(self: Any, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            job = within(current_scope.get(), func) if isinstance(self, pool.ThreadPool) else _as_job(func, install)
            return method(self, job, *args, **kwargs)

        return submit

    for name in _POOL_METHODS:
        setattr(pool.Pool, name, carrying(getattr(pool.Pool, name)))


def patch_executor(process: ModuleType, install: Installer) -> None:
    submit = process.ProcessPoolExecutor.submit

    @wraps(submit)
    def submit_in_scope(self: Any, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return submit(self, _as_job(fn, install), *args, **kwargs)

    process.ProcessPoolExecutor.submit = submit_in_scope


def adopt(reference: ScopeReference) -> None:
    """From now on, this process's calls belong to a scope of its parent."""
    start_over(Scope(ChildMeter(reference)))


def _before_fork() -> None:
    scope = owner()
    _forking.reference = scope and relay.reference_to(scope)


def _after_fork() -> None:
    # The parent's meters are of no use here: their locks may have been held at the fork, and their store is not ours.
    relay.forget_after_fork()
    programs.forget_after_fork()
    if reference := _forking.reference:
        start_over(Scope(ChildMeter(reference)))


class _Bootstrap:
    """Unpickling it makes the process `adopt` the scope."""

    def __init__(self, reference: ScopeReference) -> None:
        self._reference = reference

    def __reduce__(self) -> tuple[Any, ...]:
        return exec, (_BOOTSTRAP, {"path": list(sys.path), "reference": astuple(self._reference)})


def _as_job(function: Callable[..., Any], install: Installer) -> Callable[..., Any]:
    return partial(_run_job, install, relay.reference_to(scope), function) if (scope := owner()) else function


@lru_cache(maxsize=8)
def _scope_of_jobs(install: Installer, reference: ScopeReference) -> Scope:
    install()  # The pool may be older than the first meter.
    return Scope(ChildMeter(reference))


def _run_job(
    install: Installer, reference: ScopeReference, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """A pool may serve many trials, so each job says whose it is."""
    scope = _scope_of_jobs(install, reference)
    with catching_unowned(scope), entered(scope):
        return function(*args, **kwargs)
