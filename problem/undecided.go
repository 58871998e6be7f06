package problem

import (
	"errors"
	"fmt"
)

// LibraryLimit is the code of a refusal by a limit that this library sets and
// the validator does not. It says nothing of what the validator would do.
const LibraryLimit = "library_limit"

// Undecided returns err as a caller that speaks for the validator must take it.
// A [List] with a [LibraryLimit] becomes a plain error, which means no decision.
// Any other error is returned as it is.
func Undecided(err error) error {
	list, _ := errors.AsType[List](err)
	for _, p := range list {
		if p.Code == LibraryLimit {
			return fmt.Errorf("the validator's answer is not known: %s", p)
		}
	}
	return err
}
