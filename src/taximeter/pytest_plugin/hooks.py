"""The hooks and the fixture. Each imports the rest of taximeter only once the session turns out to use it."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from taximeter.pytest_plugin import flags
from taximeter.pytest_plugin.finding import is_suite
from taximeter.run import asserting

if TYPE_CHECKING:
    from taximeter.pytest_plugin.session import EvalSession
    from taximeter.pytest_plugin.totals import Totals
    from taximeter.records import Trace

_SESSION: pytest.StashKey[EvalSession] = pytest.StashKey()
_TOTALS: pytest.StashKey[Totals] = pytest.StashKey()
_HAS_KEYS: pytest.StashKey[bool] = pytest.StashKey()
_TEST: pytest.StashKey[str] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    flags.add_to(parser)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # Now, because a conftest.py may import an agent that makes its client on import.
    if given := flags.given(early_config.known_args_namespace):
        _provide_keys(early_config, stand_in="replay" in given)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "taximeter: a case collected from a taximeter suite")
    config.pluginmanager.register(_WorkerListener(config), "taximeter-workers")
    asserting.hosts.append(host := partial(_session, config))
    config.add_cleanup(partial(asserting.hosts.remove, host))
    if flags.given(config.option):
        _session(config)  # which refuses a bad flag


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(
    file_path: Path, parent: pytest.Collector
) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
    claims = yield
    if not is_suite(file_path, parent, claims):
        return claims
    from taximeter.pytest_plugin.suites import SuiteFile

    return [SuiteFile.from_parent(parent, path=file_path, evals=partial(_session, parent.config))]


def pytest_collection_finish(session: pytest.Session) -> None:
    # Before any fixture runs, so that one which takes a key away is not undone.
    if any(map(_uses_taximeter, session.items)):
        _provide_keys(session.config)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    item.config.stash[_TEST] = item.nodeid
    if evals := item.config.stash.get(_SESSION, None):
        evals.begin_test(item.nodeid)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    worker = getattr(item.config, "workerinput", None)
    if worker and (evals := item.config.stash.get(_SESSION, None)) and evals.bill.used:
        # With every report, so that the bill of a worker that crashes is not lost with it.
        vars(report)["taximeter"] = {"worker": worker["workerid"], **evals.bill.statement()}
    return report


def pytest_sessionfinish(session: pytest.Session) -> None:
    if evals := session.config.stash.get(_SESSION, None):
        if not evals.finish() and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if evals.bill.used and hasattr(session.config, "workeroutput"):
            session.config.workeroutput["taximeter"] = evals.bill.statement()
        elif evals.bill.used:
            _totals(session.config).update("main", evals.bill.statement())


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if totals := config.stash.get(_TOTALS, None):
        for line in totals.lines(workers_lost=config.stash.get(_WorkerListener.CRASHED, False)):
            terminalreporter.write_line(line)


@pytest.fixture
def trace(request: pytest.FixtureRequest) -> Iterator[Trace]:
    """Every model call that the test makes, priced. It is shown if the test fails."""
    from taximeter.pytest_plugin.tracing import traced

    with traced(request.node, _session(request.config)) as calls:
        yield calls


class _WorkerListener:
    """Hears what pytest-xdist's workers have spent."""

    CRASHED: pytest.StashKey[bool] = pytest.StashKey()

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if statement := getattr(report, "taximeter", None):
            _totals(self._config).update(statement["worker"], statement)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if not hasattr(node, "workeroutput"):
            self._config.stash[self.CRASHED] = True
        elif statement := node.workeroutput.get("taximeter"):
            _totals(self._config).update(node.workerinput["workerid"], statement)


def _session(config: pytest.Config) -> EvalSession:
    if _SESSION not in config.stash:
        from taximeter.errors import UsageError
        from taximeter.pytest_plugin.session import EvalSession

        _provide_keys(config, stand_in="replay" in flags.given(config.option))
        try:
            evals = config.stash.setdefault(_SESSION, EvalSession(config))
        except UsageError as error:
            raise pytest.UsageError(flags.respelt(str(error))) from None
        evals.begin_test(config.stash.get(_TEST, ""))
    return config.stash[_SESSION]


def _totals(config: pytest.Config) -> Totals:
    from taximeter.pytest_plugin.totals import Totals

    return config.stash.setdefault(_TOTALS, Totals())


def _provide_keys(config: pytest.Config, *, stand_in: bool = False) -> None:
    if _HAS_KEYS not in config.stash:
        from taximeter.pytest_plugin.keys import provide_keys

        config.stash[_HAS_KEYS] = True
        provide_keys(config, stand_in=stand_in)


def _uses_taximeter(item: pytest.Item) -> bool:
    # A project may have a `trace` fixture of its own, and pytest has no public way to ask whose an item gets.
    fixtures = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {}).get("trace")
    names = getattr(getattr(item, "function", None), "__globals__", {})
    return bool(fixtures and fixtures[-1].func.__module__ == __name__) or any(
        names.get(helper.__name__) is helper for helper in (asserting.assert_case, asserting.assert_case_async)
    )
