"""Checks made of other checks."""

from collections.abc import Awaitable, Iterable, Iterator
from dataclasses import dataclass, replace

from taximeter.concurrency import is_async, run_blocking
from taximeter.errors import UsageError
from taximeter.evals.cases import Check
from taximeter.evals.checks import arguments
from taximeter.evals.checks.base import AsyncCheck, Finding, SyncCheck, calls_of
from taximeter.evals.checks.custom import ask
from taximeter.evals.checks.evidence import MissingEvidenceError, Need
from taximeter.evals.checks.misspelling import refuse_misspelt
from taximeter.evals.checks.tools import WantsTools
from taximeter.records import Complaint, Trace


def expect_any_of(*checks: Check) -> Check:
    """One of the checks holds. They are tried in order, and a crash on the way is an ERROR."""
    if not checks:
        raise UsageError("any_of needs at least one check")
    return AnyOf(tuple(map(arguments.check, checks)))


def expect_not(check: Check) -> Check:
    """The check complains. A crash or no verdict is still an ERROR."""
    return Not((arguments.check(check),))


@dataclass(frozen=True)
class Combination(AsyncCheck):
    parts: tuple[Check, ...]

    def __call__(self, trace: Trace, reply: str) -> Complaint | Awaitable[Complaint | None] | None:
        """To be awaited only if one of its parts is."""
        answer = self.complain(trace, reply)
        return answer if any(map(is_async, leaves(self.parts))) else run_blocking(answer)


@dataclass(frozen=True)
class AnyOf(Combination):
    async def decide(self, trace: Trace, reply: str) -> Finding:
        failures, undecided = [], None
        for part in self.parts:
            try:
                finding = await _decide(part, trace, reply)
            except MissingEvidenceError as error:
                undecided = undecided or error
                continue
            if finding.holds:
                return finding
            failures.append(finding)
        if undecided:
            raise undecided
        expected = " or ".join(failure.expected for failure in failures)
        saw = " and ".join(dict.fromkeys(failure.saw for failure in failures))
        return Finding(False, expected, saw, next((f.call_id for f in failures if f.call_id), None), needs=Need.NOTHING)


@dataclass(frozen=True)
class Not(Combination):
    async def decide(self, trace: Trace, reply: str) -> Finding:
        finding = await _decide(self.parts[0], trace, reply)
        for check in () if finding.holds else leaves(self.parts):
            if isinstance(check, WantsTools):
                refuse_misspelt(check.names, trace, check.agent)
        return replace(finding, holds=not finding.holds, expected=f"not ({finding.expected})")


def leaves(checks: Iterable[Check]) -> Iterator[Check]:
    for check in checks:
        if isinstance(check, Combination):
            yield from leaves(check.parts)
        else:
            yield check


async def _decide(check: Check, trace: Trace, reply: str) -> Finding:
    if isinstance(check, AsyncCheck):
        return await check.decide(trace, reply)
    if isinstance(check, SyncCheck):
        # Alone, "a call by an agent that never ran" is a complaint. Negated, it would let a misspelt name pass.
        calls_of(trace, getattr(check, "agent", None))
        return await check.decide_off_the_loop(trace, reply)
    # Here a complaint may become a pass, so it has to be as certain as one.
    return (await ask(check, trace, reply)).finding.confirmed(trace, reply)
