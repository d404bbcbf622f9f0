"""The running copies of a service. Each serves one trial at a time, so that its calls are that trial's."""

import asyncio
import os
import re
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from taximeter.errors import AgentError, UsageError
from taximeter.metering.off_the_clock import off_the_clock
from taximeter.metering.proxy import Proxy
from taximeter.metering.recording import TrialRecording
from taximeter.metering.scope import Scope, entered, owner
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records.call import START_UP
from taximeter.targets.processes import ProxyOnDemand, ShellProcess

_START_SECONDS = 120.0
_STOP_SECONDS = 5.0
_HURRIED_STOP_SECONDS = 0.5
_QUIET_SECONDS = 0.25
_LONGEST_SETTLING = 30.0
_POLL_SECONDS = 0.025
_MOST_PORTS_TRIED = 4
_PORT_TAKEN = re.compile(r"address (?:already )?in use|EADDRINUSE|port .*(?:in use|already allocated)", re.IGNORECASE)
_LISTENING = "0A"


class Instance:
    """One process of the service, with its own port and its own route through the proxy, until `stop`."""

    def __init__(
        self, line: str, folder: Path, port: int, variables: Mapping[str, str], proxy: Proxy, scope: Scope
    ) -> None:
        self.port, self.variables, self.url = port, variables, ""
        self._route_open = ExitStack()
        self.route = self._route_open.enter_context(proxy.switchable_route(scope, {**os.environ, **variables}))
        # A Python service would otherwise die with the end of its log still in a buffer.
        self.process = ShellProcess(line, folder, {"PYTHONUNBUFFERED": "1", **variables, **self.route.variables})

    async def comes_up(self) -> bool:
        """Wait until its port answers. False if it ends or takes too long."""
        deadline = time.monotonic() + _START_SECONDS
        while await self.process.wait(_POLL_SECONDS) is None and time.monotonic() < deadline:
            for host in ("127.0.0.1", "::1"):
                if await _answers(host, self.port):
                    self.url = f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
                    return self.process.code is None
        return False

    def lacks_its_port(self) -> bool:
        """Whether the port is known to be held by a process that is not one of its own. Only Linux tells."""
        listeners, held = set(), set()
        for table in ("tcp", "tcp6"):
            with suppress(OSError):
                rows = map(str.split, Path("/proc/net", table).read_text().splitlines()[1:])
                listeners |= {row[9] for row in rows if row[1].endswith(f":{self.port:04X}") and row[3] == _LISTENING}
        for pid in (family := self.process.family()) or ():
            for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
                with suppress(OSError):
                    held.add(descriptor.readlink().name)
        return bool(family and listeners) and not any(f"socket:[{inode}]" in held for inode in listeners)

    async def stop(self, *, hurried: bool = False) -> None:
        """Its route stays open meanwhile, so the calls that it makes as it shuts down are counted."""
        with self._route_open:
            await self.process.stop(_HURRIED_STOP_SECONDS if hurried else _STOP_SECONDS)


class InstancePool:
    """Lends each trial an instance, and keeps it for the next where that is safe. It lasts for the whole run."""

    def __init__(self, line_for: Callable[[int], str], folder: Path) -> None:
        self._line_for, self._folder = line_for, folder
        self._proxy = ProxyOnDemand()
        self._running: set[Instance] = set()
        self._idle: list[Instance] = []
        self._environments = Counter[int]()
        self._has_started = self._listens_elsewhere = False

    async def take(self, scope: Scope, variables: Mapping[str, str]) -> Instance:
        """An instance that runs with `variables`, and whose calls now belong to `scope`."""
        self._environments[_digest(variables)] += 1
        with off_the_clock(scope.meter):
            fitting = (each for each in self._idle if each.variables == variables and each.process.code is None)
            if instance := next(fitting, None):
                self._idle.remove(instance)
                instance.process.clear_log()
            else:
                if self._idle:
                    await self._stop(self._idle.pop(0))
                with _start_up_scope(scope) as starting:
                    instance = await self._start(starting, variables, scope.meter)
        instance.route.switch(scope)
        return instance

    async def give_back(self, instance: Instance, *, interrupted: bool) -> None:
        """One that was `interrupted` may still be at work on its trial, so it serves no other."""
        # When each trial has a database of its own, the instance should let go of it before the fixture removes it.
        is_one_off = len(self._environments) > 1 and self._environments[_digest(instance.variables)] == 1
        if interrupted or is_one_off or instance.process.code is not None:
            await self._stop(instance, hurried=interrupted)
        else:
            self._idle.append(instance)

    async def close(self) -> None:
        self._idle.clear()
        try:
            await asyncio.gather(*map(self._stop, list(self._running)))
        finally:
            await self._proxy.close()

    async def _stop(self, instance: Instance, *, hurried: bool = False) -> None:
        await instance.stop(hurried=hurried)
        self._running.discard(instance)

    async def _start(self, scope: Scope, variables: Mapping[str, str], trial: TrialMeter) -> Instance:
        was_displaced = False
        for _ in range(_MOST_PORTS_TRIED):
            line = self._line_for(port := self._free_port())
            self._running.add(instance := Instance(line, self._folder, port, variables, self._proxy.get(), scope))
            if is_up := await instance.comes_up():
                displaced = not self._listens_elsewhere and instance.lacks_its_port()
                # Twice in a row is no race: the command has another process listen for it, as `docker run` does.
                if not displaced or was_displaced:
                    self._listens_elsewhere |= displaced
                    self._has_started = True
                    await settle(scope.meter, quiet=_QUIET_SECONDS if _activity(scope.meter) else 0.0)
                    return instance
                was_displaced = True
            process = instance.process
            ending = f"did not answer on port {port} in {_START_SECONDS:g} s"
            ending = ending if process.code is None else f"{process.ending} before it answered on port {port}"
            await self._stop(instance, hurried=True)
            if not (is_up or _PORT_TAKEN.search(process.log)):
                break
        message = f"the service `{line}` {ending}. Its log:\n{process.log or '(empty)'}"
        if not (self._has_started or scope.meter.problem or scope.meter.errors.outages):
            raise UsageError(message)
        trial.note_problem(scope.meter.problem or message)
        raise AgentError(message)

    def _free_port(self) -> int:
        """The system may offer a port again while the instance that was given it is still starting."""
        while True:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port: int = probe.getsockname()[1]
            if all(port != instance.port for instance in self._running):
                return port


async def settle(meter: TrialMeter, quiet: float = _QUIET_SECONDS) -> None:
    """Wait for the calls that a service makes in the background, until it has made none for `quiet` seconds."""
    began = active_at = time.monotonic()
    seen = _activity(meter)
    while (meter.in_flight or time.monotonic() < active_at + quiet) and time.monotonic() < began + _LONGEST_SETTLING:
        await asyncio.sleep(_POLL_SECONDS)
        if (now := _activity(meter)) != seen or meter.in_flight:
            seen, active_at = now, time.monotonic()
        else:
            meter.clock.excuse(active_at)
    meter.clock.excuse(began)


def _activity(meter: TrialMeter) -> int:
    return len(meter.calls(verbatim=True)) + len(meter.in_flight)


def _digest(variables: Mapping[str, str]) -> int:
    return hash(frozenset(variables.items()))


async def _answers(host: str, port: int) -> bool:
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(host, port), 1)
    except OSError:
        return False
    writer.close()
    return True


@contextmanager
def _start_up_scope(scope: Scope) -> Iterator[Scope]:
    """Calls made while starting are the run's and no trial's, because which trial starts an instance is chance.

    They are recorded with the run's other such calls, and every start replays them afresh, whatever `-j` is.
    """
    trial = scope.meter
    with entered(None):
        shared = (owner() or scope).meter.recording
    recording = trial.recording and TrialRecording(
        shared.recorded if shared else (), trial.ignore, trial.replaying, "nothing is recorded for a service's start"
    )
    meter = TrialMeter(trial.limits, trial.sink, recording=recording, ignore=trial.ignore)
    try:
        yield Scope(meter, scope.views, attribution="none", agent=START_UP)
    finally:
        meter.close()
        if meter.problem:
            trial.note_problem(f"as the service started, {meter.problem}")
        if shared and recording:
            shared.add(*(new for new in recording.played if not any(new is old for old in shared.recorded)))
