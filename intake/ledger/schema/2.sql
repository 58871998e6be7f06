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
