//go:build linux || darwin

package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// readable returns the real paths that p lets a worker read, and the private
// folders that it may only list, as an interpreter does to find a module.
func (p Policy) readable() (read, list []string) {
	home, _ := os.UserHomeDir()
	cache, _ := os.UserCacheDir()
	private := resolved([]string{home, cache, ".", os.TempDir()})
	var add func(path string)
	add = func(path string) {
		isProject := exists(path, ".git") || exists(path, ".env")
		if !isProject && !slices.ContainsFunc(private, func(dir string) bool { return within(dir, path) }) {
			read = append(read, path)
			return
		}
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			if name := filepath.Join(path, entry.Name()); entry.Type()&fs.ModeSymlink == 0 && isCode(name) {
				add(name)
			}
		}
	}
	for _, path := range resolved(p.Software) {
		if add(path); !slices.Contains(read, path) {
			list = append(list, path)
		}
	}
	for _, path := range resolved(p.Read) {
		read = append(append(read, path), linkedFiles(path)...)
	}
	return outermost(append(read, resolved(system())...)), list
}

// isCode reports whether path is a shared library, a Python module or package, a header or a folder of them.
func isCode(path string) bool {
	name := filepath.Base(path)
	if strings.HasPrefix(name, ".") {
		return false
	}
	if isHeader(name) || name == "include" || strings.Contains(name, ".so.") || slices.Contains([]string{".py", ".so", ".dist-info", ".egg-info"}, filepath.Ext(name)) {
		return true
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return false
	}
	entries, _ := os.ReadDir(path)
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "__init__.py" || isHeader(e.Name()) })
}

func isHeader(name string) bool {
	return slices.Contains([]string{".h", ".hpp", ".cu", ".cuh", ".inl", ".inc"}, filepath.Ext(name))
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

// linkedFiles returns the files that the symbolic links under dir lead to.
func linkedFiles(dir string) (files []string) {
	filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type()&fs.ModeSymlink != 0 {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				files = append(files, path)
			}
		}
		return nil
	})
	return resolved(files)
}

// resolved returns the real paths of those paths that exist.
func resolved(paths []string) (found []string) {
	for _, path := range paths {
		abs, err := filepath.Abs(path)
		if err == nil {
			abs, err = filepath.EvalSymlinks(abs)
		}
		if err == nil && path != "" {
			found = append(found, abs)
		}
	}
	return found
}

// outermost drops each path that lies within another.
func outermost(paths []string) (kept []string) {
	slices.Sort(paths)
	for _, path := range paths {
		if !slices.ContainsFunc(kept, func(dir string) bool { return within(path, dir) }) {
			kept = append(kept, path)
		}
	}
	return kept
}

func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// matching returns the paths that match any of the patterns, which spaces separate.
func matching(patterns string) (paths []string) {
	for pattern := range strings.FieldsSeq(patterns) {
		found, _ := filepath.Glob(pattern)
		paths = append(paths, found...)
	}
	return paths
}
