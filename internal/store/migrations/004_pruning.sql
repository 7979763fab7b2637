ALTER TABLE receipts ADD COLUMN saved_at INTEGER NOT NULL DEFAULT 0;
UPDATE receipts SET saved_at = unixepoch();

CREATE INDEX members_by_team ON members (team);
CREATE INDEX runs_by_team ON runs (team);
CREATE INDEX patches_by_team ON patches (team);
