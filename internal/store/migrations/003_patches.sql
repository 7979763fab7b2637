CREATE TABLE patches (
	id       TEXT PRIMARY KEY,
	team     INTEGER NOT NULL,
	saved_at INTEGER NOT NULL,
	data     TEXT NOT NULL
) STRICT;

CREATE TABLE patch_texts (
	id    TEXT PRIMARY KEY,
	own   TEXT NOT NULL,
	total TEXT NOT NULL
) STRICT;
