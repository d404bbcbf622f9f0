"""The actor: loads the shipped suites once, then runs one trial at a time."""

import asyncio
import os
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

from taximeter.concurrency import run_blocking
from taximeter.errors import UsageError
from taximeter.evals.suite import Suite
from taximeter.metering import tap
from taximeter.metering.recording import Recorded, TrialRecording
from taximeter.metering.scope import catching_unowned, scope_for
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Call, SavedResponse, TrialId
from taximeter.redaction import redact
from taximeter.run.live_trial import LiveTrial
from taximeter.run.options import compiled
from taximeter.run.plan import Plan, pricer_of
from taximeter.run.ray.driver_client import DriverClient, Question, Reply, WorkerLimits
from taximeter.run.ray.shipping import Shipment
from taximeter.run.suite_files import load_suites
from taximeter.run.trial import Attempt


@dataclass(frozen=True, slots=True)
class Job:
    trial_id: TrialId
    recording: TrialRecording | None
    reusable: list[tuple[Call, SavedResponse]]


@dataclass(frozen=True, slots=True)
class JobResult:
    attempt: Attempt | None
    """None when it was interrupted."""
    recording: TrialRecording | None
    """Whole, so that what it played is still the very entries that it was given."""
    unowned_recordings: list[Recorded]
    unowned_problem: str | None


class TrialActor:
    """A Ray worker, which runs the trials that the driver sends it.

    Ray runs each method in a thread of its own. Trials run on one event loop in another.
    """

    def __init__(self) -> None:
        self._driver = DriverClient()
        self._for_life = ExitStack()
        self._interrupted = False
        self._running: asyncio.Task[Attempt] | None = None

    def version(self) -> str:
        return metadata.version("taximeter")

    def next_question(self, reply: Reply) -> Question:
        return self._driver.next_question(reply)

    def load(self, shipment: Shipment) -> str | None:
        """Returns what is wrong, since Ray would wrap an exception in text that is not redacted."""
        os.environ.update(shipment.variables)
        options, self._ignore = shipment.options, shipment.ignore
        limits = self._limits = WorkerLimits(self._driver, options)
        self._unowned = TrialMeter(
            limits, self._driver, recording=shipment.unowned_recording, ignore=compiled(options.replay_ignore)
        )
        tap.install()
        self._for_life.enter_context(catching_unowned(scope_for(self._unowned)))
        try:
            plan = self._plan = _plan(shipment)
            limits.use_prices(pricer_of(plan.suites, options))
            for model in plan.models:
                run_blocking(model.prepare())
        except UsageError as error:
            return redact(str(error))
        except Exception as error:
            return redact(f"{type(error).__name__}: {error}")
        self._cases = {case.name: case for case in plan.cases}
        return None

    def run_job(self, job: Job) -> JobResult:
        case, target = self._cases[job.trial_id.case], self._plan.targets[job.trial_id.case]
        meter = TrialMeter(
            self._limits,
            self._driver,
            job.trial_id,
            recording=job.recording,
            reusable=job.reusable,
            ignore=self._ignore,
        )

        # Not a method: one that is async makes Ray run them all on one loop, where `next_question` would block.
        async def attempt() -> Attempt | None:
            self._running = asyncio.create_task(LiveTrial(case, meter, target).attempt(self._unowned))
            if self._interrupted:
                self._running.cancel()
            try:
                return await self._running
            except asyncio.CancelledError:
                return None

        return JobResult(run_blocking(attempt()), job.recording, self._unowned_recordings(), self._unowned.problem)

    def interrupt(self) -> None:
        self._interrupted = True
        if self._running:
            self._running.get_loop().call_soon_threadsafe(self._running.cancel)

    def close(self) -> None:
        run_blocking(self._plan.close_targets())

    def _unowned_recordings(self) -> list[Recorded]:
        """Those made since the last trial ended."""
        if not (recording := self._unowned.recording):
            return []
        used = [recording.played.pop(0) for _ in range(len(recording.played))]
        return [entry for entry in used if not any(entry is old for old in recording.recorded)]


def _plan(shipment: Shipment) -> Plan:
    suites = load_suites([Path(path) for path in shipment.suites.values()], shipment.keyword, shipment.tags)
    names = {Path(path): name for name, path in shipment.suites.items()}
    plan = Plan.of([_renamed(suite, names[Path(suite.name)], shipment) for suite in suites], shipment.options)
    if missing := shipment.cases - plan.targets.keys():
        raise UsageError(f"it finds no case {min(missing)!r}")
    return plan


def _renamed(suite: Suite, name: str, shipment: Shipment) -> Suite:
    """Under the driver's name, which goes in front of a case that shares its name, even with a suite not shipped."""
    full = {case.name: f"{name}: {case.name}" for case in suite.cases}
    cases = [replace(case, name=full[case.name]) if full[case.name] in shipment.cases else case for case in suite.cases]
    return replace(suite, name=name, cases=cases)
