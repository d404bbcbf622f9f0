"""Sends the programs that an in-process agent starts through the proxy, by changing their environment."""

import asyncio
import os
import re
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from taximeter.concurrency import start_daemon
from taximeter.metering.base_urls import BEDROCK_VARIABLES, OTHER_SIGNED_VARIABLES, VARIABLES
from taximeter.metering.child_meter import ChildMeter, in_parent
from taximeter.metering.children.lifetimes import what_outlives
from taximeter.metering.proxy import Proxy
from taximeter.metering.proxy.routes import Route, for_command, is_routed, settings_in
from taximeter.metering.scope import Scope, owner

_POSITION_OF_ENV = 10

_left_alone: ContextVar[bool] = ContextVar("taximeter_left_alone", default=False)


@contextmanager
def left_alone() -> Iterator[None]:
    """For programs that taximeter starts for itself, such as Ray's, whose workers have meters of their own."""
    token = _left_alone.set(True)
    try:
        yield
    finally:
        _left_alone.reset(token)


def patch_programs() -> None:
    """`Popen` is also beneath `os.popen` and asyncio's subprocesses, and `exec` is beneath `os.spawn*` and `pty`."""
    start, system = subprocess.Popen.__init__, os.system

    @wraps(start)
    def metered_start(self: Any, *args: Any, **options: Any) -> None:
        command, is_detached = args[0] if args else options.get("args"), bool(options.get("start_new_session"))
        if len(args) > _POSITION_OF_ENV:
            environment = _environment(command, given := args[_POSITION_OF_ENV], is_detached)
            args = (*args[:_POSITION_OF_ENV], environment, *args[_POSITION_OF_ENV + 1 :])
        else:
            options["env"] = environment = _environment(command, given := options.get("env"), is_detached)
        if args:
            args = (_through_proxy(command, given, environment), *args[1:])
        elif "args" in options:
            options["args"] = _through_proxy(command, given, environment)
        with left_alone():  # It may go on to call `posix_spawn`.
            start(self, *args, **options)
        self.args = command  # An error message quotes it, and may reach a model.

    @wraps(system)
    def metered_system(command: Any) -> int:
        if (environment := _environment(command, None)) is None:
            return system(command)
        command = _through_proxy(command, None, environment)
        code = subprocess.call(command, shell=True, env=environment, close_fds=False, restore_signals=False)
        return code if os.name == "nt" else -code if code < 0 else code << 8

    metered_system.__module__ = "os"  # A pool pickles a function by its module and name.
    subprocess.Popen.__init__, os.system = metered_start, metered_system  # type: ignore[method-assign]
    if os.name == "posix":
        os.posix_spawn, os.posix_spawnp = _metered_spawn(os.posix_spawn), _metered_spawn(os.posix_spawnp)
        _patch_exec()


def _metered_spawn(spawn: Callable[..., int]) -> Callable[..., int]:
    @wraps(spawn)
    def metered_spawn(path: Any, argv: Any, env: Any, /, **options: Any) -> int:
        environment = _environment(argv, env)
        return spawn(path, _through_proxy(argv, env, environment), environment, **options)

    return metered_spawn


def _patch_exec() -> None:
    execv, execve = os.execv, os.execve

    def changed(argv: Any, env: Any) -> Any:
        # Anywhere but in a child, the new program replaces the very process that would run its proxy.
        scope = owner()
        return _environment(argv, env) if scope and isinstance(scope.meter, ChildMeter) else env

    @wraps(execv)
    def metered_execv(path: Any, argv: Any, /) -> Any:
        return execv(path, argv) if (env := changed(argv, None)) is None else execve(path, argv, env)

    @wraps(execve)
    def metered_execve(path: Any, argv: Any, env: Any) -> Any:
        return execve(path, argv, changed(argv, env))

    os.execv, os.execve = metered_execv, metered_execve
    os.supports_fd.update([metered_execve] if execve in os.supports_fd else [])


def _environment(command: Any, given: Mapping[Any, Any] | None, is_detached: bool = False) -> Any:
    """The environment to start a program with: `given` itself, unless the program is to be metered."""
    if _left_alone.get() or not (scope := owner()):
        return given
    environment = _decoded(given)
    words = command if isinstance(command, list | tuple) else [command]
    line = " ".join(os.fsdecode(word) for word in words if isinstance(word, str | bytes | os.PathLike))
    variables = in_parent(_variables, scope, settings_in(environment), is_detached)
    return environment | for_command(line, variables) if variables else given


def _decoded(given: Mapping[Any, Any] | None) -> dict[str, str]:
    return dict(os.environ) if given is None else {os.fsdecode(k): os.fsdecode(v) for k, v in given.items()}


def _through_proxy(command: Any, given: Mapping[Any, Any] | None, environment: Any) -> Any:
    """The command with the proxy's address wherever the agent has written a base URL into it, as for `curl`."""
    if environment is given:
        return command
    before = _decoded(given)
    urls = {
        url.rstrip("/"): environment[name].rstrip("/")
        for name in reversed(VARIABLES)  # Of the variables that share a URL, the first wins.
        if name not in (*BEDROCK_VARIABLES, *OTHER_SIGNED_VARIABLES)
        and (url := before.get(name, "")).startswith(("http://", "https://"))
    }
    if not urls:
        return command
    pattern = re.compile(rf"(?:{'|'.join(map(re.escape, sorted(urls, key=len, reverse=True)))})(?![\w.:-])")

    def changed(word: Any) -> Any:
        return pattern.sub(lambda found: urls[found[0]], word) if isinstance(word, str) else word

    return [*map(changed, command)] if isinstance(command, list | tuple) else changed(command)


def _variables(scope: Scope, settings: dict[str, str], is_detached: bool) -> dict[str, str]:
    global _proxy
    if is_routed(settings):
        return {}
    with _starting:
        _proxy = _proxy or _ProxyThread()
    route = _proxy.route(scope, settings)
    # Outside a run, a detached program may be a browser or a daemon, whose HTTPS must work after this process ends.
    return route.base_url_variables if is_detached and not scope.meter.sink else route.variables


class _ProxyThread:
    """The proxy for this process's programs, from the first of them until the process ends.

    It has a thread of its own, because `subprocess.run` in an async agent blocks the loop that the trials are on.
    """

    def __init__(self) -> None:
        self._proxy, loop = Proxy(), asyncio.new_event_loop()
        self._routes: dict[tuple[Scope, frozenset[tuple[str, str]]], Route] = {}
        self._lock = threading.Lock()
        self._proxy.start_on(loop)
        start_daemon(loop.run_forever)

    def route(self, scope: Scope, settings: dict[str, str]) -> Route:
        key = scope, frozenset(settings.items())
        with self._lock:
            if key not in self._routes:
                # A program may outlive its trial, so its route stays open, but lets go of the trial's calls.
                for ended in [old for old in self._routes if old[0].meter.closed]:
                    self._routes.pop(ended).switch(what_outlives(ended[0]))
                self._routes[key] = self._proxy.open_route(scope, settings)
            return self._routes[key]


_proxy: _ProxyThread | None = None
_starting = threading.Lock()
_inherited: list[_ProxyThread | None] = []


def forget_after_fork() -> None:
    global _proxy, _starting
    _inherited.append(_proxy)  # Were it collected, its loop would unregister sockets from the parent's selector.
    _proxy, _starting = None, threading.Lock()
