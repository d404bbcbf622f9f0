"""Meters one test, for the `trace` fixture."""

import inspect
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any

import pytest

from taximeter.errors import NoVerdictError
from taximeter.metering.limits import RunLimits
from taximeter.metering.meter import meter
from taximeter.metering.scope import Scope, catching_unowned, current_scope, entered
from taximeter.metering.trial_meter import TrialMeter
from taximeter.pytest_plugin.flags import respelt
from taximeter.pytest_plugin.session import EvalSession
from taximeter.records import Sink, Trace, Trial, TrialId
from taximeter.report.lines import session_total
from taximeter.report.text import printable
from taximeter.report.transcript import describe_trial
from taximeter.run.asserting import CaseFailedError
from taximeter.run.options import compiled


@dataclass(slots=True)
class _Watched:
    trace: Trace
    scope: Scope
    passed: bool = False


_WATCHED = pytest.StashKey[_Watched]()


@contextmanager
def traced(item: pytest.Item, evals: EvalSession) -> Iterator[Trace]:
    """The session's budget and cassettes apply. There is no backoff: a test may be about a provider's errors."""
    if not item.config.pluginmanager.has_plugin(__name__):
        item.config.pluginmanager.register(_Hooks(), __name__)
    trial_id, ignore, cassettes = TrialId(item.nodeid, 1), compiled(evals.options.replay_ignore), evals.cassettes
    recording = cassettes.recording(trial_id, ignore) if cassettes else None
    limits = RunLimits(pricer=evals.pricer, budget=evals.budget)
    # The sink makes a `meter()` block in a thread that lost its scope join this meter.
    trial_meter = TrialMeter(limits, Sink(), recording=recording, ignore=ignore)
    with entered(Scope(trial_meter)), meter() as trace:
        scope = current_scope.get()
        assert scope is not None
        watched = item.stash[_WATCHED] = _Watched(trace, scope)
        try:
            with catching_unowned(scope):
                yield trace
        finally:
            del item.stash[_WATCHED]
            trial_meter.close()
            evals.bill.add(trace)
            if cassettes and recording:
                cassettes.save(trial_id, recording, whole=watched.passed)
    if cassettes and cassettes.problem:
        raise NoVerdictError(cassettes.problem)


class _Hooks:
    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        """An async plugin may run the test in a task that is older than the fixture."""
        test, watched = pyfuncitem.obj, pyfuncitem.stash.get(_WATCHED, None)
        if not (watched and inspect.iscoroutinefunction(test)):
            return (yield)
        pyfuncitem.obj = _within(watched.scope, test)
        try:
            return (yield)
        finally:
            pyfuncitem.obj = test

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        """A request that the pipeline refused fails the test, even if the code under test swallowed the error."""
        __tracebackhide__ = True
        try:
            yield
        except Exception:
            if not _problem(item):
                raise
        if problem := _problem(item):
            raise NoVerdictError(printable(respelt(problem))) from None
        if watched := item.stash.get(_WATCHED, None):
            watched.passed = True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        watched = item.stash.get(_WATCHED, None)
        has_its_trace = call.excinfo and isinstance(call.excinfo.value, CaseFailedError)
        if watched and report.failed and not has_its_trace:
            calls = describe_trial(Trial(case=item.name, verdict="fail", trace=Trace(watched.trace)))
            text = f"{calls}\n{session_total(watched.trace)}".lstrip()
            if add_section := getattr(report.longrepr, "addsection", None):
                add_section("taximeter trace", text)
            else:
                report.sections.append(("taximeter trace", text))
        return report


def _problem(item: pytest.Item) -> str | None:
    watched = item.stash.get(_WATCHED, None)
    return watched.scope.meter.problem if watched else None


def _within(scope: Scope, test: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(test)
    async def run(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with entered(scope):
            return await test(*args, **kwargs)

    return run
