"""Hands trials to Ray actors, and replaces those that die."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from textwrap import shorten
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from taximeter.errors import UsageError
from taximeter.evals.cases import Case
from taximeter.records import Complaint, Stop, Trial, TrialId
from taximeter.redaction import redact
from taximeter.run.lifecycle import OpenRun
from taximeter.run.plan import Plan
from taximeter.run.ray.connection import require_our_version
from taximeter.run.ray.driver_client import Reply
from taximeter.run.ray.driver_endpoint import DriverEndpoint
from taximeter.run.ray.shipping import Shipment
from taximeter.run.ray.worker import Job, JobResult, TrialActor
from taximeter.run.reruns import EarlierAttempts
from taximeter.run.trial import Attempt

_MOST_DEATHS = 3
_WIND_DOWN_SECONDS = 65  # a little over what a teardown may take

# The threads are for questions to the driver, a trial, and its interruption.
# Task events would copy error text to Ray's own store.
_Actor: Any = ray.remote(TrialActor).options(
    num_cpus=1, max_concurrency=3, scheduling_strategy="SPREAD", enable_task_events=False
)


class _Remote:
    """One worker, whose questions are answered for as long as it lives."""

    def __init__(self, endpoint: DriverEndpoint) -> None:
        self.actor = _Actor.remote()
        self.life = asyncio.create_task(self._answer(endpoint))

    async def load(self, shipment: Shipment) -> None:
        require_our_version(await self.actor.version.remote())  # its node may have joined since the run began
        if problem := await self.actor.load.remote(shipment):
            raise UsageError(
                f"a Ray worker cannot load the suite: {problem}\n"
                "Workers have the packages on their node, and the suite's folder less what its .gitignore names."
            )

    async def run_job(self, job: Job) -> JobResult:
        """On an interrupt, the trial is wound down as a local one is, and what it recorded comes back."""
        running = asyncio.ensure_future(self.actor.run_job.remote(job))
        try:
            result: JobResult = await asyncio.shield(running)
        except asyncio.CancelledError:
            with suppress(RayError, TimeoutError):
                async with asyncio.timeout(_WIND_DOWN_SECONDS):
                    self.actor.interrupt.remote()
                    result = await running
                    return JobResult(None, result.recording, result.unowned_recordings, result.unowned_problem)
            raise
        return result

    async def end(self) -> None:
        """Returns once its calls are accounted for."""
        ray.kill(self.actor)
        await asyncio.shield(self.life)

    async def _answer(self, endpoint: DriverEndpoint) -> None:
        reply: Reply = None, None
        try:
            with suppress(RayError):
                while True:
                    reply = endpoint.answer(await self.actor.next_question.remote(reply))
        finally:
            ray.kill(self.actor)
            endpoint.write_off()


class RayExecutor:
    """Runs trials on Ray workers, for the length of one run.

    A trial takes the first worker that is free, so a worker that Ray has no room for holds nothing up.
    """

    def __init__(self, run: OpenRun, plan: Plan, shipment: Shipment) -> None:
        self._run, self._plan, self._shipment = run, plan, shipment
        self._keepers: list[asyncio.Task[None]] = []
        self._running = 0
        self._idle: list[_Remote] = []
        self._offered = asyncio.Semaphore(0)  # fair, unlike a queue, so no trial waits until the end
        self._failure: str | None = None

    async def attempt(self, case: Case, number: int) -> Attempt:
        self._running += 1
        if len(self._keepers) < self._running:
            self._keepers.append(asyncio.create_task(self._keep_a_worker()))
        try:
            return await self._persist(TrialId(case.name, number), self._plan.side_effects(case))
        finally:
            self._running -= 1

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_WIND_DOWN_SECONDS):
                await asyncio.gather(*(remote.actor.close.remote() for remote in self._idle), return_exceptions=True)
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)

    async def _persist(self, trial_id: TrialId, side_effects: Sequence[str]) -> Attempt:
        run, began, reason = self._run, time.time(), ""
        earlier = EarlierAttempts(trial_id, side_effects)
        for _ in range(_MOST_DEATHS):
            if not (remote := await self._take()):
                break
            try:
                result = await remote.run_job(Job(trial_id, run.recording(trial_id), run.unclaimed.reusable(trial_id)))
            except RayTaskError:
                raise
            except RayError as error:
                await remote.end()
                reason = f"its Ray worker died {_MOST_DEATHS} times; the last time: {_cause(error)}"
                earlier.add(run.unclaimed.paid_calls(trial_id))
                if refused := earlier.refusal():
                    return Attempt(refused)
            else:
                self._offer(remote)
                attempt = self._collect(trial_id, result)
                return replace(attempt, trial=earlier.noted(attempt.trial))
        complaints, seconds = (Complaint(self._failure or reason),), time.time() - began
        return Attempt(
            Trial(
                case=trial_id.case,
                number=trial_id.trial,
                verdict="error",
                complaints=complaints,
                started_at=began,
                seconds=seconds,
            )
        )

    def _collect(self, trial_id: TrialId, result: JobResult) -> Attempt:
        attempt, unowned = result.attempt, self._run.unowned
        self._run.save_recording(trial_id, result.recording, attempt.trial if attempt else None)
        if unowned.recording:
            unowned.recording.add(*result.unowned_recordings)
        if result.unowned_problem:
            unowned.note_problem(result.unowned_problem)
        if attempt is None:
            raise asyncio.CancelledError
        return attempt

    def _offer(self, remote: _Remote) -> None:
        self._idle.append(remote)
        self._offered.release()

    async def _take(self) -> _Remote | None:
        while True:
            await self._offered.acquire()
            if self._failure:
                self._offered.release()  # wakes the next trial that waits
                return None
            if not (remote := self._idle.pop()).life.done():
                return remote

    async def _keep_a_worker(self) -> None:
        try:
            while True:
                await (await self._start_worker()).life
        except Exception as error:
            self._failure = redact(str(error) if isinstance(error, UsageError) else f"a Ray worker failed: {error!r}")
            self._run.limits.halt(Stop("usage", self._failure))
            self._offered.release()

    async def _start_worker(self) -> _Remote:
        for _ in range(_MOST_DEATHS):
            remote = _Remote(DriverEndpoint(self._run.limits, self._run.unclaimed))
            try:
                await remote.load(self._shipment)
            except RayError as error:
                cause = _cause(error)
                await remote.end()
            except BaseException:
                remote.life.cancel()
                raise
            else:
                self._offer(remote)
                return remote
        needs = f"taximeter=={metadata.version('taximeter')} and the agent's packages"
        raise UsageError(f"a Ray worker cannot start (every node needs {needs}): {cause}")


def _cause(error: RayError) -> str:
    """Ray puts ids and stack frames first, and the reason last."""
    return shorten(redact(str(error).strip().rpartition("\n")[2]), 500, placeholder=" ...")
