// Package doctest holds the tests that keep README.md and docs/ true.
// docs/testing.md says what they ask of a page.
package doctest
