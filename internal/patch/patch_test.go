package patch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"navrad/internal/workspace/nofollow"
	"navrad/internal/workspace/treetest"
)

type files = treetest.Files

func blobIn(f files, name string) Blob {
	content, ok := f[name]
	switch {
	case !ok:
		return Blob{}
	case strings.HasPrefix(content, "-> "):
		return Blob{Link, content[3:]}
	case strings.HasPrefix(content, "+x "):
		return Blob{Executable, content[3:]}
	}
	return Blob{Regular, content}
}

func between(before, after files) string {
	both := maps.Clone(before)
	maps.Copy(both, after)
	var patch strings.Builder
	for _, name := range slices.Sorted(maps.Keys(both)) {
		patch.WriteString(Make(name, blobIn(before, name), blobIn(after, name)))
	}
	return patch.String()
}

func numbered(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "line %d\n", i+1)
	}
	return text.String()
}

// roundTrip sees that git and Apply both turn before into after, and that a second try is refused.
func roundTrip(t *testing.T, before, after files) {
	t.Helper()
	patch := between(before, after)
	if !utf8.ValidString(patch) {
		t.Errorf("not UTF-8: %q", patch)
	}
	treetest.Equal(t, "after git apply", before.GitApply(t, patch), after)
	dir := before.Make(t)
	_, err := Apply(t.Context(), dir, patch, true)
	treetest.Check(t, err)
	treetest.Equal(t, "after a check", treetest.Read(t, dir), before)
	_, err = Apply(t.Context(), dir, patch, false)
	treetest.Check(t, err)
	treetest.Equal(t, "after Apply", treetest.Read(t, dir), after)
	_, err = Apply(t.Context(), dir, patch, false)
	treetest.Fails(t, err, "looks already applied")
}

var (
	everyKindBefore = files{
		"edit": numbered(30), "gone": "a\n", "gone-empty": "", "emptied": "a\n", "filled": "", "bin": "\x00\x01", "gone-bin": "\x00",
		"mode": "m\n", "mode-and-text": "+x a\n", "link": "-> edit", "gone-link": "-> edit", "to-link": "a\n", "to-file": "-> edit",
		"to-folder": "a\n", "was-folder/a/b": "b\n", "link-to-folder": "-> edit", "unended": "a\nb", "ended": "a\nb", "crlf": "a\r\nb\r\n", "latin1": "caf\xe9\n",
		"looks-like-a-patch": "-- a/x\n++ b/x\n\\ No newline at end of file\n",
	}
	everyKindAfter = files{
		"edit": strings.NewReplacer("line 2\n", "", "line 20\n", "twenty\n\n").Replace(numbered(30)), "new": "n\n", "new-empty": "", "emptied": "", "filled": "a\n",
		"bin": "\x00" + numbered(300), "new-bin": "+x \x00", "mode": "+x m\n", "mode-and-text": "b\n", "link": "-> ./new", "d/new-link": "-> ../new",
		"to-link": "-> edit", "to-file": "a\n", "to-folder/a": "a\n", "was-folder": "f\n", "link-to-folder/a": "a\n",
		"unended": "a\nc", "ended": "a\nb\n", "crlf": "a\r\nc\r\n", "latin1": "th\xe9\n", "looks-like-a-patch": "diff --git a/x b/x\n@@ -1 +1 @@\n",
	}
)

func TestGitAndApplyTakeEveryKindOfChange(t *testing.T) {
	roundTrip(t, everyKindBefore, everyKindAfter)
}

func TestOddNamesSurvive(t *testing.T) {
	text, other := files{}, files{}
	for _, name := range []string{"a b", " lead", "trail ", "tab\t", "new\nline", `q"uote`, `back\`, "é", "\xff\xfe", "a b/c", "x b/x", "-dash", "dev/null"} {
		text["t/"+name+"/"+name], other["o/"+name+"/"+name] = "text\n", ""
	}
	maps.Copy(text, other)
	roundTrip(t, files{}, text)
	roundTrip(t, text, files{})
}

func TestPatchesThatGitMadeApply(t *testing.T) {
	dir := everyKindBefore.Make(t)
	treetest.Git(t, dir, "init")
	treetest.Git(t, dir, "add -A")
	treetest.Git(t, dir, "commit -m before")
	treetest.Git(t, dir, "rm -r .")
	everyKindAfter.Write(t, dir)
	treetest.Git(t, dir, "add -A")
	target := everyKindBefore.Make(t)
	_, err := Apply(t.Context(), target, treetest.Git(t, dir, "diff --cached --binary --no-renames"), false)
	treetest.Check(t, err)
	treetest.Equal(t, "files", treetest.Read(t, target), everyKindAfter)
}

func mutate(rng *rand.Rand, text string, kinds int) string {
	lines := slices.Collect(strings.Lines(text))
	for range 1 + rng.IntN(3) {
		at := rng.IntN(len(lines) + 1)
		lines = slices.Delete(lines, at, min(len(lines), at+rng.IntN(3)))
		for range rng.IntN(3) {
			lines = slices.Insert(lines, at, fmt.Sprintf("new %d\n", rng.IntN(kinds)))
		}
	}
	if text = strings.Join(lines, ""); rng.IntN(8) == 0 {
		return strings.TrimSuffix(text, "\n")
	}
	return text
}

func TestRandomEditsOfRepetitiveTextRoundTrip(t *testing.T) {
	rng, before, after := rand.New(rand.NewPCG(1, 2)), files{}, files{}
	for i := range 400 {
		text := numbered(rng.IntN(20))
		for range rng.IntN(30) {
			text = mutate(rng, text, 3)
		}
		before[fmt.Sprint(i)], after[fmt.Sprint(i)] = text, mutate(rng, text, 3)
	}
	roundTrip(t, before, after)
}

func TestASecondPatchToOneFileFitsExactlyWhenGitSaysSo(t *testing.T) {
	rng, base, outcomes := rand.New(rand.NewPCG(3, 4)), files{"f": numbered(60)}, map[bool]int{}
	for range 120 {
		first, patch := files{"f": mutate(rng, base["f"], 1e9)}, between(base, files{"f": mutate(rng, base["f"], 1e9)})
		ours, theirs := first.Make(t), first.Make(t)
		_, err := Apply(t.Context(), ours, patch, false)
		_, _ = treetest.TryGit(t, theirs, patch, "apply") // the files show whether it did
		treetest.Equal(t, patch, treetest.Read(t, ours), treetest.Read(t, theirs))
		outcomes[err == nil]++
	}
	if min(outcomes[true], outcomes[false]) < 20 {
		t.Errorf("outcomes %v are too alike to prove much", outcomes)
	}
}

func TestFilesCountsWhatChanged(t *testing.T) {
	got, err := Files(between(files{"a": "1\n2\n", "b": "\x00", "l": "x\n"}, files{"a": "1\n3\n4\n", "c": "", "l": "-> a"}))
	treetest.Check(t, err)
	treetest.Equal(t, "files", got, []File{{"a", "modified", 2, 1, false, false}, {"b", "deleted", 0, 0, true, false}, {"c", "added", 0, 0, false, false}, {"l", "modified", 1, 1, false, false}})
}

func TestAConflictNamesEveryFileAndChangesNone(t *testing.T) {
	before := files{"fine": "a\n", "moved-on": "a\n", "missing": "a\n", "bin": "\x00a", "kept": "a\n", "done": "a\n", "pipe": "a\n"}
	after := files{"fine": "b\n", "moved-on": "b\n", "missing": "b\n", "bin": "\x00b", "done": "b\n", "pipe": "b\n", "taken": "b\n", "dir": "b\n", "file/in": "b\n"}
	now := files{"fine": "a\n", "moved-on": "c\n", "bin": "\x00c", "kept": "c\n", "done": "b\n", "pipe": "|", "taken": "c\n", "dir/f": "c\n", "file": "c\n"}
	dir := now.Make(t)
	_, err := Apply(t.Context(), dir, between(before, after), false)
	treetest.Fails(t, err, "does not apply", `"moved-on": the lines around line 1`, `"missing": it does not exist`, `"bin": it is binary`, `"kept": `,
		`"pipe": it is a pipe`, `"taken": it already exists`, `"dir": a folder`, `"file/in": "file" is not a folder`)
	treetest.Equal(t, "files", treetest.Read(t, dir), now)
}

func TestAPatchCannotReachOutside(t *testing.T) {
	for _, change := range []files{
		{"../out/new": "x"}, {"/abs": "x"}, {"a/../../out/new": "x"}, {"./a": "x"}, {"a//b": "x"}, {"": "x"}, {"nul\x00": "x"},
		{".git/hooks/pre-commit": "x"}, {".GiT/config": "x"}, {"sub/.git": "x"}, {"git~1/config": "x"}, {".git ./config": "x"}, {".g\u200cit/config": "x"},
		{"out/new": "x"}, {"inside/new": "x"}, {"l": "-> d", "l/new": "x"},
		{"l": "-> .."}, {"l": "-> /etc"}, {"d/l": "-> ../../out"}, {"l": "-> out/f"}, {"l": "-> .git/hooks"}, {"here": "-> .", "l": "-> here/.."}, {"l": "-> l"},
	} {
		dir := files{"out": "-> ../out", "../out/f": "f", "inside": "-> d", "d/f": "f"}.Make(t)
		before := treetest.Read(t, dir+"/..")
		_, err := Apply(t.Context(), dir, between(files{}, change), false)
		if _, ok := errors.AsType[*ConflictError](err); !ok {
			t.Errorf("%q: got %v, want a conflict", change, err)
		}
		treetest.Equal(t, "files", treetest.Read(t, dir+"/.."), before)
	}
}

func TestMalformedPatchesAreRefused(t *testing.T) {
	text, bomb := Make("f", Blob{}, Blob{Regular, "a\nb\n"}), Make("f", Blob{}, Blob{Regular, strings.Repeat("\x00", 1<<20)})
	for _, patch := range []string{
		"hello\n", text[:len(text)-3], text[:len(text)-1], strings.Split(text, "---")[0], text + "+c\n", "diff --git a/f b/f\n",
		strings.Replace(text, "100644", "160000", 1), "diff --git a/f b/g\nrename from f\nrename to g\n",
		strings.Replace(bomb, "1048576", "10", 1), strings.Replace(bomb, "1048576", "999999999999", 1), bomb[:len(bomb)-20],
	} {
		if _, err := Apply(t.Context(), t.TempDir(), patch, true); !errors.Is(err, ErrInvalid) {
			t.Errorf("%.200q: got %v", patch, err)
		}
	}
}

// fuse is a context that ends once it has been asked enough times.
type fuse struct {
	context.Context
	left int
}

func (f *fuse) Err() error {
	if f.left--; f.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestAWriteThatStopsAtAnyStepIsUndone(t *testing.T) {
	dir := everyKindBefore.Make(t)
	top, err := nofollow.Open(dir)
	treetest.Check(t, err)
	defer top.Close()
	overlay := NewOverlay(disk{top})
	_, err = overlay.Apply(t.Context(), between(everyKindBefore, everyKindAfter))
	treetest.Check(t, err)
	steps := 0
	for ; overlay.Write(&fuse{t.Context(), steps}, top) != nil && !t.Failed(); steps++ {
		treetest.Equal(t, fmt.Sprint("files after step ", steps), treetest.Read(t, dir), everyKindBefore)
	}
	treetest.Equal(t, "steps", steps, 3*len(overlay.Changes))
	treetest.Equal(t, "files", treetest.Read(t, dir), everyKindAfter)
}

func TestApplyKeepsPermissionsAndLeavesNoEmptiedFolder(t *testing.T) {
	before := files{"private": "a\n", "script": "a\n", "d/e/f": "a\n"}
	dir := before.Make(t)
	treetest.Check(t, errors.Join(os.Chmod(dir+"/private", 0o600), os.Chmod(dir+"/script", 0o640)))
	_, err := Apply(t.Context(), dir, between(before, files{"private": "b\n", "script": "+x a\n"}), false)
	treetest.Check(t, err)
	entries, err := os.ReadDir(dir)
	treetest.Check(t, err)
	modes := map[string]os.FileMode{}
	for _, e := range entries {
		info, err := e.Info()
		treetest.Check(t, err)
		modes[e.Name()] = info.Mode()
	}
	treetest.Equal(t, "modes", modes, map[string]os.FileMode{"private": 0o600, "script": 0o750})
}

func FuzzNoPatchPanics(f *testing.F) {
	f.Add(between(files{"f": numbered(9)}, files{"f": numbered(12), "b": "\x00", "l": "-> f"}))
	dir := files{"f": numbered(9)}.Make(f)
	f.Fuzz(func(t *testing.T, patch string) {
		_, err := Apply(t.Context(), dir, patch, true)
		if _, clash := errors.AsType[*ConflictError](err); err != nil && !clash && !errors.Is(err, ErrInvalid) {
			t.Error(err)
		}
	})
}
