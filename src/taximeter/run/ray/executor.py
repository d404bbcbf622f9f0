"""Hands trials to Ray actors, and replaces those that die."""

import asyncio
import time
from contextlib import suppress
from importlib import metadata
from textwrap import shorten
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from taximeter.errors import UsageError
from taximeter.evals.cases import Case
from taximeter.records import Call, Complaint, SavedResponse, Sink, Stop, Trial, TrialId
from taximeter.redaction import redact
from taximeter.run.attempt import Attempt
from taximeter.run.lifecycle import Harness
from taximeter.run.ray.connection import require_our_version
from taximeter.run.ray.driver_client import Reply
from taximeter.run.ray.driver_endpoint import DriverEndpoint
from taximeter.run.ray.shipping import Shipment
from taximeter.run.ray.worker import Job, Played, TrialActor

_MOST_DEATHS = 3
_WIND_DOWN_SECONDS = 65  # a little over what a teardown may take

# Three threads: for the line, a trial, and its interruption. Task events would copy error text to Ray's own store.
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

    async def play(self, job: Job) -> Played:
        """On an interrupt, the trial is wound down as a local one is, and what it recorded comes back."""
        playing = asyncio.ensure_future(self.actor.play.remote(job))
        try:
            played: Played = await asyncio.shield(playing)
        except asyncio.CancelledError:
            with suppress(RayError, TimeoutError):
                async with asyncio.timeout(_WIND_DOWN_SECONDS):
                    self.actor.interrupt.remote()
                    played = await playing
                    return Played(None, played.recording, played.unowned_recordings, played.unowned_problem)
            raise
        return played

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
    """A trial takes the first worker that is free, so one that Ray has no room for holds nothing up."""

    def __init__(self, harness: Harness, shipment: Shipment) -> None:
        self._harness, self._shipment = harness, shipment
        self._keepers: list[asyncio.Task[None]] = []
        self._playing = 0
        self._idle: list[_Remote] = []
        self._offered = asyncio.Semaphore(0)  # fair, unlike a queue, so no trial waits until the end
        self._failure: str | None = None

    async def play(self, case: Case, number: int, sink: Sink, reusable: list[tuple[Call, SavedResponse]]) -> Attempt:
        """Calls go to the harness's journal, which is `sink`: a worker also makes some that belong to no trial."""
        self._playing += 1
        if len(self._keepers) < self._playing:
            self._keepers.append(asyncio.create_task(self._keep_a_worker()))
        try:
            return await self._persist(TrialId(case.name, number), reusable)
        finally:
            self._playing -= 1

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_WIND_DOWN_SECONDS):
                await asyncio.gather(*(remote.actor.close.remote() for remote in self._idle), return_exceptions=True)
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)

    async def _persist(self, trial_id: TrialId, reusable: list[tuple[Call, SavedResponse]]) -> Attempt:
        cassettes, began, reason = self._harness.cassettes, time.time(), ""
        for _ in range(_MOST_DEATHS):
            if not (remote := await self._take()):
                break
            recording = cassettes.recording(trial_id, self._shipment.ignore) if cassettes else None
            try:
                played = await remote.play(Job(trial_id, recording, reusable))
            except RayTaskError:
                raise
            except RayError as error:
                await remote.end()
                reason = f"its Ray worker died {_MOST_DEATHS} times; the last time: {_cause(error)}"
                reusable = self._harness.unclaimed.reusable(trial_id)
            else:
                self._offer(remote)
                return self._collect(trial_id, played)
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

    def _collect(self, trial_id: TrialId, played: Played) -> Attempt:
        attempt, cassettes, unowned = played.attempt, self._harness.cassettes, self._harness.unowned
        if cassettes and played.recording:
            cassettes.save(trial_id, played.recording, whole=attempt is not None and attempt.trial.verdict != "error")
        if unowned.recording:
            unowned.recording.played += played.unowned_recordings
        if played.unowned_problem:
            unowned.note_problem(played.unowned_problem)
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
            self._harness.limits.halt(Stop("usage", self._failure))
            self._offered.release()

    async def _start_worker(self) -> _Remote:
        for _ in range(_MOST_DEATHS):
            remote = _Remote(DriverEndpoint(self._harness.limits, self._harness.unclaimed))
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
