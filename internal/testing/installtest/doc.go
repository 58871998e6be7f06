// Package installtest holds the test that the module can be installed and
// imported from outside its checkout. scripts/test-install runs it.
package installtest
