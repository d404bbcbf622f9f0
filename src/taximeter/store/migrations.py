"""Brings an older store up to date. A store's format is its place in `FORMATS`, and a released format never changes.

The wording that these steps look for is that of the release which wrote the store, so it is spelled out here.
"""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from taximeter.store.first_schema import FIRST_SCHEMA

_CRASH = re.compile(r"(turn \d+: )?the agent (raised |gave no reply|timed out after |took longer than its )")
_WORST_FIRST = ("unnoticed", "undecided", "noticed")


class Migratable(Protocol):
    """What a migration may do to a store."""

    def execute(self, sql: str, values: Sequence[object] = ()) -> object: ...

    def rows(self, sql: str, values: Sequence[object] = ()) -> list[Any]: ...


def _run(database: Migratable, script: str) -> None:
    # `executescript` would commit, and a migration must be all or nothing.
    for statement in script.split(";"):
        database.execute(statement)


def create_tables(database: Migratable) -> None:
    _run(database, FIRST_SCHEMA)


def add_roles(database: Migratable) -> None:
    """A judge had no parent, unlike a subagent of that name, and only runs with checks had one."""
    _run(
        database,
        """
        ALTER TABLE calls ADD COLUMN role TEXT NOT NULL DEFAULT 'agent';
        WITH RECURSIVE judges (key, run_id, id) AS (
            SELECT key, run_id, id FROM calls
            WHERE agent = 'judge' AND parent_id IS NULL AND parent_tool_call_id IS NULL
                AND run_id NOT IN (SELECT id FROM runs WHERE kind IN ('chat', 'trace'))
            UNION SELECT child.key, child.run_id, child.id FROM judges JOIN children AS child
                ON (child.run_id, child.parent_id) = (judges.run_id, judges.id)
        ), children AS (SELECT DISTINCT key, run_id, id, parent_id FROM calls WHERE parent_id IS NOT NULL)
        UPDATE calls SET role = 'judge' WHERE key IN (SELECT key FROM judges)
        """,
    )


def add_gaps(database: Migratable) -> None:
    _run(
        database,
        """
        ALTER TABLE calls ADD COLUMN gaps TEXT NOT NULL DEFAULT '[]';
        UPDATE calls SET gaps = '["request","reply"]'
        WHERE history_key IS NULL AND run_id IN (SELECT id FROM runs WHERE NOT keeps_text)
        """,
    )


def add_cache_breakpoints(database: Migratable) -> None:
    database.execute("ALTER TABLE calls ADD COLUMN cache_breakpoints TEXT")


def add_provider_tools_and_changed_results(database: Migratable) -> None:
    _run(
        database,
        """
        ALTER TABLE tool_calls ADD COLUMN by_provider INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE tool_calls ADD COLUMN original_result TEXT
        """,
    )


def add_check_results(database: Migratable) -> None:
    _run(
        database,
        """
        ALTER TABLE trials ADD COLUMN ended_by TEXT;
        ALTER TABLE trials ADD COLUMN notes TEXT NOT NULL DEFAULT '[]';
        CREATE TABLE checks (
            run_id TEXT NOT NULL,
            case_name TEXT NOT NULL,
            trial INTEGER NOT NULL,
            position INTEGER NOT NULL,
            name TEXT NOT NULL,
            turn INTEGER,
            verdict TEXT NOT NULL,
            reason TEXT NOT NULL,
            PRIMARY KEY (run_id, case_name, trial, position)
        )
        """,
    )


def flag_crashes(database: Migratable) -> None:
    for key, stored in database.rows("SELECT rowid, complaints FROM trials WHERE instr(complaints, 'the agent ')"):
        complaints = [{**each, "crash": bool(_CRASH.match(each["text"]))} for each in json.loads(stored)]
        database.execute("UPDATE trials SET complaints = ? WHERE rowid = ?", (json.dumps(complaints), key))


def add_audit_findings(database: Migratable) -> None:
    """An audit kept each finding as a note, and each sabotaged trial's outcome as its case's explanation."""
    database.execute("ALTER TABLE runs ADD COLUMN findings TEXT NOT NULL DEFAULT '[]'")
    for run_id, notes in database.rows("SELECT id, notes FROM runs WHERE kind = 'audit'"):
        cases = database.rows(
            """
            SELECT name, explanation, coalesce(complaints, '[]') FROM cases
            LEFT JOIN trials ON (trials.run_id, case_name) = (cases.run_id, name)
            WHERE cases.run_id = ? AND explanation LIKE 'sabotage %' ORDER BY position
            """,
            (run_id,),
        )
        findings = [_finding(note, cases) for note in json.loads(notes) if note.partition(": ")[0] in _WORST_FIRST]
        findings.sort(key=lambda finding: _WORST_FIRST.index(finding["outcome"]))
        database.execute("UPDATE runs SET findings = ? WHERE id = ?", (json.dumps(findings), run_id))


def _finding(note: str, cases: list[tuple[str, str, str]]) -> dict[str, Any]:
    heading, *advice = note.split("\n")
    outcome, _, sabotage = heading.partition(": ")
    own = [
        (name, explanation.removeprefix("sabotage ").replace(" ", "_"), json.loads(complaints))
        for name, explanation, complaints in cases
        if name.startswith(f"[{sabotage}] ")
    ]
    crashed = any(complaints and complaints[0].get("crash") for _, result, complaints in own if result == "noticed")
    listed = [(name, result) for name, result, _ in own]
    return {"sabotage": sabotage, "outcome": outcome, "crashed": crashed, "advice": advice, "cases": listed}


def add_variants_and_models(database: Migratable) -> None:
    _run(
        database,
        """
        ALTER TABLE runs ADD COLUMN variant TEXT;
        ALTER TABLE runs ADD COLUMN group_id TEXT;
        ALTER TABLE runs ADD COLUMN models TEXT;
        UPDATE runs SET models = (
            SELECT json_group_array(model) FROM (
                SELECT model FROM calls
                WHERE run_id = runs.id AND role = 'agent' AND NOT rejected AND typeof(model) = 'text' AND model != ''
                    AND api NOT LIKE '%embeddings'
                GROUP BY model ORDER BY min(key)
            )
        ) WHERE verdict IS NOT NULL
        """,
    )


def add_measured_cases(database: Migratable) -> None:
    """Only a pass rate of zero lets a case pass when none of its trials did."""
    _run(
        database,
        """
        ALTER TABLE cases ADD COLUMN measured INTEGER NOT NULL DEFAULT 0;
        UPDATE cases SET measured = 1 WHERE verdict = 'pass' AND before_trials IS NULL
        AND run_id IN (SELECT id FROM runs WHERE kind IN ('eval', 'grade')) AND (
            SELECT max(verdict = 'fail') AND NOT max(verdict = 'pass') FROM trials
            WHERE run_id = cases.run_id AND case_name = name
        )
        """,
    )


def rename_saved_responses(database: Migratable) -> None:
    database.execute("ALTER TABLE receipts RENAME TO saved_responses")


def add_unique_calls(database: Migratable) -> None:
    """`grade` and `import` store calls that another run may hold too.

    The copy that counts is the metered one, or else the newest that has a price.
    """
    database.execute(
        """
        CREATE VIEW unique_calls AS
        SELECT * FROM calls WHERE run_id NOT IN pruning AND key NOT IN (
            SELECT key FROM (
                SELECT key, row_number() OVER (
                    PARTITION BY calls.id
                    ORDER BY kind = 'grade' AND replayed, kind = 'import', calls.cost IS NULL, key DESC
                ) AS copy
                FROM calls JOIN runs ON runs.id = run_id
                WHERE calls.id IN (
                    SELECT id FROM calls WHERE run_id IN (SELECT id FROM runs WHERE kind IN ('grade', 'import'))
                )
            ) WHERE copy > 1
        )
        """
    )


FORMATS: tuple[tuple[Callable[[Migratable], None], ...], ...] = (
    (create_tables,),
    (
        add_roles,
        add_gaps,
        add_cache_breakpoints,
        add_provider_tools_and_changed_results,
        add_check_results,
        flag_crashes,
        add_audit_findings,
        add_variants_and_models,
        add_measured_cases,
        rename_saved_responses,
        add_unique_calls,
    ),
)
"""The migrations that lead to each format from the one before, in order."""
