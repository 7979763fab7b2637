-- Columns are what rows are found by, and texts too large to keep in memory.
-- The rest of a row is the JSON in its data column: see records.go.

CREATE TABLE instance (id TEXT NOT NULL) STRICT;
INSERT INTO instance VALUES (lower(hex(randomblob(6))));

CREATE TABLE leads (
	id         TEXT PRIMARY KEY,
	data       TEXT NOT NULL,
	revoked_at TEXT
) STRICT;

CREATE TABLE accounts (
	lead TEXT PRIMARY KEY,
	data TEXT NOT NULL
) STRICT;

-- AUTOINCREMENT remembers the highest id even if its row goes, so none is reused.
CREATE TABLE teams (
	id   INTEGER PRIMARY KEY AUTOINCREMENT,
	data TEXT NOT NULL
) STRICT;

CREATE TABLE members (
	id   INTEGER PRIMARY KEY AUTOINCREMENT,
	team INTEGER NOT NULL,
	data TEXT NOT NULL
) STRICT;

CREATE TABLE attempts (
	member INTEGER NOT NULL,
	number INTEGER NOT NULL,
	ended  INTEGER NOT NULL,
	data   TEXT NOT NULL,
	PRIMARY KEY (member, number)
) STRICT;
CREATE INDEX attempts_unended ON attempts (member, number) WHERE NOT ended;

CREATE TABLE texts (
	member INTEGER NOT NULL,
	number INTEGER NOT NULL,
	kind   TEXT NOT NULL CHECK (kind IN ('task', 'output')),
	body   TEXT NOT NULL,
	PRIMARY KEY (member, number, kind)
) STRICT;

CREATE TABLE turns (
	seq    INTEGER PRIMARY KEY,
	member INTEGER NOT NULL,
	number INTEGER NOT NULL,
	data   TEXT NOT NULL
) STRICT;
CREATE INDEX turns_by_attempt ON turns (member, number);

CREATE TABLE entries (
	team  INTEGER NOT NULL,
	key   TEXT NOT NULL,
	data  TEXT NOT NULL,
	value TEXT NOT NULL,
	PRIMARY KEY (team, key)
) STRICT;

CREATE TABLE cursors (
	team   INTEGER NOT NULL,
	reader TEXT NOT NULL,
	data   TEXT NOT NULL,
	PRIMARY KEY (team, reader)
) STRICT;

CREATE TABLE receipts (
	caller TEXT NOT NULL,
	key    TEXT NOT NULL,
	data   TEXT NOT NULL,
	PRIMARY KEY (caller, key)
) STRICT;

CREATE TABLE model_use (
	model      TEXT NOT NULL,
	kind       TEXT NOT NULL,
	calls      INTEGER NOT NULL,
	latency_ms INTEGER NOT NULL,
	attempts   INTEGER NOT NULL,
	successes  INTEGER NOT NULL,
	PRIMARY KEY (model, kind)
) STRICT;

CREATE TABLE events (
	seq  INTEGER PRIMARY KEY AUTOINCREMENT,
	team TEXT NOT NULL,
	data TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_team ON events (team, seq);
