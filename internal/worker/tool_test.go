//go:build linux

package worker

import "testing"

func TestToolLeavesTheWorkingFolder(t *testing.T) {
	lock, err := Lock(t.Context(), t.TempDir()+"/lock", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	var folder string
	if err := RunTool(t.Context(), []string{"pwd"}, lock, func(line string) { folder = line }); err != nil || folder != "/" {
		t.Errorf("it ran in %q: %v", folder, err)
	}
}
