"""What `eval --ray` asks for. This module can be imported without Ray."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec

from taximeter.errors import UsageError
from taximeter.run.lifecycle import OpenRun
from taximeter.run.plan import Plan
from taximeter.run.rounds import TrialExecutor


@contextmanager
def on_cluster(
    address: str, run: OpenRun, plan: Plan, keyword: Sequence[str] | None, tags: Sequence[str]
) -> Iterator[tuple[Plan, TrialExecutor]]:
    """The plan at the cluster's concurrency, and its executor. An empty address is RAY_ADDRESS, or else `local`."""
    if not find_spec("ray"):
        raise UsageError("--ray needs Ray: pip install 'taximeter[ray]'")
    from taximeter.run.ray.connection import connected
    from taximeter.run.ray.executor import RayExecutor
    from taximeter.run.ray.shipping import Shipment, shipped_folder

    folder, asked = shipped_folder(plan.suites), run.options.concurrency
    shipment = Shipment.of(run, plan, folder, keyword, tags)
    with connected(address or os.environ.get("RAY_ADDRESS") or "local", folder, local_cpus=asked) as cpus:
        # A plan that runs one trial at a time unasked has setups and teardowns, which may share state.
        concurrency = asked or (1 if plan.concurrency == 1 else max(1, cpus))
        yield replace(plan, concurrency=concurrency), RayExecutor(run, plan, shipment)
