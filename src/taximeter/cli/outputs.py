"""Where a run's output goes."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

from taximeter.errors import UsageError, warn
from taximeter.records import Run, Sink
from taximeter.report.terminal import TerminalSink
from taximeter.run.options import Options
from taximeter.run.outputs import ReportFiles


@contextmanager
def outputs(files: ReportFiles, options: Options, *, verbose: bool = False) -> Iterator[list[Sink]]:
    """The terminal and the files. While a report has stdout, all else, an agent's prints too, goes to stderr."""
    with ExitStack() as diversion:
        if files.takes_stdout:
            diversion.enter_context(redirect_stdout(sys.stderr))
        yield [TerminalSink(verbose=verbose, stored=options.keeps_text), _AtTheEnd(diversion), files]


class _AtTheEnd(Sink):
    def __init__(self, diversion: ExitStack) -> None:
        self._diversion = diversion

    def run_finished(self, run: Run) -> None:
        self._diversion.close()
        if run.kind == "eval" and "GITHUB_STEP_SUMMARY" in os.environ:
            from taximeter.report.markdown import append_step_summary

            try:
                append_step_summary(run)
            except UsageError as error:
                warn(str(error))
