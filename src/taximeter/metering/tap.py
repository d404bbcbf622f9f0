"""Installs everything that meters this process: transports, the watch beneath them, and threads and children."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from types import ModuleType

from taximeter.metering import signing, sockets
from taximeter.metering.children import processes, programs
from taximeter.metering.threads import patch_threads
from taximeter.metering.transports import aiohttp, dspy, http_client, httpx, urllib3
from taximeter.redaction import learn_environment

# Each function patches its module when the program imports that, or at once if it already has.
_PATCHES: dict[str, Callable[[ModuleType], None]] = {
    "httpx2": httpx.patch,
    "httpx": httpx.patch,
    "http.client": http_client.patch,
    "urllib3": urllib3.patch,
    "aiohttp": aiohttp.patch,
    "dspy._vendor.lm15.transports": dspy.patch,
    "botocore.auth": signing.remember_credentials,
    "botocore.crt.auth": signing.remember_credentials,
    "grpc._channel": sockets.watch_grpc,
    "grpc.aio._channel": sockets.watch_grpc,
    "multiprocessing.spawn": processes.patch_spawn,
    "multiprocessing.pool": lambda module: processes.patch_pool(module, install),
    "concurrent.futures.process": lambda module: processes.patch_executor(module, install),
    "joblib.externals.loky.backend.spawn": processes.patch_spawn,
    "joblib.externals.loky.process_executor": lambda module: processes.patch_executor(module, install),
}

_installing = threading.Lock()


def install() -> None:
    """Start watching. The wrappers stay for good, and pass everything through while nothing is being metered."""
    learn_environment()
    with _installing:
        _install_once()


@cache
def _install_once() -> None:
    from wrapt import register_post_import_hook

    patch_threads()
    sockets.watch_sockets()
    programs.patch_programs()
    processes.watch_forks()
    for name in _PATCHES:
        register_post_import_hook(partial(_patch, name), name)


def _patch(name: str, _module: ModuleType) -> None:
    # The hook runs at once for a module that another thread is still loading. Importing it waits for that thread.
    module = import_module(name)
    # The seams are private. A version that lacks one is left alone, and its calls are then reported as unseen.
    with suppress(AttributeError):
        _PATCHES[name](module)
