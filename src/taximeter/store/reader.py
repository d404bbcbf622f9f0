"""Reads stored runs. Nothing here creates a store."""

import json
from pathlib import Path
from typing import Any, Self

from taximeter.errors import UsageError, did_you_mean
from taximeter.records import Run, RunSummary
from taximeter.store import locks
from taximeter.store.database import Database, store_directory
from taximeter.store.loading import load_run, read_fingerprints
from taximeter.store.totals import COST_COLUMNS, agent_models, read_cost, run_totals

NEWEST_FIRST = "ORDER BY last_started_at DESC, rowid DESC"

_SUMMARIES = f"""
SELECT id, kind, suite, verdict, started_at, variant, group_id, models,
    EXISTS (SELECT 1 FROM cases WHERE run_id = runs.id AND measured),
    cases, cases_passed, passes, failures, {COST_COLUMNS}
FROM runs WHERE suite = coalesce(?, suite) AND group_id IS coalesce(?, group_id) {NEWEST_FIRST} LIMIT ?
"""
_MOST_NAMED = 5


class Store:
    """The runs in one directory. A resumed run counts as new from when it was resumed."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.page = database.directory / "view.html"
        """One file that each `view` replaces, so that copies of runs do not pile up."""

    @classmethod
    def open(cls, directory: Path | None = None) -> Self:
        """Raises `UsageError` if there is no store, or it is corrupt or from a newer version."""
        return cls(Database.existing(store_directory(directory)))

    def runs(self, limit: int = 20, suite: str | None = None, group: str | None = None) -> list[RunSummary]:
        """Newest first. `group` keeps only the variants of one comparison."""
        with self.database.reading():
            rows = self.database.rows(_SUMMARIES, (suite, group, min(limit, 1 << 62)))
            return [self._summary(*row) for row in rows]

    def load(self, ref: str | None = None) -> Run:
        """By id or the start of one; None or "last" is the latest. Calls are read from disk when they are used."""
        with self.database.reading():
            return load_run(self.database, self._resolve(ref))

    def resolve(self, ref: str | None) -> str:
        """The id of the run that `load` would give."""
        with self.database.reading():
            return self._resolve(ref)

    def ids(self) -> list[str]:
        """Newest first."""
        with self.database.reading():
            return self._ids()

    def names_a_run(self, ref: str) -> bool:
        return bool(_matches(ref, self.ids()))

    def fingerprints(self, run_id: str) -> dict[str, str]:
        with self.database.reading():
            return read_fingerprints(self.database, run_id)

    def keeps_text(self, run_id: str) -> bool:
        """If not, a check of what was said would be looking at placeholders."""
        with self.database.reading():
            return bool(self.database.row("SELECT 1 FROM runs WHERE id = ? AND keeps_text", (run_id,)))

    def calls_stored_elsewhere(self, run_id: str) -> int:
        """How many of this run's calls another run holds too."""
        find = """
        SELECT count(DISTINCT id) FROM calls
        WHERE run_id != ? AND run_id NOT IN pruning AND id IN (SELECT id FROM calls WHERE run_id = ?)
        """
        with self.database.reading():
            return int(self.database.row(find, (run_id, run_id))[0])

    def is_running(self, run_id: str) -> bool:
        return locks.is_held(self.database.directory, run_id)

    def _ids(self) -> list[str]:
        return [run_id for (run_id,) in self.database.rows(f"SELECT id FROM runs {NEWEST_FIRST}")]

    def _resolve(self, ref: str | None) -> str:
        ids = self._ids()
        found = _matches(ref, ids)
        if len(found) == 1:
            return found[0]
        if found:
            named = ", ".join(found[:_MOST_NAMED]) + (", ..." if len(found) > _MOST_NAMED else "")
            raise UsageError(f"{ref!r} begins the ids of {len(found)} runs: {named}")
        if ref is None or not ids:
            raise UsageError(f"no runs are stored in {self.database.directory}")
        raise UsageError(f"no stored run {ref!r}{did_you_mean(ref, [*ids, 'last']) or '; `taximeter runs` lists them'}")

    def _summary(self, *row: Any) -> RunSummary:
        run_id, kind, suite, verdict, started_at, variant, group, models, measured, *totals = row
        cases, cases_passed, passes, failures, *cost = totals if verdict else run_totals(self.database, run_id)
        return RunSummary(
            id=run_id,
            kind=kind,
            suite=suite,
            verdict=verdict,
            started_at=started_at,
            cases=cases,
            cases_passed=cases_passed,
            passes=passes,
            failures=failures,
            cost=read_cost(*cost),
            variant=variant,
            group=group,
            models=tuple(json.loads(models) if verdict else agent_models(self.database, run_id)),
            measured=bool(measured) and failures > 0,
        )


def _matches(ref: str | None, ids: list[str]) -> list[str]:
    if ref is None or ref == "last":
        return ids[:1]
    return [ref] if ref in ids else [run_id for run_id in ids if ref and run_id.startswith(ref.lower())]
