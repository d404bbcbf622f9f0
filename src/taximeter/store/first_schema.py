"""The tables of format 1, from which every store starts. `migrations.py` has what was added since."""

FIRST_SCHEMA = """
CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    suite TEXT NOT NULL,
    verdict TEXT,
    stop_cause TEXT,
    stop_message TEXT,
    notes TEXT NOT NULL DEFAULT '[]',
    keeps_text INTEGER NOT NULL,
    started_at REAL NOT NULL,
    last_started_at REAL NOT NULL,
    seconds REAL NOT NULL,
    cases INTEGER,
    cases_passed INTEGER,
    passes INTEGER,
    failures INTEGER,
    cost TEXT,
    spent TEXT,
    calls INTEGER,
    unknown_calls INTEGER,
    dollars REAL AS (CAST(cost AS REAL))
);
CREATE INDEX runs_by_time ON runs (last_started_at);

CREATE TABLE cases (
    run_id TEXT NOT NULL,
    name TEXT NOT NULL,
    position INTEGER NOT NULL,
    fingerprint TEXT,
    verdict TEXT,
    tags TEXT NOT NULL DEFAULT '[]',
    known_failing INTEGER NOT NULL DEFAULT 0,
    explanation TEXT NOT NULL DEFAULT '',
    diagnosis TEXT NOT NULL DEFAULT '[]',
    before_passed INTEGER,
    before_trials INTEGER,
    before_cost_per_trial TEXT,
    PRIMARY KEY (run_id, name)
);

CREATE TABLE trials (
    run_id TEXT NOT NULL,
    case_name TEXT NOT NULL,
    trial INTEGER NOT NULL,
    verdict TEXT NOT NULL,
    started_at REAL NOT NULL,
    seconds REAL NOT NULL,
    cost TEXT NOT NULL,
    spent TEXT NOT NULL,
    calls INTEGER NOT NULL,
    unknown_calls INTEGER NOT NULL,
    call_keys TEXT NOT NULL,
    turns TEXT NOT NULL,
    complaints TEXT NOT NULL,
    traceback TEXT,
    dollars REAL AS (CAST(cost AS REAL)),
    PRIMARY KEY (run_id, case_name, trial)
);

CREATE TABLE calls (
    key INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL,
    id TEXT NOT NULL,
    case_name TEXT,
    trial INTEGER,
    in_trial INTEGER NOT NULL DEFAULT 0,
    agent TEXT,
    model TEXT,
    cost TEXT,
    replayed INTEGER,
    rejected INTEGER,
    complete INTEGER,
    started_at REAL,
    seconds REAL,
    first_chunk_seconds REAL,
    input_tokens INTEGER,
    cache_read_tokens INTEGER,
    cache_write_tokens INTEGER,
    output_tokens INTEGER,
    reasoning_tokens INTEGER,
    parent_id TEXT,
    parent_tool_call_id TEXT,
    turn INTEGER,
    attribution TEXT,
    provider TEXT,
    api TEXT,
    status INTEGER,
    stop_reason TEXT,
    raw_stop_reason TEXT,
    compacted INTEGER,
    response_id TEXT,
    priced_as TEXT,
    system_key INTEGER,
    tools_key INTEGER,
    history_key INTEGER,
    rates TEXT,
    usage TEXT,
    settings TEXT,
    error TEXT,
    text TEXT,
    reasoning TEXT,
    dollars REAL AS (CAST(cost AS REAL))
);
CREATE UNIQUE INDEX calls_by_id ON calls (run_id, id);
CREATE INDEX calls_outside_trials ON calls (run_id, case_name, trial) WHERE in_trial = 0;

CREATE TABLE tool_calls (
    call_key INTEGER NOT NULL,
    position INTEGER NOT NULL,
    id TEXT,
    name TEXT,
    is_error INTEGER,
    arguments TEXT,
    result TEXT,
    PRIMARY KEY (call_key, position)
) WITHOUT ROWID;

CREATE TABLE history (
    key INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL,
    previous_key INTEGER NOT NULL,
    message_key INTEGER NOT NULL,
    UNIQUE (run_id, previous_key, message_key)
);

CREATE TABLE messages (
    key INTEGER PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    role TEXT,
    tool_call_id TEXT,
    is_error INTEGER,
    tool_calls TEXT,
    attachments TEXT,
    text TEXT
);

CREATE TABLE contents (
    key INTEGER PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    text TEXT NOT NULL
);

CREATE TABLE content_uses (
    content_key INTEGER NOT NULL,
    run_id TEXT NOT NULL,
    PRIMARY KEY (run_id, content_key)
) WITHOUT ROWID;
CREATE INDEX content_uses_by_content ON content_uses (content_key);

CREATE TABLE receipts (
    call_key INTEGER PRIMARY KEY,
    request_key TEXT NOT NULL,
    content_type TEXT NOT NULL,
    body TEXT NOT NULL
);

CREATE TABLE pruning (run_id TEXT PRIMARY KEY)
"""
