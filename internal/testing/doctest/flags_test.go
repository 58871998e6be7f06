package doctest

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// foreignFlags are those of other programs that the docs name on their own.
var foreignFlags = []string{
	"--dev", "--dev-bind", "--ro-bind", "--tmpfs", // bwrap
	"--tag", // sglang.bench_serving
}

var (
	helpCommand = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]|^  (completion) `)
	helpFlag    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
	quoted      = regexp.MustCompile(`'[^']*'|"[^"]*"`)
	invocation  = regexp.MustCompile(`(?m)(?:^|[$|;&(] *|go run \./cmd/)cacheon ([^\n|;&#>)]*)`)
	flagWord    = regexp.MustCompile(`^--?[a-z][\w-]*`)
)

// readHelp adds the flags of a command and of those below it. "" is the root.
func readHelp(t *testing.T, name string, flags map[string][]string) {
	out, err := exec.Command(command(t), append(strings.Fields(name), "--help")...).Output()
	if err != nil {
		t.Fatalf("cacheon %s --help: %v", name, err)
	}
	_, usage, _ := strings.Cut(string(out), "Usage:")
	for _, m := range helpFlag.FindAllStringSubmatch(usage, -1) {
		flags[name] = append(flags[name], m[1], m[2])
	}
	for _, m := range helpCommand.FindAllStringSubmatch(usage, -1) {
		if strings.Contains(usage, "[command]") {
			readHelp(t, strings.TrimSpace(name+" "+m[1]+m[2]), flags)
		}
	}
}

func TestCommandsAndFlagsExist(t *testing.T) {
	flags := map[string][]string{}
	readHelp(t, "", flags)
	anywhere := slices.Clone(foreignFlags)
	for _, list := range flags {
		anywhere = append(anywhere, list...)
	}

	check := func(at, line string) {
		name, known := "", anywhere
		words := strings.Fields(quoted.ReplaceAllString(line, "''"))
		for ; len(words) > 0 && flags[strings.TrimSpace(name+" "+words[0])] != nil; words = words[1:] {
			name = strings.TrimSpace(name + " " + words[0])
			known = flags[name]
		}
		if name == "" && len(words) > 0 && 'a' <= words[0][0] && words[0][0] <= 'z' {
			t.Errorf("%s: there is no command %q", at, words[0])
		}
		for _, word := range words {
			if flag := flagWord.FindString(word); flag != "" && !slices.Contains(known, flag) {
				t.Errorf("%s: cacheon %s has no flag %s", at, name, flag)
			}
		}
	}
	for _, p := range readPages(t) {
		for _, span := range p.spans {
			line, prefixed := strings.CutPrefix(span.text, "cacheon ")
			if first, _, _ := strings.Cut(line, " "); prefixed || strings.HasPrefix(first, "--") || first != "" && flags[first] != nil {
				check(span.at, line)
			}
		}
		for _, b := range p.blocks {
			if b.lang == "text" && !b.output {
				for _, m := range invocation.FindAllStringSubmatch(strings.ReplaceAll(b.text, "\\\n", " "), -1) {
					check(b.at, m[1])
				}
			}
		}
	}
}
