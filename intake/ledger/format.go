package ledger

import (
	"context"
	"embed"
	"fmt"
)

const (
	applicationID = 0x43414348 // "CACH"
	schemaVersion = 2
)

// The file N.sql takes a ledger from format N-1 to format N. Format 0 is a blank database.
//
//go:embed schema/*.sql
var schema embed.FS

// identify returns the format of a ledger, and refuses a foreign database.
func identify(ctx context.Context, q querier) (version int, err error) {
	var id, objects int
	err = q.QueryRowContext(ctx, `SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&id, &version, &objects)
	switch {
	case err != nil:
		return 0, err
	case id == 0 && version == 0 && objects == 0:
		return 0, nil
	case id != applicationID || version < 1:
		return 0, ErrNotLedger
	case version > schemaVersion:
		return 0, fmt.Errorf("%w: its format is version %d and this release reads %d", ErrNewerFormat, version, schemaVersion)
	}
	return version, nil
}

// prepare checks the file, and brings one that is to be written to the current
// format. A reader needs only the tables of format 1, so it changes nothing.
func (l *Ledger) prepare(ctx context.Context, write bool) error {
	version, err := within(ctx, l, readOnly, func(t *txn) (int, error) { return identify(ctx, t.tx) })
	switch {
	case err != nil:
		return err
	case version == 0 && !write:
		return fmt.Errorf("%w: it is empty", ErrNotLedger)
	case !write:
		return nil
	case version < schemaVersion:
		if err := l.transact(ctx, nil, (*txn).migrate); err != nil {
			return err
		}
	}
	_, err = l.db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
	return err
}

// migrate applies every missing step in one transaction, so that a killed
// process leaves the old format or the new, and nothing between.
func (t *txn) migrate() error {
	version, err := identify(t.ctx, t.tx) // Another process may have been quicker.
	for ; err == nil && version < schemaVersion; version++ {
		var step []byte
		if step, err = schema.ReadFile(fmt.Sprintf("schema/%d.sql", version+1)); err == nil {
			_, err = t.tx.ExecContext(t.ctx, fmt.Sprintf("%sPRAGMA application_id = %d; PRAGMA user_version = %d;", step, applicationID, version+1))
		}
	}
	return err
}
