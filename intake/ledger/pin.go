package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cacheon-go/cacheon/copydetect"
	"github.com/cacheon-go/cacheon/intake"
)

// Pin makes the [intake.Rules.Settings] of rules those that later calls must
// bring, as when the library has grown. It returns the names of those that
// changed. No recorded disposition changes.
//
// Parity cannot be changed, since the two modes record different things.
func (l *Ledger) Pin(ctx context.Context, rules intake.Rules) (changed []string, err error) {
	settings, err := rules.Settings()
	if err != nil {
		return nil, err
	}
	return within(ctx, l, nil, func(t *txn) (changed []string, _ error) {
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			switch old, err := t.pinned(name, settings[name]); {
			case err != nil:
				return nil, err
			case old == settings[name]:
			case name == "parity":
				return nil, otherRules(name, old, settings[name])
			default:
				if err := t.pin(name, settings[name]); err != nil {
					return nil, err
				}
				changed = append(changed, name)
			}
		}
		return changed, nil
	})
}

// under runs a writing transaction as [within] does, after checking that the rules have the
// ledger's pinned settings.
func under[T any](ctx context.Context, l *Ledger, rules intake.Rules, findsCopies bool, f func(*txn) (T, error)) (zero T, _ error) {
	settings, err := settingsOf(rules, findsCopies)
	if err != nil {
		return zero, err
	}
	return within(ctx, l, nil, func(t *txn) (T, error) {
		if err := t.checkPins(settings); err != nil {
			return zero, err
		}
		return f(t)
	})
}

// settingsOf returns the settings that bear on a call. Those that name code matter
// only to one that looks for copies.
func settingsOf(rules intake.Rules, findsCopies bool) (map[string]string, error) {
	if findsCopies {
		return rules.Settings()
	}
	rules.Copies = copydetect.Options{}
	settings, err := rules.Settings()
	maps.DeleteFunc(settings, func(name, _ string) bool { return name == "public" || name == "library" || name == "references" })
	return settings, err
}

// checkPins refuses settings that are not the ledger's.
func (t *txn) checkPins(settings map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if old, err := t.pinned(name, settings[name]); err != nil {
			return err
		} else if old != settings[name] {
			return otherRules(name, old, settings[name])
		}
	}
	return nil
}

// pinned returns the stored value of a setting. If there is none yet, it stores the value
// given.
func (t *txn) pinned(name, given string) (value string, err error) {
	err = t.tx.QueryRowContext(t.ctx, "SELECT value FROM settings WHERE name = ? ORDER BY n DESC LIMIT 1", name).Scan(&value)
	if errors.Is(err, sql.ErrNoRows) {
		return given, t.pin(name, given)
	}
	return value, err
}

func (t *txn) pin(name, value string) error {
	_, err := t.tx.ExecContext(t.ctx, "INSERT INTO settings (time, name, value) VALUES (?, ?, ?)", now(), name, value)
	return err
}

func otherRules(name, pinned, given string) error {
	fix := "give the same on every call, or change it on purpose with `cacheon intake pin` (Ledger.Pin)"
	if name == "parity" {
		fix = "a ledger takes --parity on every call or on none"
	}
	return fmt.Errorf("%w: its setting %s is %.16s, and this call's is %.16s; %s", ErrOtherRules, name, pinned, given, fix)
}
