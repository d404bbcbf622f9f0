"""Writes a run's own row and its cases. The caller holds the transaction."""

import time
from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import asdict

from taximeter.errors import UsageError
from taximeter.records import Call, CaseResult, Run, SavedResponse, Trial, TrialId
from taximeter.store import locks, textless
from taximeter.store.database import Database, to_json
from taximeter.store.loading import read_fingerprints
from taximeter.store.totals import COST_COLUMNS, OUTSIDE_TRIALS, agent_models, run_totals, seconds_so_far
from taximeter.store.trial_writer import TrialWriter

RESUMABLE = ("eval", "baseline")

_TOTALS = f"cases, cases_passed, passes, failures, {COST_COLUMNS}"
_REOPEN = f"""
UPDATE runs SET (verdict, stop_cause, stop_message, models, {_TOTALS}) = ({", ".join(["NULL"] * 12)}),
    notes = '[]', findings = '[]', group_id = coalesce(?, group_id),
    last_started_at = ?, seconds = ?, keeps_text = keeps_text AND ?
WHERE id = ?
"""
_CLOSE = f"""
UPDATE runs SET (
    verdict, stop_cause, stop_message, notes, started_at, seconds, findings, variant, group_id, models, {_TOTALS}
) = ({", ".join("?" * 18)}) WHERE id = ?
"""
_TRIAL_IDS = f"SELECT case_name, trial FROM trials WHERE run_id = ? UNION SELECT case_name, trial FROM {OUTSIDE_TRIALS}"
_STORED_TRIALS = "SELECT case_name, trial, verdict, started_at FROM trials WHERE run_id = ?"
_JUDGE_CASE = """
UPDATE cases SET (
    verdict, tags, known_failing, measured, explanation, diagnosis, before_passed, before_trials, before_cost_per_trial
) = (?, ?, ?, ?, ?, ?, ?, ?, ?) WHERE run_id = ? AND name = ?
"""


class RunWriter:
    """Turns the events of one run into rows. It holds the lock on that run from `start` until `close`."""

    def __init__(self, database: Database, run: Run, keep_text: bool) -> None:
        self.database = database
        self._run_id = run.id
        self._keep_text = keep_text
        self._keep_saved_responses = keep_text and run.kind in RESUMABLE
        self._trials = TrialWriter(database, run.id, is_endless=run.kind not in RESUMABLE)
        self._lock: locks.Lock | None = None
        self._planned: Container[str] = ()
        self._judged: dict[str, CaseResult] = {}

    def start(self, run: Run, fingerprints: Mapping[str, str]) -> None:
        self._lock = locks.claim(self.database.directory, run.id)
        if self._lock is None:
            raise UsageError(f"run {run.id} is being written by another process")
        if stored := self.database.row("SELECT verdict, seconds FROM runs WHERE id = ?", (run.id,)):
            seconds = stored[1] if stored[0] else seconds_so_far(self.database, run.id)
            self.database.execute(_REOPEN, (run.group, time.time(), seconds, self._keep_text, run.id))
            unchanged = read_fingerprints(self.database, run.id).items() & fingerprints.items()
            self._keep_only_cases({name for name, _ in unchanged})
            self.database.execute("DELETE FROM cases WHERE run_id = ?", (run.id,))
        else:
            suite = run.suite if self._keep_text else textless.run_without_text(run).suite
            self.database.execute(
                "INSERT INTO runs (id, kind, suite, keeps_text, started_at, last_started_at, variant, group_id,"
                " seconds) VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0)",
                (run.id, run.kind, suite, self._keep_text, run.started_at, run.started_at, run.variant, run.group),
            )
        for position, (name, fingerprint) in enumerate(fingerprints.items()):
            insert = "INSERT INTO cases (run_id, name, position, fingerprint) VALUES (?, ?, ?, ?)"
            self.database.execute(insert, (run.id, name, position, fingerprint))
        self._planned = fingerprints

    def start_call(self, trial_id: TrialId | None, call: Call) -> None:
        self._trials.start_call(trial_id, call if self._keep_text else textless.call_without_text(call))

    def finish_call(self, trial_id: TrialId | None, call: Call, saved_response: SavedResponse | None) -> None:
        call = call if self._keep_text else textless.call_without_text(call)
        self._trials.finish_call(trial_id, call, saved_response if self._keep_saved_responses else None)

    def finish_trial(self, trial: Trial) -> None:
        self._add_case(trial.case)
        self._trials.finish_trial(trial if self._keep_text else textless.trial_without_text(trial))

    def finish_case(self, case: CaseResult) -> None:
        self._add_case(case.name)
        before, cost = case.before, case.before and case.before.cost_per_trial
        earlier = (before.passed, before.trials, None if cost is None else f"{cost:f}") if before else (None,) * 3
        diagnosis = to_json(case.diagnosis if self._keep_text else ())
        judged = (case.verdict, to_json(case.tags), case.known_failing, case.measured, case.explanation, diagnosis)
        self.database.execute(_JUDGE_CASE, (*judged, *earlier, self._run_id, case.name))
        self._judged[case.name] = case

    def finish(self, run: Run) -> None:
        """Brings the store level with `run`, whatever was or was not announced on the way."""
        run = run if self._keep_text else textless.run_without_text(run)
        positions = dict(self.database.rows("SELECT name, position FROM cases WHERE run_id = ?", (run.id,)))
        stored: defaultdict[str, dict[int, list[object]]] = defaultdict(dict)
        for name, number, *rest in self.database.rows(_STORED_TRIALS, (run.id,)):
            stored[name][number] = rest
        for position, case in enumerate(run.cases):
            if self._judged.get(case.name) is not case:
                self.finish_case(case)
            if positions.get(case.name) != position:
                move = "UPDATE cases SET position = ? WHERE run_id = ? AND name = ?"
                self.database.execute(move, (position, run.id, case.name))
            self._level_trials(case, stored.pop(case.name, {}), keep_unlisted=run.stop is not None)
        if run.stop is None:
            self._keep_only_cases({case.name for case in run.cases})
        self._trials.add_other_calls(run.other_calls)
        stop = (run.stop.cause, run.stop.message) if run.stop else (None, None)
        outcome = (run.verdict, *stop, to_json(run.notes), run.started_at, run.seconds)
        findings, models = to_json(list(map(asdict, run.findings))), to_json(agent_models(self.database, run.id))
        labels = (findings, run.variant, run.group, models)
        self.database.execute(_CLOSE, (*outcome, *labels, *run_totals(self.database, run.id), run.id))
        if self._lock:
            self._lock.remove()

    def rolled_back(self) -> None:
        self._planned, self._judged = (), {}
        self._trials.forget()

    def close(self) -> None:
        if self._lock:
            self._lock.release()
        self.database.close()

    def _add_case(self, name: str) -> None:
        find = "SELECT 1 FROM cases WHERE run_id = ? AND name = ?"
        if name not in self._planned and not self.database.row(find, (self._run_id, name)):
            self.database.execute(
                "INSERT INTO cases (run_id, name, position) SELECT ?, ?, coalesce(max(rowid), 0) FROM cases",
                (self._run_id, name),
            )

    def _level_trials(self, case: CaseResult, stored: dict[int, list[object]], *, keep_unlisted: bool) -> None:
        for trial in case.trials:
            if stored.pop(trial.number, None) != [trial.verdict, trial.started_at]:
                self.finish_trial(trial)
        # A run that was resumed with fewer trials no longer counts the rest, but it paid for them.
        for number in () if keep_unlisted else stored:
            self._trials.set_aside(TrialId(case.name, number))

    def _keep_only_cases(self, names: set[str]) -> None:
        for name, trial in self.database.rows(_TRIAL_IDS, (self._run_id, self._run_id)):
            if trial is not None and name not in names:
                self._trials.set_aside(TrialId(name, trial))
        for (name,) in self.database.rows("SELECT name FROM cases WHERE run_id = ?", (self._run_id,)):
            if name not in names:
                self.database.execute("DELETE FROM cases WHERE run_id = ? AND name = ?", (self._run_id, name))
