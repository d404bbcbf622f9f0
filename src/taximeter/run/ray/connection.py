"""Joins a Ray cluster, or starts a private one."""

import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import node, ray_constants, worker
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from taximeter.errors import UsageError
from taximeter.metering.children.programs import left_alone
from taximeter.run.ray.shipping import exclusions

_CONNECT_SECONDS = 10


@contextmanager
def connected(address: str, folder: Path, local_cpus: int | None) -> Iterator[int]:
    """Ships `folder`, and yields the number of CPUs that the cluster has."""
    settings: dict[str, Any] = {
        "runtime_env": {"working_dir": str(folder), "excludes": exclusions(folder)},
        "logging_level": logging.ERROR,
    }
    on_sigterm, echo = signal.getsignal(signal.SIGTERM), worker.print_worker_logs
    # Ray repeats its own news and the workers' output on stdout, at any time, and a report may have taken that.
    with patch.object(worker, "print_worker_logs", lambda lines, _, *rest: echo(lines, sys.stderr, *rest)):
        try:
            with left_alone():
                _join(address, local_cpus, settings)
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own handler would exit without keeping the run
            yield int(ray.cluster_resources().get("CPU", 0))
        finally:
            ray.shutdown()


def require_our_version(theirs: str | None) -> None:
    if theirs != (ours := metadata.version("taximeter")):
        found = f"taximeter {theirs}" if theirs else "no taximeter"
        raise UsageError(f"a worker has {found}; install taximeter=={ours} on every node")


def start_local(**settings: Any) -> Any:
    """A cluster that listens on loopback and talks to nobody."""
    # Despite its name, the first keeps Ray on loopback on every system. Ray's own processes read these.
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    ray_constants.ENABLE_RAY_CLUSTER = False
    # Under `uv run`, Ray would build a second environment for workers that can use this one.
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    # Even with the dashboard and the statistics off, this server asks the clouds' metadata addresses where it is.
    with patch.object(node.Node, "start_api_server"):
        return ray.init("local", include_dashboard=False, **settings)


def _join(address: str, local_cpus: int | None, settings: dict[str, Any]) -> None:
    try:
        if address == "local":
            start_local(num_cpus=local_cpus, **settings)
        else:
            _knock(address)
            ray.init(address, **settings)
            _check_nodes()
    except Exception as error:  # Ray has no one type for a wrong address, version, token or folder
        raise UsageError(f"cannot use the Ray cluster at {address}: {error}") from None


def _check_nodes() -> None:
    """Before any actor, which would crash on a node without taximeter and bury the reason in stack traces."""

    def installed() -> str | None:  # nested, so that Ray sends its code and not its name
        return next((found.version for found in metadata.distributions(name="taximeter")), None)

    task = ray.remote(installed)
    known = ray.nodes()  # type: ignore[no-untyped-call]
    nodes = [each["NodeID"] for each in known if each["Alive"] and each["Resources"].get("CPU")]
    places = [NodeAffinitySchedulingStrategy(node_id, soft=True) for node_id in nodes]
    for version in ray.get([task.options(num_cpus=0, scheduling_strategy=place).remote() for place in places]):
        require_our_version(version)


def _knock(address: str) -> None:
    """Ray would try a wrong address for minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if parts.hostname and parts.port:
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
