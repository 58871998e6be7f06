package installtest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cacheon-go/cacheon/internal/testing/torchtest"
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

const (
	modulePath = "github.com/cacheon-go/cacheon"
	root       = "../../.."
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A shell runs commands in a folder, with variables added to the environment.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (sh shell) run(args ...string) string {
	sh.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Stderr = sh.dir, &stderr
	cmd.Env = append(cmd.Environ(), sh.env...)
	out, err := cmd.Output()
	if err != nil {
		sh.t.Fatalf("%s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return string(out)
}

func (sh shell) expect(want string, args ...string) {
	sh.t.Helper()
	if out := sh.run(args...); !strings.Contains(out, want) {
		sh.t.Errorf("%s printed no %q:\n%s", strings.Join(args, " "), want, out)
	}
}

func write(t *testing.T, name string, data []byte) {
	check(t, os.MkdirAll(filepath.Dir(name), 0o777))
	check(t, os.WriteFile(name, data, 0o666))
}

// sources copies the files that git would commit to a new folder.
func sources(t *testing.T) string {
	dir := t.TempDir()
	names := shell{t, root, nil}.run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	for name := range strings.SplitSeq(names, "\x00") {
		if info, err := os.Lstat(filepath.Join(root, name)); err == nil && info.Mode().IsRegular() {
			data, err := os.ReadFile(filepath.Join(root, name))
			check(t, err)
			write(t, filepath.Join(dir, name), data)
		}
	}
	return dir
}

// publishZip returns the settings that find the version in a module proxy on disk, and the rest in others.
func publishZip(t *testing.T, version, others string) []string {
	src, proxy := sources(t), t.TempDir()
	var archive bytes.Buffer
	check(t, zip.CreateFromDir(&archive, module.Version{Path: modulePath, Version: version}, src))
	goMod, err := os.ReadFile(filepath.Join(src, "go.mod"))
	check(t, err)
	for name, data := range map[string][]byte{
		"list": []byte(version + "\n"), version + ".zip": archive.Bytes(), version + ".mod": goMod,
		version + ".info": []byte(`{"Version": "` + version + `"}`),
	} {
		write(t, filepath.Join(proxy, modulePath, "@v", name), data)
	}
	return []string{"GOPROXY=file://" + proxy + "," + others, "GOPRIVATE=", "GONOPROXY=none"}
}

// publishGit returns the settings that find the version in a local repository, and the rest in others.
func publishGit(t *testing.T, version, others string) []string {
	repo, config := sources(t), filepath.Join(t.TempDir(), "gitconfig")
	git := shell{t, repo, []string{"GIT_CONFIG_GLOBAL=" + config}}
	for key, value := range map[string]string{
		"user.name": "test", "user.email": "test@example.com", "protocol.https.allow": "never", "protocol.ssh.allow": "never",
		"url.file://" + repo + ".insteadOf": "https://" + modulePath,
	} {
		git.run("git", "config", "--global", key, value)
	}
	git.run("git", "init")
	git.run("git", "add", ".")
	git.run("git", "commit", "-m", "Release")
	git.run("git", "tag", version)
	return append(git.env, "GOPROXY="+others, "GOPRIVATE="+modulePath, "GONOPROXY="+modulePath)
}

func TestInstall(t *testing.T) {
	if os.Getenv("CACHEON_TEST_INSTALL") != "1" {
		t.Skip("it builds every dependency again; run scripts/test-install")
	}
	python := "CACHEON_PYTHON=" + torchtest.Interpreter(t).Path

	// Dependencies come from the user's module cache, read as a proxy. The made-up versions go to a cache of their own.
	checkout := shell{t, root, nil}
	checkout.run("go", "mod", "download")
	others := "file://" + filepath.Join(strings.TrimSpace(checkout.run("go", "env", "GOMODCACHE")), "cache", "download")
	private := []string{python, "GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "GOSUMDB=off", "GOWORK=off"}

	for _, route := range []struct {
		name, version string
		publish       func(t *testing.T, version, others string) []string
	}{{"zip", "v0.0.1", publishZip}, {"git", "v0.0.2", publishGit}} {
		t.Run(route.name, func(t *testing.T) {
			bin := t.TempDir()
			env := append(append(route.publish(t, route.version, others), private...), "GOBIN="+bin)

			user, cacheon := shell{t, t.TempDir(), env}, filepath.Join(bin, "cacheon")
			user.run("go", "install", modulePath+"/cmd/cacheon@latest")
			user.expect("cacheon version "+route.version+"\n", cacheon, "--version")
			for _, name := range []string{"bash", "zsh", "fish"} {
				user.expect("__complete", cacheon, "completion", name)
			}
			user.expect("attention.decode\n", cacheon, "__complete", "init", "attention.d")
			user.run(cacheon, "init", "model.norm", "my_norm")
			user.run(cacheon, "pack", "my_norm")
			user.expect("[NUMERICAL_PASS] model.norm", cacheon, "verify", "--device", "cpu", "my_norm.tar.gz")

			author := shell{t, t.TempDir(), env}
			check(t, os.CopyFS(author.dir, os.DirFS(filepath.Join(root, "examples", "own-slot"))))
			check(t, os.Remove(filepath.Join(author.dir, "main_test.go")))
			author.run("go", "mod", "init", "example.com/tool")
			author.run("go", "get", modulePath+"/intake@"+route.version)
			author.expect("verify   passed", "go", "run", ".", "bundle")
		})
	}
}
