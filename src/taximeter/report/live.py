"""Prints the calls of a chat or a traced program as they finish, and the total on leaving."""

from collections.abc import Sequence
from typing import TextIO

from taximeter.records import Call, Run, SavedResponse, Sink, TrialId
from taximeter.report import run_lines
from taximeter.report.cost_sheet import CostSheet
from taximeter.report.lines import session_total, total_line, trace_line
from taximeter.report.screen import Screen


class LiveSink(Sink):
    def __init__(self, stream: TextIO | None = None) -> None:
        self._screen = Screen(stream)

    def call_finished(self, trial_id: TrialId | None, call: Call, saved_response: SavedResponse | None) -> None:
        self.say([trace_line(call)])

    def run_finished(self, run: Run) -> None:
        sheet = CostSheet(run.calls())  # a long session's prompts would not fit in memory together
        notes = run_lines.cost_lines(sheet, verbose=False)
        self.say([*notes, *run_lines.stop_lines(run, "[trace]"), total_line(sheet.total)])

    def show_bill(self, calls: Sequence[Call]) -> None:
        self.say([*run_lines.cost_lines(CostSheet(calls), verbose=True), session_total(calls)])

    def say(self, lines: Sequence[str]) -> None:
        self._screen.write(lines)
