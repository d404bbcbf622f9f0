"""A suite file as a collection of tests, one for each case."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from taximeter.concurrency import run_blocking
from taximeter.errors import TaximeterError, UsageError
from taximeter.evals.cases import Case
from taximeter.evals.suite import Suite
from taximeter.pytest_plugin.session import EvalSession
from taximeter.redaction import redact
from taximeter.report.text import one_line, printable
from taximeter.run.asserting import CaseFailedError
from taximeter.run.suite_files import load_suites, run_name


class SuiteFile(pytest.File):
    def __init__(self, *, evals: Callable[[], EvalSession], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._evals = evals

    def collect(self) -> Iterator[pytest.Item]:
        evals = self._evals()
        try:
            (suite,) = load_suites([Path(run_name([self.path]))])
            if suite.load_agent is None and suite.command is None and suite.service is None:
                raise UsageError(
                    f"{suite.name}: there is no agent to test; add `agent: file.py:name`, `command:` or `service:`"
                )
            if not suite.cases:
                raise UsageError(f"{suite.name}: the suite has no cases")
        except UsageError as error:
            raise self.CollectError(printable(redact(str(error)))) from None
        for case in suite.cases:
            evals.suites_by_case[case.name].add(suite.name)
            # In a node id, `::` would start another level.
            name = one_line(case.name, None).replace("::", ":")
            item = CaseItem.from_parent(self, name=name, callobj=_test_of(evals, suite, case))
            item.add_marker("taximeter")
            item.extra_keyword_matches.update(case.tags)
            yield item


class CaseItem(pytest.Function):
    """A function, so that a project's autouse fixtures apply to it."""

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, CaseFailedError | TaximeterError):
            return excinfo.getrepr(style="value", chain=False)
        return super().repr_failure(excinfo)


def _test_of(evals: EvalSession, suite: Suite, case: Case) -> Callable[[], None]:
    def run_case() -> None:
        try:
            run = run_blocking(evals.evaluate_in(suite, case))
        except UsageError as error:
            raise UsageError(printable(redact(str(error)))) from None
        evals.conclude(run)

    return run_case
