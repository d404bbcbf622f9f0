"""A connection to a provider that no transport accounts for is an unseen call: it is traced, or else refused."""

import os
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from traceback import walk_stack
from weakref import WeakKeyDictionary

from taximeter.metering import calls
from taximeter.metering.base_urls import base_urls
from taximeter.metering.limits import RunLimits
from taximeter.metering.scope import Scope
from taximeter.records.call import UNSEEN, new_call_id
from taximeter.wire.hosts import address_of, is_provider_host
from taximeter.wire.shapes import Prompt

Server = tuple[str, int | None]
"""A host and a port."""

_PLUMBING = ("taximeter", "contextlib", "anyio", "aiohappyeyeballs")
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}

_in_use: WeakKeyDictionary[RunLimits, set[Server]] = WeakKeyDictionary()


def note_in_use(scope: Scope, url: str) -> None:
    """A metered call went to `url`, so for the rest of the run that server counts as a provider."""
    _in_use.setdefault(scope.meter.limits, set()).add(server_of(url))


def serves_models(scope: Scope | None, host: str, port: int | None, variables: Mapping[str, str] = os.environ) -> bool:
    """Whether this is a provider's host or a base URL in use. Another port of a base URL's host is another server."""
    if is_provider_host(host, port):
        return True
    server = canonical(host), port
    if scope and server in _in_use.get(scope.meter.limits, ()):
        return True
    return any(server == server_of(url) for url in base_urls(variables).values())


@lru_cache(maxsize=512)
def server_of(url: str) -> Server:
    address = address_of(url)
    return canonical(address.host), address.port or (443 if url.startswith("https") else 80)


def named(server: Server) -> str:
    host, port = server
    return host if port in (None, 80, 443) else f"{host}:{port}"


def canonical(host: str) -> str:
    host = host.lower().strip("[]").removesuffix(".")
    return "localhost" if host in ("127.0.0.1", "::1", "0.0.0.0") else host


def refusal(scope: Scope, what: str, advice: str) -> str | None:
    """Why an unseen call may not be made, if it may not. That makes its trial an ERROR."""
    meter = scope.meter
    if meter.replaying:
        reason = "--replay cannot answer it"
    elif meter.limits.budget:
        reason = "--budget cannot count it"
    elif meter.withholds:
        reason = "this trial must see each answer before the agent does"
    elif meter.aborted or meter.limits.stop:
        return "this trial has ended"
    else:
        return None
    message = f"refused {what}: taximeter cannot read it, so {reason}; {advice}"
    meter.note_problem(message)
    return message


def report(scope: Scope, what: str, advice: str) -> str | None:
    """Put an unseen call in the trace, or return its `refusal`. `what` says where it goes and where it comes from."""
    if message := refusal(scope, what, advice):
        return message
    call = calls.opened(scope, UNSEEN, Prompt(), call_id=new_call_id())
    scope.meter.finished(replace(call, error=f"{what} was not read; {advice}"))
    return None


def origin() -> str:
    """The line of the user's code that is running, and the library that it called, as `agent.py:12 (websockets)`."""
    place = library = standard = None
    for frame, line in walk_stack(sys._getframe()):
        package = str(frame.f_globals.get("__name__", "")).partition(".")[0]
        path = Path(frame.f_code.co_filename)
        if package in _PLUMBING:
            continue
        if _LIBRARY_FOLDERS.intersection(path.parts):
            library, place = library or package, f"{package}/{path.name}:{line}"
        elif path.is_relative_to(sysconfig.get_path("stdlib")) or path.name.startswith("<frozen"):
            if path.name in ("events.py", "threading.py"):
                break  # What lies further out only runs the task or the thread.
            standard = package
        else:
            place = f"{_short(path)}:{line}"
            break
    library = library or standard or "socket"
    return f"{place} ({library})" if place else library


def _short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
