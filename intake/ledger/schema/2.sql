-- The settings of intake.Rules that every call must bring. The latest row with
-- a name is in force.
CREATE TABLE settings (
	n     INTEGER PRIMARY KEY,
	time  TEXT NOT NULL,
	name  TEXT NOT NULL,
	value TEXT NOT NULL
) STRICT;
CREATE TRIGGER settings_no_update BEFORE UPDATE ON settings BEGIN SELECT RAISE(ABORT, 'settings are append-only'); END;
CREATE TRIGGER settings_no_delete BEFORE DELETE ON settings BEGIN SELECT RAISE(ABORT, 'settings are append-only'); END;

-- Format 1 kept one setting, in the evidence of each submission. Its commonest
-- value is pinned. The first call that brings the others pins those.
INSERT INTO settings (time, name, value)
SELECT strftime('%Y-%m-%dT%H:%M:%SZ', 'now'), 'parity', iif(evidence ->> 'parity', 'true', 'false')
FROM history WHERE cause = 'submit' AND json_valid(evidence)
GROUP BY 3 ORDER BY count(*) DESC, min(n) LIMIT 1;

-- Each time that a worker has taken a submission. Times are Unix milliseconds, and
-- parent is the JSON list of the arena's winners at the start. ended is empty
-- while the worker may answer, and then finished, returned, lapsed or superseded.
CREATE TABLE leases (
	n      INTEGER PRIMARY KEY,
	token  TEXT NOT NULL UNIQUE,
	seq    INTEGER NOT NULL REFERENCES submissions,
	worker TEXT NOT NULL,
	taken  INTEGER NOT NULL,
	until  INTEGER NOT NULL,
	parent TEXT NOT NULL,
	ended  TEXT NOT NULL
) STRICT;
CREATE INDEX leases_by_submission ON leases (seq);
CREATE UNIQUE INDEX leases_open ON leases (seq) WHERE ended = '';

-- When, by the clock, the source of a submission becomes public. It serves where
-- blocks do not tell: a result that stated none (on_chain is 0), or a later
-- submission with no arrival. A row goes once the submission's state says so.
CREATE TABLE disclosures (
	seq      INTEGER PRIMARY KEY REFERENCES submissions,
	on_chain INTEGER NOT NULL,
	due      INTEGER NOT NULL
) STRICT;
CREATE INDEX disclosures_by_time ON disclosures (on_chain, due);

-- The submissions that each arena has crowned, by the arena's name.
CREATE TABLE crowns (
	arena TEXT NOT NULL,
	n     INTEGER NOT NULL,
	seq   INTEGER NOT NULL REFERENCES submissions,
	PRIMARY KEY (arena, n)
) STRICT, WITHOUT ROWID;

-- The queue from which workers take.
CREATE INDEX submissions_waiting ON submissions (block, event, subindex, author, hash)
WHERE status IN ('published', 'promoted', 'reproduction_pending');
