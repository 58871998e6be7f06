package ledger

import (
	"database/sql"
	"errors"
	"io"
	"os"
	"path/filepath"
)

var errChanged = errors.New("the file changed while it was read")

// absolute returns the path beside which SQLite keeps the write-ahead log.
func absolute(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// readDetached calls f on a ledger in a folder that cannot be written. SQLite
// cannot make its shared-memory file there, and so takes no lock. If somebody
// with more rights writes meanwhile, the result is errChanged.
func readDetached(path string, f func(*sql.DB) error) (err error) {
	before := stampsOf(path)
	defer func() {
		if stampsOf(path) != before {
			err = errChanged
		}
	}()
	source, options := path, "mode=ro&immutable=1"
	// An immutable database ignores its log, which holds the latest rows.
	if log := before[1]; log.size > 0 {
		dir, err := os.MkdirTemp("", "cacheon-ledger-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		source, options = filepath.Join(dir, "ledger"), "mode=ro"
		if err := errors.Join(copyFile(source, path), copyFile(source+"-wal", path+"-wal")); err != nil {
			return err
		}
	}
	db, err := connect(source, options)
	if err != nil {
		return err
	}
	defer db.Close()
	return f(db)
}

// A stamp changes when its file is written. A missing file has the zero stamp.
type stamp struct{ size, time int64 }

// stampsOf returns the stamps of a database and of its log.
func stampsOf(path string) (stamps [2]stamp) {
	for i, name := range []string{path, path + "-wal"} {
		if info, err := os.Stat(name); err == nil {
			stamps[i] = stamp{info.Size(), info.ModTime().UnixNano()}
		}
	}
	return stamps
}

func copyFile(to, from string) error {
	src, err := os.Open(from)
	if err != nil {
		return err
	}
	defer src.Close()
	dst, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(dst, src)
	return errors.Join(err, dst.Close())
}
