"""Joins a Ray cluster, or starts a private one."""

import logging
import os
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray

from taximeter.api.cluster.shipping import exclusions
from taximeter.errors import UsageError

_CONNECT_SECONDS = 10


@contextmanager
def connected(address: str, folder: Path, local_cpus: int | None) -> Iterator[int]:
    """Ships `folder`, and yields the number of CPUs that the cluster has."""
    settings: dict[str, Any] = {
        "runtime_env": {"working_dir": str(folder), "excludes": exclusions(folder)},
        "logging_level": logging.ERROR,
    }
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        try:
            if address == "local":
                start_local(num_cpus=local_cpus, **settings)
            else:
                _knock(address)
                ray.init(address, **settings)
        except Exception as error:  # Ray has no one type for a wrong address, version, token or folder
            raise UsageError(f"cannot use the Ray cluster at {address}: {error}") from None
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own handler would exit without keeping the run
        yield int(ray.cluster_resources().get("CPU", 0))
    finally:
        ray.shutdown()


def start_local(**settings: Any) -> Any:
    """A cluster that listens on loopback and talks to nobody."""
    from ray._private import node, ray_constants

    # Despite its name, the first keeps Ray on loopback on every system. Ray's own processes read these.
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    ray_constants.ENABLE_RAY_CLUSTER = False
    # Under `uv run`, Ray would build a second environment for workers that can use this one.
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    # Even with the dashboard and the statistics off, this server asks the clouds' metadata addresses where it is.
    with patch.object(node.Node, "start_api_server"):
        return ray.init("local", include_dashboard=False, **settings)


def _knock(address: str) -> None:
    """Ray would try a wrong address for minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if parts.hostname and parts.port:
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
