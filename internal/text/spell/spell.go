// Package spell finds the name that a misspelt one was meant to be.
package spell

import "strings"

// Nearest returns the candidate that word most likely misspells, ignoring
// letter case, or "" if none is close.
func Nearest(word string, candidates []string) string {
	word = strings.ToLower(strings.TrimSpace(word))
	best, least := "", min(len(word)/4, 2)+1
	for _, c := range candidates {
		if max(len(c)-len(word), len(word)-len(c)) >= least {
			continue
		}
		if d := distance(word, strings.ToLower(c)); d < least {
			best, least = c, d
		}
	}
	return best
}

// Same reports whether word is name but for letter case, or hyphens in place of underscores.
func Same(word, name string) bool { return strings.EqualFold(strings.ReplaceAll(word, "-", "_"), name) }

// distance counts insertions, deletions, substitutions and swaps of neighbours.
func distance(a, b string) int {
	older, prev, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range prev {
		prev[j] = j
	}
	for i := range len(a) {
		row[0] = i + 1
		for j := range len(b) {
			d := prev[j]
			if a[i] != b[j] {
				d = 1 + min(d, prev[j+1], row[j])
			}
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				d = min(d, older[j-1]+1)
			}
			row[j+1] = d
		}
		older, prev, row = prev, row, older
	}
	return prev[len(b)]
}
