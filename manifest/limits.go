package manifest

import (
	"github.com/cacheon-go/cacheon/internal/text/plain"
	"github.com/cacheon-go/cacheon/internal/text/pyast"
	"github.com/cacheon-go/cacheon/internal/text/pytext"
	"github.com/cacheon-go/cacheon/problem"
)

// The validator's limits on a package. Those on files hold for folders too.
const (
	maxCompressed  = 64 << 20
	maxStream      = 273_690_624
	maxEntries     = 4096
	maxHeaders     = 8192
	maxFile        = 16 << 20
	maxFiles       = 256 << 20
	maxSourceFile  = 8 << 20
	maxSourceFiles = 32 << 20
	maxExtension   = 64 << 10
	maxExtensions  = 1 << 20
)

// Limits of our own, which bound work that the validator leaves unbounded.
const (
	maxPathDepth = 256    // components in a path
	maxNames     = 32_768 // names of any kind in a tree, outside caches
	maxCached    = 65_536 // names looked at in .git and __pycache__
	maxRows      = 1024
	maxValues    = 200_000 // JSON values and patched files, in all the files that a manifest names
	maxProblems  = 1000    // reported by one load
)

func overLimit(path, format string, args ...any) error {
	return problem.List{problem.Errorf("archive_limit", format, args...).At(path, 0).
		WithFix("keep only the kernel's sources in the bundle's folder")}
}

// A budget counts the entries and bytes of one bundle against the limits.
type budget struct {
	entries        int
	bytes, sources int64
}

func (b *budget) addEntry() error {
	if b.entries++; b.entries > maxEntries {
		return overLimit("", "the bundle has more than the limit of %d entries", maxEntries)
	}
	return nil
}

func (b *budget) addBytes(path string, size int64) error {
	if size > maxFile {
		return overLimit(path, "the file has %d bytes; the limit for one file is %d MiB", size, maxFile>>20)
	}
	if b.bytes += size; b.bytes > maxFiles {
		return overLimit("", "the files pass the limit of %d MiB in all", maxFiles>>20)
	}
	switch pytext.Suffix(path) {
	case ".py", ".cu", ".cuh", ".patch", ".diff", ".toml", ".json":
		if size > maxSourceFile {
			return overLimit(path, "the file has %d bytes; the limit for one source file is %d MiB", size, maxSourceFile>>20)
		}
		if b.sources += size; b.sources > maxSourceFiles {
			return overLimit("", "the source files pass the limit of %d MiB in all", maxSourceFiles>>20)
		}
	}
	return nil
}

// ownLimit returns a refusal that is ours alone; see [problem.LibraryLimit].
func ownLimit(format string, args ...any) problem.Problem {
	return problem.Errorf(problem.LibraryLimit, format, args...)
}

// checkPythonSize refuses a tree whose syntax trees, which later gates keep, would not fit in memory.
func (t *Tree) checkPythonSize() problem.List {
	var sources []string
	most := 0
	for _, f := range t.files {
		if pytext.Suffix(f.Path) == ".py" {
			sources, most = append(sources, f.Data), most+2*len(f.Data) // no byte makes more than two tokens
		}
	}
	// Files are counted only until the rest cannot pass the limit.
	tokens := 0
	for i := 0; i < len(sources) && tokens+most >= pyast.MaxTokens; i++ {
		tokens, most = tokens+pyast.CountTokens(plain.Unmarked(sources[i])), most-2*len(sources[i])
		if tokens > pyast.MaxTokens {
			return problem.List{ownLimit("the Python files have more than the limit of %d tokens in all", pyast.MaxTokens).
				WithFix("remove generated or unused code")}
		}
	}
	return nil
}
