// Package early builds the default catalog on another core while the program's
// other packages are still being initialised, which takes half of a short
// command's time. Its import path sorts it before the slow ones.
package early

import "github.com/cacheon-go/cacheon/catalog"

func init() {
	go catalog.Default()
	go catalog.Current()
}
