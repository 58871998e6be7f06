package readfile

import (
	"regexp"
	"sync"
)

// pattern compiles an expression when it is first used, so that other commands do not pay for it.
func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}
