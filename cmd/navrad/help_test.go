package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

var shellWord = regexp.MustCompile(`"[^"]*"|\S+`)

func TestEveryCommandHasExamplesThatParseAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/operating.md")
	if err != nil {
		t.Fatal(err)
	}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
		if cmd.HasSubCommands() {
			return
		}
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for line := range strings.Lines(cmd.Example) {
			_, rest, _ := strings.Cut(line, cmd.CommandPath()+" ")
			rest, _, _ = strings.Cut(rest, "|")
			if err := cmd.ParseFlags(shellWord.FindAllString(rest, -1)); err != nil {
				t.Errorf("%s: %v", line, err)
			}
		}
		if top := strings.Fields(cmd.CommandPath())[1]; !strings.Contains(string(manual), "`navrad "+top) &&
			!strings.Contains(string(manual), "`"+top+"`") {
			t.Errorf("docs/operating.md lacks %s", top)
		}
	}
	visit(newRoot())
}

// manualCommand matches a command in a block of sh or in backticks, up to any pipe, redirection or comment.
var manualCommand = regexp.MustCompile("(?m)(?:^|`|\\| |\\$\\(|sudo )navrad ((?:\"[^\"]*\"|[^`|>#)\"\n])*)")

func TestTheManualUsesOnlyFlagsThatExist(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md") // the pattern is valid
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range manualCommand.FindAllStringSubmatch(string(text), -1) {
			cmd, args, err := newRoot().Find(shellWord.FindAllString(match[1], -1))
			if err != nil || !cmd.HasParent() {
				continue // a sentence that begins with navrad
			}
			for _, arg := range args {
				flag, isFlag := strings.CutPrefix(arg, "--")
				if flag, _, _ = strings.Cut(flag, "="); isFlag && flag != "" && cmd.Flag(flag) == nil {
					t.Errorf("%s: %s has no flag --%s", page, cmd.CommandPath(), flag)
				}
			}
		}
	}
}
