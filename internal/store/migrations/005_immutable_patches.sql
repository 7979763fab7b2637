-- What text files held before a patch changed them, by git's name for that content.
-- Here and in patch_texts, long content is kept in parts, since SQLite copies a value whole.
CREATE TABLE patch_bases (
	id      TEXT NOT NULL,
	team    INTEGER NOT NULL,
	part    INTEGER NOT NULL,
	content BLOB NOT NULL,
	PRIMARY KEY (id, team, part)
) STRICT;
CREATE INDEX patch_bases_by_team ON patch_bases (team);

-- When each version of a workspace's own changes was last fetched or applied.
CREATE TABLE patch_deliveries (
	id     TEXT NOT NULL,
	digest TEXT NOT NULL,
	at     INTEGER NOT NULL,
	PRIMARY KEY (id, digest)
) STRICT;

-- The patch of each workspace that was last applied to a folder.
CREATE TABLE patch_applies (
	dir   TEXT NOT NULL,
	id    TEXT NOT NULL,
	data  TEXT NOT NULL,
	total TEXT NOT NULL, -- a digest in patch_texts
	PRIMARY KEY (dir, id)
) STRICT;

-- What a patch left out was only a note, and no note told those that built on it.
UPDATE patches AS heir SET data = json_set(data, '$.left_out', json(lacking.notes))
FROM (
	SELECT whole.id, json_group_array(DISTINCT note.value) AS notes
	FROM patches AS whole,
		json_each(json_insert(coalesce(whole.data -> 'chain', '[]'), '$[#]', whole.id)) AS link,
		patches AS part, json_each(part.data, '$.notes') AS note
	WHERE part.id = link.value AND note.value GLOB 'Left out, because *'
	GROUP BY whole.id
) AS lacking
WHERE heir.id = lacking.id;

-- Nothing can tell any more whether a file that an older patch deletes was moved.
UPDATE patches SET data = json_set(data, '$.notes', json_insert(coalesce(data -> 'notes', '[]'), '$[#]',
	'an older navrad stored this patch, so a file that it deletes may only have been moved to a path that git ignores'))
WHERE id IN (SELECT id FROM patch_texts WHERE instr(total, char(10) || 'deleted file mode '));

-- A row of patches was replaced whenever its workspace changed. It becomes two: the
-- workspace's record, and a patch that never changes and is named by its digest.
DROP INDEX patches_by_team;
ALTER TABLE patches RENAME TO workspaces;
CREATE INDEX workspaces_by_team ON workspaces (team);
ALTER TABLE patch_texts RENAME TO old_texts;

CREATE TABLE patches (
	digest TEXT NOT NULL,
	team   INTEGER NOT NULL,
	data   TEXT NOT NULL,
	PRIMARY KEY (digest, team)
) STRICT;
CREATE INDEX patches_by_team ON patches (team);

CREATE TABLE patch_texts (
	digest TEXT NOT NULL,
	team   INTEGER NOT NULL,
	part   INTEGER NOT NULL,
	text   TEXT NOT NULL,
	PRIMARY KEY (digest, team, part)
) STRICT;
CREATE INDEX patch_texts_by_team ON patch_texts (team);

CREATE TABLE converted (id TEXT PRIMARY KEY, team INTEGER, own TEXT, total TEXT, data TEXT, digest TEXT) STRICT;
INSERT INTO converted (id, team, own, total)
SELECT id, team, nullif(navrad_digest(CAST(own AS BLOB)), ''), nullif(navrad_digest(CAST(total AS BLOB)), '')
FROM workspaces LEFT JOIN old_texts USING (id);

INSERT OR IGNORE INTO patch_texts
SELECT new.own, team, 0, old.own FROM converted AS new JOIN old_texts AS old USING (id) WHERE new.own NOTNULL;
INSERT OR IGNORE INTO patch_texts
SELECT new.total, team, 0, old.total FROM converted AS new JOIN old_texts AS old USING (id) WHERE new.total NOTNULL;

-- So that fetching a run's patch counts as fetching those of its tasks.
UPDATE workspaces SET data = json_set(data, '$.chain_digests', json((
	SELECT json_group_object(part.id, part.own)
	FROM json_each(workspaces.data, '$.chain') AS link JOIN converted AS part ON part.id = link.value)))
WHERE id GLOB 'run-*';

UPDATE converted SET data = json_patch(
	json_remove(w.data, '$.id', '$.name', '$.team', '$.member', '$.inherited', '$.tree', '$.dirty', '$.saved_at'),
	json_object('own', own, 'total', total))
FROM workspaces AS w WHERE w.id = converted.id;
UPDATE converted SET digest = navrad_digest(CAST(data AS BLOB));
INSERT OR IGNORE INTO patches SELECT digest, team, data FROM converted;

UPDATE workspaces SET data = json_set(data, '$.incomplete', json('true')) WHERE data -> 'left_out' NOTNULL;
UPDATE workspaces SET data = json_remove(data, '$.member') WHERE id GLOB 'team-*';
UPDATE workspaces SET data = json_set(json_remove(workspaces.data, '$.notes', '$.left_out'), '$.patch', digest)
FROM converted WHERE converted.id = workspaces.id;

-- Only an attempt counted the files that it had changed.
UPDATE run_tasks SET data = json_set(data, '$.files_changed', latest.files)
FROM (
	SELECT data ->> 'patch' AS workspace, data ->> 'files_changed' AS files, max(number)
	FROM attempts WHERE ended GROUP BY member, data ->> 'patch'
) AS latest
WHERE latest.workspace = run_tasks.data ->> 'artifact' AND latest.files NOTNULL;

-- These are yet to be captured whole, so what names them must get their latest patch, and not this one.
DELETE FROM converted WHERE id IN (
	SELECT id FROM workspaces WHERE data ->> 'tree' NOTNULL AND (data ->> 'dirty' OR data ->> 'incomplete'));

-- Only the last attempt in a workspace ended with the patch that it holds.
UPDATE attempts SET data = json_set(attempts.data, '$.patch_digest', digest)
FROM converted WHERE converted.id = attempts.data ->> 'patch' AND ended
AND (member, number) IN (SELECT member, max(number) FROM attempts WHERE ended GROUP BY member, data ->> 'patch');
UPDATE run_tasks SET data = json_set(run_tasks.data, '$.artifact', converted.id || '@' || digest)
FROM converted WHERE converted.id = run_tasks.data ->> 'artifact';
UPDATE runs SET data = json_set(runs.data, '$.patch_digest', digest)
FROM converted WHERE converted.id = runs.data ->> 'patch';

DROP TABLE converted;
DROP TABLE old_texts;

-- A pause used to be kept on the attempts that were under way.
UPDATE members SET data = json_set(data, '$.paused', json('true'))
WHERE id IN (SELECT member FROM attempts WHERE NOT ended AND data ->> 'pause');

-- What each run has merged, in order.
CREATE TABLE merges (
	run   INTEGER NOT NULL,
	place INTEGER NOT NULL,
	data  TEXT NOT NULL,
	PRIMARY KEY (run, place)
) STRICT;

-- A branch looks up the attempt and the task of each of its commits.
CREATE INDEX attempts_by_workspace ON attempts (member, data ->> 'patch', number);
CREATE INDEX run_tasks_by_id ON run_tasks (run, data ->> 'id');

-- A task's output comes last in its row, so that a run's status is read without it.
ALTER TABLE run_tasks ADD COLUMN output TEXT NOT NULL DEFAULT '';
UPDATE run_tasks SET output = data ->> 'output', data = json_remove(data, '$.output') WHERE data ->> 'output' NOTNULL;

-- Likewise the answer of a run that has ended, which may be all of its tasks' outputs together.
ALTER TABLE runs ADD COLUMN answer TEXT NOT NULL DEFAULT '';
UPDATE runs SET answer = data ->> '$.state.output', data = json_remove(data, '$.state.output')
WHERE ended AND data ->> '$.state.output' NOTNULL;
