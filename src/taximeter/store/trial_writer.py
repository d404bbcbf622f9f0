"""Writes the calls and trials of one run. The caller holds the transaction."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from operator import attrgetter

from taximeter.records import Call, Complaint, SavedResponse, Trial, TrialId
from taximeter.store.calls import (
    INSERT_CALL,
    UPDATE_CALL,
    UPDATE_OUTCOME,
    call_values,
    outcome_values,
    write_tool_calls,
)
from taximeter.store.database import Database, to_json
from taximeter.store.prompts import Chain, PromptWriter
from taximeter.store.totals import COST_COLUMNS, OUTSIDE_TRIALS, SUM_OF_CALLS, cost_values, summed_calls

_MOST_OPEN_TRIALS = 1024
# A traced server has one endless trial, which must not keep every prompt in memory.
_MOST_CALLS_REMEMBERED = 64
_AT = "run_id = ? AND case_name = ? AND trial = ?"
_LISTED = "key IN (SELECT value FROM json_each(?))"
_DROP_SAVED_RESPONSES = f"""
DELETE FROM saved_responses WHERE call_key IN (SELECT key FROM {OUTSIDE_TRIALS} AND case_name = ? AND trial = ?)
"""
_OWN_CALL = "UPDATE calls SET in_trial = 1, case_name = ?, trial = ? WHERE key = ?"
_SAVE_RESPONSE = f"""
INSERT OR REPLACE INTO saved_responses SELECT ?, ?, ?, ?
WHERE NOT EXISTS (SELECT 1 FROM trials WHERE {_AT} AND verdict != 'error')
"""
_all_but_tool_calls = attrgetter(*(each.name for each in fields(Call) if each.name != "tool_calls"))
_request = attrgetter("system", "messages", "offered_tools", "cache_breakpoints", "settings")


@dataclass(slots=True)
class _Open:
    """What a trial under way has stored. Only a shortcut: losing it costs time, nothing else."""

    chains: list[Chain] = field(default_factory=list)
    in_flight: dict[str, tuple[int, Call]] = field(default_factory=dict)
    finished: dict[str, tuple[int, Call]] = field(default_factory=dict)


class TrialWriter:
    """Lasts as long as its `RunWriter`. A run that `is_endless`, like a chat, has only recent calls remembered."""

    def __init__(self, database: Database, run_id: str, *, is_endless: bool) -> None:
        self._database = database
        self._run_id = run_id
        self._is_endless = is_endless
        self.forget()

    def forget(self) -> None:
        """After a transaction was rolled back, what is remembered may not be there."""
        self._prompts = PromptWriter(self._database, self._run_id)
        self._open: dict[TrialId | None, _Open] = {}

    def start_call(self, trial_id: TrialId | None, call: Call) -> None:
        opened = self._opened(trial_id)
        if (
            (key := self._insert(trial_id, call, opened))
            and trial_id
            and not (call.tool_calls or call.provider_tool_calls)
        ):
            opened.in_flight[call.id] = key, call

    def finish_call(self, trial_id: TrialId | None, call: Call, saved_response: SavedResponse | None) -> None:
        opened = self._opened(trial_id)
        key, started = opened.in_flight.pop(call.id, (0, None))
        if started and _request(started) == _request(call):
            self._database.execute(UPDATE_OUTCOME, (*outcome_values(call), key))
            write_tool_calls(self._database, key, call)
        else:
            key = self._write(trial_id, call, opened)
        if trial_id is None:
            return
        opened.finished[call.id] = key, call
        if self._is_endless and len(opened.finished) > _MOST_CALLS_REMEMBERED:
            del opened.finished[next(iter(opened.finished))]
        if saved_response:
            values = (key, saved_response.request_key, saved_response.content_type, saved_response.body)
            self._database.execute(_SAVE_RESPONSE, (*values, *self._at(trial_id)))

    def finish_trial(self, trial: Trial) -> None:
        trial_id = TrialId(trial.case, trial.number)
        at, opened = self._at(trial_id), self._open.pop(trial_id, None) or _Open()
        self._release(trial_id)
        keys, cost = [self._settle(trial_id, call, opened) for call in trial.trace], trial.cost
        if trial.verdict != "error":
            self._database.execute(_DROP_SAVED_RESPONSES, at)
        for key in keys:
            self._database.execute(_OWN_CALL, (trial.case, trial.number, key))
        turns = to_json([{"prompt": turn.prompt, "reply": turn.reply} for turn in trial.turns])
        complaints = to_json([_complaint(each) for each in trial.complaints])
        outcome = (trial.verdict, trial.started_at, trial.seconds, *cost_values(cost))
        self._database.execute(
            "INSERT OR REPLACE INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*at, *outcome, to_json(keys), turns, complaints, trial.traceback, trial.ended_by, to_json(trial.notes)),
        )
        for position, check in enumerate(trial.checks):
            values = (*at, position, check.name, check.turn, check.verdict, check.reason)
            self._database.execute("INSERT INTO checks VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)

    def add_other_calls(self, calls: Iterable[Call]) -> None:
        """Those that the run never announced."""
        for call in calls:
            if not self._find(call):
                self._insert(None, call, self._opened(None))

    def set_aside(self, trial_id: TrialId) -> None:
        """Drop a trial, finished or not. Its calls stay on the run's bill, and are never reused."""
        at = self._at(trial_id)
        self._release(trial_id)
        self._database.execute(_DROP_SAVED_RESPONSES, at)
        self._database.execute(f"UPDATE calls SET trial = NULL WHERE in_trial = 0 AND {_AT}", at)
        self._database.execute(f"DELETE FROM trials WHERE {_AT}", at)

    def _at(self, trial_id: TrialId) -> tuple[str, str, int]:
        return self._run_id, trial_id.case, trial_id.trial

    def _opened(self, trial_id: TrialId | None) -> _Open:
        if opened := self._open.get(trial_id):
            return opened
        if len(self._open) >= _MOST_OPEN_TRIALS:
            del self._open[next(iter(self._open))]
        return self._open.setdefault(trial_id, _Open())

    def _release(self, trial_id: TrialId) -> None:
        """The calls of an earlier attempt at this trial no longer belong to it, and its check results go."""
        if earlier := self._database.row(f"SELECT call_keys FROM trials WHERE {_AT}", self._at(trial_id)):
            self._database.execute(f"UPDATE calls SET in_trial = 0 WHERE {_LISTED}", earlier)
            self._database.execute(f"DELETE FROM checks WHERE {_AT}", self._at(trial_id))

    def _find(self, call: Call) -> tuple[int, int, str, int] | None:
        find = "SELECT key, in_trial, case_name, trial FROM calls WHERE run_id = ? AND id = ?"
        found: tuple[int, int, str, int] | None = self._database.row(find, (self._run_id, call.id))
        return found

    def _settle(self, trial_id: TrialId, call: Call, opened: _Open) -> int:
        """Usually only tool results have been added since the call was stored."""
        key, stored = opened.finished.get(call.id, (0, None))
        if stored is call:
            return key
        if not stored or (_all_but_tool_calls(stored), stored.tools) != (_all_but_tool_calls(call), call.tools):
            return self._write(trial_id, call, opened)
        write_tool_calls(self._database, key, call)
        return key

    def _insert(self, trial_id: TrialId | None, call: Call, opened: _Open) -> int:
        """The new key, or 0 if the call is there already."""
        owner = (trial_id.case, trial_id.trial) if trial_id else (None, None)
        values = call_values(call, self._prompts, opened.chains)
        key = self._database.insert(INSERT_CALL, (*values, self._run_id, call.id, *owner))
        if key:
            write_tool_calls(self._database, key, call)
        return key

    def _write(self, trial_id: TrialId | None, call: Call, opened: _Open) -> int:
        if not (found := self._find(call)):
            return self._insert(trial_id, call, opened)
        key, in_trial, case, trial = found
        self._database.execute("DELETE FROM tool_calls WHERE call_key = ?", (key,))
        self._database.execute(UPDATE_CALL, (*call_values(call, self._prompts, opened.chains), key))
        write_tool_calls(self._database, key, call)
        if in_trial:
            self._recount(TrialId(case, trial))
        elif trial_id and (case, trial) != (trial_id.case, trial_id.trial):
            move = "UPDATE calls SET case_name = ?, trial = ? WHERE key = ?"
            self._database.execute(move, (trial_id.case, trial_id.trial, key))
        return key

    def _recount(self, trial_id: TrialId) -> None:
        """A response can arrive after its trial has timed out, and then its price is known after all."""
        keys = self._database.row(f"SELECT call_keys FROM trials WHERE {_AT}", self._at(trial_id))
        cost = summed_calls(*self._database.row(f"SELECT {SUM_OF_CALLS} FROM calls WHERE {_LISTED}", keys))
        update = f"UPDATE trials SET ({COST_COLUMNS}) = (?, ?, ?, ?) WHERE {_AT}"
        self._database.execute(update, (*cost_values(cost), *self._at(trial_id)))


def _complaint(text: str) -> dict[str, object]:
    """Any edit of a `Complaint`, redaction included, leaves a plain string."""
    return {"text": text, **vars(text if isinstance(text, Complaint) else Complaint(text))}
