"""The actor: loads the shipped suites once, then plays one trial at a time."""

import asyncio
import os
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

from taximeter.api.cluster.line import Line, Question, Reply
from taximeter.api.cluster.shipping import Shipment
from taximeter.api.options import compiled
from taximeter.api.plan import Plan
from taximeter.api.suite_files import load_suites
from taximeter.concurrency import run_blocking
from taximeter.errors import UsageError
from taximeter.evals.attempt import Attempt, attempt_trial
from taximeter.evals.players import LocalPlayer
from taximeter.metering import tap
from taximeter.metering.ledger import Ledger
from taximeter.metering.scope import catching_strays, scope_for
from taximeter.metering.tape import Recorded, Tape
from taximeter.records import Call, Place, Receipt
from taximeter.redaction import redact


@dataclass(frozen=True, slots=True)
class Job:
    place: Place
    tape: Tape | None
    reusable: list[tuple[Call, Receipt]]


@dataclass(frozen=True, slots=True)
class Played:
    attempt: Attempt | None
    """None when it was interrupted."""
    tape: Tape | None
    """Whole, so that what it played is still the very entries that it was given."""
    stray_recordings: list[Recorded]
    stray_problem: str | None


class Worker:
    """Ray runs each method in a thread of its own. Trials run on one event loop in another."""

    def __init__(self) -> None:
        self._line = Line()
        self._for_life = ExitStack()
        self._interrupted = False
        self._playing: asyncio.Task[Attempt] | None = None

    def version(self) -> str:
        return metadata.version("taximeter")

    def next_question(self, reply: Reply) -> Question:
        return self._line.next_question(reply)

    def load(self, shipment: Shipment) -> str | None:
        """Returns what is wrong, since Ray would wrap an exception in text that is not redacted."""
        os.environ.update(shipment.variables)
        options, policy = shipment.options, self._line.policy
        policy.stream_usage, policy.budget = options.stream_usage, None if options.budget is None else self._line
        self._strays = Ledger(policy, self._line, tape=shipment.stray_tape, ignore=compiled(options.replay_ignore))
        tap.install()
        self._for_life.enter_context(catching_strays(scope_for(self._strays)))
        try:
            plan = _plan(shipment)
            policy.pricer = plan.pricer
            for model in plan.models:
                run_blocking(model.prepare())
        except UsageError as error:
            return redact(str(error))
        except Exception as error:
            return redact(f"{type(error).__name__}: {error}")
        self._cases = {case.name: case for case in plan.cases}
        self._local = LocalPlayer(plan.subjects, policy, ignore=shipment.ignore)
        return None

    def play(self, job: Job) -> Played:
        case, subject = self._cases[job.place.case], self._local.subjects[job.place.case]
        ledger = Ledger(self._line.policy, self._line, job.place, job.tape, job.reusable, self._local.ignore)

        # Not a method: one that is async makes Ray run them all on one loop, where `next_question` would block.
        async def attempt() -> Attempt | None:
            self._playing = asyncio.create_task(attempt_trial(case, subject, ledger))
            if self._interrupted:
                self._playing.cancel()
            try:
                return await self._playing
            except asyncio.CancelledError:
                return None

        return Played(run_blocking(attempt()), job.tape, self._stray_recordings(), self._strays.problem)

    def interrupt(self) -> None:
        self._interrupted = True
        if self._playing:
            self._playing.get_loop().call_soon_threadsafe(self._playing.cancel)

    def close(self) -> None:
        run_blocking(self._local.close())

    def _stray_recordings(self) -> list[Recorded]:
        """Those made since the last trial ended."""
        if not (tape := self._strays.tape):
            return []
        played = [tape.played.pop(0) for _ in range(len(tape.played))]
        return [entry for entry in played if not any(entry is old for old in tape.recorded)]


def _plan(shipment: Shipment) -> Plan:
    suites = load_suites([Path(path) for path in shipment.suites.values()], shipment.keyword, shipment.tags)
    # Under the driver's names, which go in front of cases that share a name.
    names = {Path(path): name for name, path in shipment.suites.items()}
    plan = Plan.of([replace(suite, name=names[Path(suite.name)]) for suite in suites], shipment.options)
    if missing := shipment.cases - plan.subjects.keys():
        raise UsageError(f"it finds no case {min(missing)!r}")
    return plan
