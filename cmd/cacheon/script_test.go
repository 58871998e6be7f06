package main

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"github.com/cacheon-go/cacheon/verify/native"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/tools/txtar"
)

func TestMain(m *testing.M) {
	native.ServeIfChild()
	testscript.Main(m, map[string]func(){"cacheon": main})
}

// TestScript runs testdata/script. In a script, $REPO is the repository's root, and:
//
//	exits N COMMAND...   runs the command and requires that exit status
//	zoo NAME             writes that bundle of verify/runner's test kernels to the folder NAME
//	json PATH VALUE      requires VALUE at PATH (such as rows.0.status) in the first line of stdout
func TestScript(t *testing.T) {
	repo, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		UpdateScripts:       os.Getenv("CACHEON_UPDATE") != "",
		Setup: func(env *testscript.Env) error {
			env.Setenv("REPO", repo)
			if interpreter, err := torchtest.Find(); err == nil {
				env.Setenv("CACHEON_PYTHON", interpreter.Path)
			}
			env.Setenv("CACHEON_CACHE", filepath.Join(env.WorkDir, ".cache"))
			return nil
		},
		Condition: scriptCondition,
		Cmds:      map[string]func(*testscript.TestScript, bool, []string){"exits": scriptExits, "json": scriptJSON, "zoo": scriptZoo},
	})
}

// scriptCondition knows [torch] and [triton]. What a run requires counts as present, so that its lack fails.
func scriptCondition(name string) (bool, error) {
	interpreter, err := torchtest.Find()
	switch required := os.Getenv("CACHEON_REQUIRE_"+strings.ToUpper(name)) == "1"; name {
	case "torch":
		return required || err == nil, nil
	case "triton":
		return required || err == nil && interpreter.Triton, nil
	}
	return false, errors.New("unknown condition " + name)
}

func scriptExits(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) < 2 {
		ts.Fatalf("usage: exits N COMMAND...")
	}
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

func scriptZoo(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) != 1 {
		ts.Fatalf("usage: zoo NAME")
	}
	archive, err := txtar.ParseFile(filepath.Join(ts.Getenv("REPO"), "verify/runner/testdata/kernels", args[0]+".txtar"))
	ts.Check(err)
	files, err := txtar.FS(archive)
	ts.Check(err)
	ts.Check(os.CopyFS(ts.MkAbs(args[0]), files))
}

func scriptJSON(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) != 2 {
		ts.Fatalf("usage: json PATH VALUE")
	}
	line, _, _ := strings.Cut(ts.ReadFile("stdout"), "\n")
	var v any
	ts.Check(json.Unmarshal([]byte(line), &v))
	v, found := valueAt(v, args[0])
	if !found {
		ts.Fatalf("no %s in %s", args[0], line)
	}
	got, isString := v.(string)
	if !isString {
		text, _ := json.Marshal(v)
		got = string(text)
	}
	if got != args[1] {
		ts.Fatalf("%s is %s, want %s", args[0], got, args[1])
	}
}

// valueAt follows a path such as rows.0.status into decoded JSON.
func valueAt(v any, path string) (any, bool) {
	for key := range strings.SplitSeq(path, ".") {
		found := false
		switch node := v.(type) {
		case map[string]any:
			v, found = node[key]
		case []any:
			if i, err := strconv.Atoi(key); err == nil && i < len(node) {
				v, found = node[i], true
			}
		}
		if !found {
			return nil, false
		}
	}
	return v, true
}
