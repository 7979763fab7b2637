package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const repository = "../../.."

var (
	fencedCode = regexp.MustCompile("(?ms)^```.*?^```+$")
	link       = regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug  = regexp.MustCompile(`[^\w -]`)
)

// prose returns a page without its blocks of code.
func prose(t *testing.T, path string) string {
	return fencedCode.ReplaceAllString(read(t, path), "")
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// anchors names a page's headings as code hosts do.
func anchors(page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestEveryLinkOfTheManualLeadsSomewhere(t *testing.T) {
	pages, _ := filepath.Glob(repository + "/docs/*.md") // the pattern is valid
	for _, page := range append(pages, repository+"/README.md", repository+"/CHANGELOG.md") {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(prose(t, target)), anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}

func TestTheContentsListEveryPageOfTheManual(t *testing.T) {
	contents := prose(t, repository+"/docs/README.md")
	pages, _ := filepath.Glob(repository + "/docs/*.md") // the pattern is valid
	for _, page := range pages {
		if name := filepath.Base(page); name != "README.md" && !strings.Contains(contents, "("+name+")") {
			t.Errorf("docs/README.md does not link to %s", name)
		}
	}
}
