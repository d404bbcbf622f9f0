"""What a run stored before it stopped, for `--resume`."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from taximeter.errors import UsageError
from taximeter.records import Call, Run, RunKind, SavedResponse, Trial, TrialId
from taximeter.store import locks
from taximeter.store.calls import read_calls
from taximeter.store.database import Database, NoStoreError, store_directory, to_json
from taximeter.store.loading import finished_trials, read_fingerprints
from taximeter.store.reader import NEWEST_FIRST
from taximeter.store.totals import OUTSIDE_TRIALS, seconds_so_far

_LATEST = f"""
SELECT id, verdict, started_at, seconds, group_id FROM runs
WHERE suite = ? AND kind = ? AND variant IS ? {NEWEST_FIRST} LIMIT 1
"""
_UNDECIDED = f"""
SELECT key, case_name, trial, request_key, content_type FROM calls LEFT JOIN saved_responses ON call_key = key
WHERE key IN (
    SELECT key FROM {OUTSIDE_TRIALS}
    UNION SELECT value FROM trials, json_each(call_keys) WHERE run_id = ? AND verdict = 'error'
) ORDER BY key
"""
_BODY = "SELECT CAST(body AS BLOB) FROM saved_responses WHERE call_key = ?"


@dataclass(frozen=True, slots=True, kw_only=True)
class Unfinished:
    """What the store has of a run that is to be resumed. While this is kept, no other process can resume it."""

    run: Run
    """With its id, its start and its seconds so far, and no cases."""
    fingerprints: Mapping[str, str]
    trials: list[Trial]
    """Those that passed or failed. Their traces stay readable even after their case is set aside."""
    saved_responses: Mapping[TrialId, list[tuple[Call, SavedResponse]]]
    """The paid responses of trials that errored or never finished, in the order in which they were asked for."""
    answered: Mapping[TrialId, list[Call]]
    """Those trials' calls that were not rejected, also where no response was saved: their tools may have run."""
    other_calls: list[Call]
    """Every stored call outside `trials`, lost ones and those in `saved_responses` included."""
    _reservation: locks.Lock = field(repr=False, compare=False)


def find_resumable(directory: Path | None, suite: str, kind: RunKind, variant: str | None = None) -> Unfinished | None:
    """The latest run of this suite, kind and variant, complete or not. Raises `UsageError` if it is still running."""
    try:
        database = Database.existing(store_directory(directory))
    except NoStoreError:
        return None
    with database.explaining(), database.transaction(write=True):
        if not (latest := database.row(_LATEST, (suite, kind, variant))):
            return None
        run_id, verdict, started_at, seconds, group = latest
        if not (reservation := locks.reserve(database.directory, run_id)):
            raise UsageError(
                f"run {run_id} of {suite} is still running in another process; let it end, or stop it, before resuming"
            )
    with database.reading():
        seconds = seconds if verdict else seconds_so_far(database, run_id)
        rows = database.rows(_UNDECIDED, (run_id, run_id))
        calls = read_calls(database, run_id, to_json([row[0] for row in rows]))
        saved_responses, answered = defaultdict(list), defaultdict(list)
        for call, (key, case, trial, request_key, content_type) in zip(calls, rows, strict=True):
            if trial is not None and not call.rejected:
                answered[TrialId(case, trial)].append(call)
            if request_key is not None:
                (body,) = database.execute(_BODY, (key,)).fetchone()  # `rows` would decode it
                saved_responses[TrialId(case, trial)].append((call, SavedResponse(request_key, content_type, body)))
        return Unfinished(
            run=Run(
                id=run_id, kind=kind, suite=suite, variant=variant, group=group, started_at=started_at, seconds=seconds
            ),
            fingerprints=read_fingerprints(database, run_id),
            trials=[trial for trial in finished_trials(database, run_id) if trial.verdict != "error"],
            saved_responses=dict(saved_responses),
            answered=dict(answered),
            other_calls=calls,
            _reservation=reservation,
        )
