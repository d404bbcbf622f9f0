"""Runs one case as a test.

Every pytest session imports this module, so it leaves its own imports until a case is run.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, Unpack

if TYPE_CHECKING:
    from taximeter.evals.cases import Case
    from taximeter.records import CaseResult, Run
    from taximeter.run.options import Keywords


class CaseFailedError(AssertionError):
    """Its message holds the trace."""


class Host(Protocol):
    """The test framework's side of `assert_case`."""

    async def evaluate(self, agent: object, case: Case, keywords: Keywords) -> Run: ...

    def conclude(self, run: Run) -> CaseResult: ...


hosts: list[Callable[[], Host]] = []
"""How to reach the host of each pytest session under way, the innermost last."""


def assert_case(agent: object, case: Case | Mapping[str, Any], **options: Unpack[Keywords]) -> CaseResult:
    """Run one case, and return its result if it passed. The options are `evaluate`'s, but `store` is off by default.

    A FAIL raises AssertionError and an ERROR NoVerdictError, each with the trace.
    A known-failing case that fails is an xfail under pytest, and is returned anywhere else.
    """
    from taximeter.concurrency import run_blocking

    __tracebackhide__ = True
    host = _host()
    return _concluded(host, run_blocking(_outcome(host, agent, case, options)))


async def assert_case_async(agent: object, case: Case | Mapping[str, Any], **options: Unpack[Keywords]) -> CaseResult:
    """`assert_case`, for a test that is async."""
    __tracebackhide__ = True
    host = _host()
    return _concluded(host, await _outcome(host, agent, case, options))


def require_pass(run: Run, *, whole: bool = False, hint: str = "") -> CaseResult:
    """The run's one case, unless it blocks. `hint` ends a message that was cut short, which a `whole` one never is."""
    from taximeter.errors import NoVerdictError, UsageError
    from taximeter.report.case_lines import Detail, detailed_lines, show_command
    from taximeter.report.run_lines import note_lines
    from taximeter.report.text import labelled, printable

    __tracebackhide__ = True
    (case,) = run.cases
    if run.stop and run.stop.cause == "usage":
        raise UsageError(printable(run.stop.message))
    if run.verdict == "pass" or (case.known_failing and case.verdict == "fail"):
        return case
    lines = detailed_lines(case, run.id, Detail(whole=whole))
    if show_command(run.id, case.name) in lines[-1]:  # of no use, since the run is seldom stored
        lines[-1:] = [f"  {hint}"] if hint else []
    lines += [] if case.known_failing else note_lines(run, "[eval]")
    if run.stop and not any(run.stop.message in line for line in lines):
        lines += labelled("[eval] stopped:", run.stop.message)
    raise (CaseFailedError if run.verdict == "fail" else NoVerdictError)("\n".join(lines))


class _NoFramework:
    async def evaluate(self, agent: object, case: Case, keywords: Keywords) -> Run:
        from taximeter.run.evaluating import evaluate_async

        return await evaluate_async(agent, [case], **keywords)

    def conclude(self, run: Run) -> CaseResult:
        return require_pass(run)


def _host() -> Host:
    return hosts[-1]() if hosts else _NoFramework()


async def _outcome(host: Host, agent: object, case: Case | Mapping[str, Any], keywords: Keywords) -> Run | str:
    """Wrong usage comes back as its message, to be raised without a page of the event loop's frames."""
    from taximeter.errors import UsageError
    from taximeter.evals.suites.validate import as_cases

    keywords["store"] = keywords.get("store") or "off"
    try:
        return await host.evaluate(agent, as_cases([case])[0], keywords)
    except UsageError as error:
        return str(error)


def _concluded(host: Host, outcome: Run | str) -> CaseResult:
    from taximeter.errors import UsageError

    __tracebackhide__ = True
    if isinstance(outcome, str):
        raise UsageError(outcome)
    return host.conclude(outcome)
