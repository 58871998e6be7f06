-- One row per submission: its current disposition, in columns for plain SQL,
-- and its whole state as the JSON of intake.Submission.
CREATE TABLE submissions (
	seq      INTEGER PRIMARY KEY,
	id       TEXT NOT NULL UNIQUE,
	author   TEXT NOT NULL,
	block    INTEGER NOT NULL,
	event    INTEGER NOT NULL,
	subindex INTEGER NOT NULL,
	hash     TEXT NOT NULL,
	payment  TEXT NOT NULL,
	target   TEXT NOT NULL,
	arena    TEXT NOT NULL,
	status   TEXT NOT NULL,
	decision TEXT NOT NULL,
	reason   TEXT NOT NULL,
	charged  INTEGER NOT NULL,
	speedup  TEXT NOT NULL,
	state    TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX submissions_by_arrival ON submissions (block, event, subindex, author, hash);
CREATE INDEX submissions_by_hash ON submissions (hash);

-- The copydetect fingerprint of each submission that has copy priority.
CREATE TABLE fingerprints (
	seq  INTEGER PRIMARY KEY REFERENCES submissions,
	data BLOB NOT NULL
) STRICT;

-- The inverted index over the fingerprints' keys, earliest arrival first.
CREATE TABLE postings (
	key      INTEGER NOT NULL,
	block    INTEGER NOT NULL,
	event    INTEGER NOT NULL,
	subindex INTEGER NOT NULL,
	seq      INTEGER NOT NULL,
	PRIMARY KEY (key, block, event, subindex, seq)
) STRICT, WITHOUT ROWID;

-- Every disposition that a submission has had, with what led to it.
CREATE TABLE history (
	n        INTEGER PRIMARY KEY,
	seq      INTEGER NOT NULL REFERENCES submissions,
	time     TEXT NOT NULL,
	cause    TEXT NOT NULL,
	status   TEXT NOT NULL,
	decision TEXT NOT NULL,
	reason   TEXT NOT NULL,
	charged  INTEGER NOT NULL,
	detail   TEXT NOT NULL,
	evidence TEXT NOT NULL
) STRICT;
CREATE INDEX history_by_submission ON history (seq);
CREATE TRIGGER history_no_update BEFORE UPDATE ON history BEGIN SELECT RAISE(ABORT, 'history is append-only'); END;
CREATE TRIGGER history_no_delete BEFORE DELETE ON history BEGIN SELECT RAISE(ABORT, 'history is append-only'); END;

-- The key of each call that had one, with a digest of what it asked.
CREATE TABLE calls (
	key     TEXT PRIMARY KEY,
	request TEXT NOT NULL,
	seq     INTEGER NOT NULL REFERENCES submissions
) STRICT, WITHOUT ROWID;
