"""Prints a run, as it happens or from the store."""

from collections.abc import Mapping
from typing import TextIO

from taximeter.records import Call, CaseResult, Run, SavedResponse, Sink, Trial, TrialId
from taximeter.report import run_lines, verdicts
from taximeter.report.case_lines import Detail, brief_lines, detailed_lines, find_case, passing_lines, same_error_line
from taximeter.report.cost_sheet import CostSheet
from taximeter.report.lines import session_total
from taximeter.report.progress import Progress
from taximeter.report.repeats import SeenDiagnoses, alike_errors
from taximeter.report.screen import Screen
from taximeter.report.text import one_line
from taximeter.report.transcript import TranscriptPrinter
from taximeter.wording import counted

_SMALL_RUN_TRIALS = 10
_SMALL_BASELINE_CASES = 10
_MOST_PASS_RATES = 100
_MOST_DETAILED_CASES = 20
_MOST_TRIALS_TO_BILL = 500


class TerminalSink(Sink):
    """Prints each case when it has its verdict, and the totals at the end."""

    def __init__(self, *, verbose: bool = False, stored: bool = True, stream: TextIO | None = None) -> None:
        self._stored = stored
        self._screen = Screen(stream)
        self._printer = _Printer(self._screen, verbose=verbose)
        self._progress = Progress()
        self._sheet = CostSheet()

    def run_started(self, run: Run, fingerprints: Mapping[str, str]) -> None:
        self._printer.start(run.id if self._stored else "", run.kind, len(fingerprints))
        self._screen.show_status(self._progress.status)

    def trials_planned(self, count: int) -> None:
        self._progress.plan(count)
        self._printer.expect_trials(count)

    def call_finished(self, trial_id: TrialId | None, call: Call, saved_response: SavedResponse | None) -> None:
        if self._screen.is_live:
            self._progress.add_call(call)

    def trial_finished(self, trial: Trial) -> None:
        self._progress.add_trial(trial.verdict)
        self._sheet.add(trial.trace)

    def case_finished(self, case: CaseResult) -> None:
        self._printer.print_case(case)

    def run_finished(self, run: Run) -> None:
        self._screen.hide_status()
        self._sheet.add(run.other_calls)
        # A resumed run also holds trials that finished before this sink was listening.
        heard_all = self._sheet.total.calls == run.cost.calls
        self._printer.print_end(run, self._sheet if heard_all else CostSheet(run.calls()))


def print_run(
    run: Run, *, verbose: bool = False, case: str | None = None, stream: TextIO | None = None, stored: bool = True
) -> None:
    """Print a finished run as it was printed live, or one `case` of it in full."""
    screen = Screen(stream)
    if verdicts.is_session(run):
        screen.write(_session_lines(run, verbose=verbose, whole=verbose or case is not None))
    elif case is not None:
        found = find_case(run, case)
        detail = Detail(whole=True, kind=run.kind, audit_outcome=run.audit_outcomes().get(found.name))
        screen.write(detailed_lines(found, run.id, detail))
    elif run.kind == "import":
        _print_import(screen, run, verbose=verbose, stored=stored)
    elif run.kind == "audit":
        _print_audit(screen, run, verbose=verbose)
    else:
        printer = _Printer(screen, verbose=verbose)
        printer.start(run.id, run.kind, len(run.cases))
        printer.expect_trials(len(run.trials))
        for result in run.cases:
            printer.print_case(result)
        worth_reading = verbose or len(run.trials) <= _MOST_TRIALS_TO_BILL
        printer.print_end(run, CostSheet(run.calls() if worth_reading else ()))


class _Printer:
    """Decides how much to say about each case, from the kind and size of the run."""

    def __init__(self, screen: Screen, *, verbose: bool) -> None:
        self.run_id = ""
        """Empty for a run whose text is not stored."""
        self.kind = "eval"
        self.cases = 0
        self.trials = 0
        self._screen = screen
        self._verbose = verbose
        self._detailed = 0
        self._errors: list[CaseResult] = []
        self._diagnoses = SeenDiagnoses()

    def start(self, run_id: str, kind: str, cases: int) -> None:
        self.run_id, self.kind, self.cases = run_id, kind, cases

    def expect_trials(self, count: int) -> None:
        self.trials += count

    def print_case(self, case: CaseResult) -> None:
        if case.verdict == "error":
            # Only the end of the run tells an error of its own from one that an early stop caused.
            self._errors.append(case)
        elif case.verdict == "fail":
            self._print_problem(case)
        else:
            uses_a_baseline = self.kind == "baseline" or case.before is not None
            every_call = self._verbose if uses_a_baseline else self._every_call(case)
            if every_call or self._is_notable(case):
                self._screen.write(passing_lines(self._diagnoses.shorten(case), every_call=every_call, kind=self.kind))

    def print_end(self, run: Run, sheet: CostSheet) -> None:
        errors = [case for case in self._errors if not verdicts.was_stopped(case, run)]
        for first, *others in [[case] for case in errors] if self._verbose else alike_errors(errors):
            self._print_problem(first)
            if others:
                self._screen.write([f"  {same_error_line(others)}", ""])
        if self._detailed > _MOST_DETAILED_CASES and self.run_id and not self._verbose:
            self._screen.write(["", f"  `taximeter show {run.id} CASE` shows any of these in full", ""])
        self._screen.write(run_lines.closing_lines(run, sheet, verbose=self._verbose, stored=bool(self.run_id)))

    def _print_problem(self, case: CaseResult) -> None:
        detail = Detail(every_call=self._every_call(case), every_trial=self._verbose, kind=self.kind)
        expected = case.known_failing and case.verdict == "fail"
        self._detailed += not expected
        if detail.every_call or (not expected and self._detailed <= _MOST_DETAILED_CASES):
            self._screen.write(["", *detailed_lines(self._diagnoses.shorten(case), self.run_id, detail), ""])
        else:
            self._screen.write(brief_lines(case, self.kind))

    def _every_call(self, case: CaseResult) -> bool:
        return self._verbose or max(self.trials, self.cases * len(case.trials)) <= _SMALL_RUN_TRIALS

    def _is_notable(self, case: CaseResult) -> bool:
        if self.kind == "baseline":
            return self.cases <= _SMALL_BASELINE_CASES or case.passes < len(case.trials)
        has_a_rate = len(case.trials) > 1 and self.cases <= _MOST_PASS_RATES and case.before is None
        if (
            any(trial.notes or trial.ended_by == "max_turns" for trial in case.trials)
            and self.cases <= _MOST_PASS_RATES
        ):
            return True
        return has_a_rate or case.known_failing or case.passes < len(case.trials) or verdicts.explains_more(case)


def _print_audit(screen: Screen, run: Run, *, verbose: bool) -> None:
    for finding in run.findings:
        screen.write([f"[audit] {finding.outcome.upper()} {one_line(finding.sabotage)}"])
        screen.write(f"  {one_line(sentence, None)}" for sentence in finding.advice[:1])
        for check in finding.advice[1:]:
            screen.write_whole(f"    {one_line(check, None)}")
    if verbose:
        outcomes = run.audit_outcomes()
        for case in run.cases:
            detail = Detail(every_call=True, kind=run.kind, audit_outcome=outcomes.get(case.name))
            screen.write(["", *detailed_lines(case, run.id, detail), ""])
    elif run.cases:
        screen.write(["", f"  `taximeter show {run.id} -v` shows its {counted(len(run.cases), 'trial')}", ""])
    screen.write(run_lines.closing_lines(run, CostSheet(run.calls()), verbose=verbose, stored=True))


def _print_import(screen: Screen, run: Run, *, verbose: bool, stored: bool) -> None:
    """Imported traces have no verdicts, so of many only those that cost most are named."""
    if verbose:
        for case in run.cases:
            screen.write(["", *detailed_lines(case, run.id if stored else "", Detail(True, kind=run.kind)), ""])
    elif len(run.cases) <= _SMALL_RUN_TRIALS:
        for case in run.cases:
            screen.write(passing_lines(case, every_call=True, kind=run.kind))
    else:
        costliest = sorted(run.cases, key=lambda case: -case.cost.dollars)[:_SMALL_RUN_TRIALS]
        screen.write(line for case in costliest for line in brief_lines(case, run.kind))
        screen.write([f"  ... {counted(len(run.cases) - len(costliest), 'more trace')}, none of which cost more"])
    if stored:
        screen.write(["", f"  `taximeter show {run.id} CASE` shows a trace in full", ""])
    screen.write(run_lines.closing_lines(run, CostSheet(run.calls()), verbose=verbose, stored=stored))


def _session_lines(run: Run, *, verbose: bool, whole: bool) -> list[str]:
    transcript = TranscriptPrinter(whole_text=whole, every_call=True)
    calls = list(run.calls())
    lines = [line for trial in run.trials for line in transcript.lines(trial)]
    if transcript.clipped:
        lines.append(f"`taximeter show {run.id} -v` has it all")
    return [
        *lines,
        *run_lines.note_lines(run, "[trace]"),
        *run_lines.other_call_lines(run, verbose=True),
        *run_lines.cost_lines(CostSheet(calls), verbose=verbose),
        *run_lines.stop_lines(run, "[trace]"),
        session_total(calls),
    ]
