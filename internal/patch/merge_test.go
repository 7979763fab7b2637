package patch

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"navrad/internal/workspace/nofollow"
	"navrad/internal/workspace/treetest"
)

// merged returns base with the patches that lead to ours and to theirs.
func merged(t *testing.T, base, ours, theirs files) (map[string]Blob, error) {
	t.Helper()
	top, err := nofollow.Open(base.Make(t))
	treetest.Check(t, err)
	defer top.Close()
	o, origin := NewOverlay(disk{top}), func() *Overlay { return NewOverlay(disk{top}) }
	treetest.Check(t, o.Merge(t.Context(), between(base, ours), origin))
	err = o.Merge(t.Context(), between(base, theirs), origin)
	return o.Changes, err
}

func TestACleanMergeIsThatOfGit(t *testing.T) {
	for name, kinds := range map[string]int{"distinct lines": 1e9, "repeated lines": 3} {
		t.Run(name, func(t *testing.T) {
			rng, dir := rand.New(rand.NewPCG(5, 6)), t.TempDir()
			var clean, conflicts, cautious int
			for range rounds {
				base := numbered(10 + rng.IntN(20))
				for range rng.IntN(20) {
					base = strings.TrimSuffix(mutate(rng, base, kinds), "\n") + "\n"
				}
				both := base
				if rng.IntN(3) == 0 {
					both = mutate(rng, base, kinds)
				}
				ours, theirs := mutate(rng, both, kinds), mutate(rng, both, kinds)
				files{"base": base, "ours": ours, "theirs": theirs}.Write(t, dir)
				_, refused := treetest.TryGit(t, dir, "", "merge-file", "ours", "base", "theirs")
				want, err := os.ReadFile(dir + "/ours")
				treetest.Check(t, err)
				got, err := merge(t.Context(), Blob{Regular, base}, Blob{Regular, ours}, Blob{Regular, theirs})
				switch {
				case err == nil && got.Data != string(want):
					t.Errorf("base %q\nours %q\ntheirs %q\ngot %q\ngit %q", base, ours, theirs, got.Data, want)
				case err == nil:
					clean++
				case refused == nil:
					cautious++
				default:
					conflicts++
				}
			}
			if min(clean, conflicts) < rounds/10 || cautious > clean/3 {
				t.Errorf("%d clean, %d conflicts, and %d more that git merges", clean, conflicts, cautious)
			}
		})
	}
}

const rounds = 200

func TestEveryKindOfChangeMergesWithItself(t *testing.T) {
	got, err := merged(t, everyKindBefore, everyKindAfter, everyKindAfter)
	treetest.Check(t, err)
	for name, b := range got {
		treetest.Equal(t, name, b, blobIn(everyKindAfter, name))
	}
}

func TestChangesThatDoNotTouchMerge(t *testing.T) {
	same := strings.Repeat("x\n", 9)
	for name, c := range map[string][4]string{ // base, ours, theirs, merged
		"a line apart":       {"a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n"},
		"CRLF":               {"a\r\nb\r\nc", "A\r\nb\r\nc", "a\r\nb\r\nC", "A\r\nb\r\nC"},
		"not UTF-8":          {"\xe9\nb\nc\n", "\xe8\nb\nc\n", "\xe9\nb\nC\n", "\xe8\nb\nC\n"},
		"mode and content":   {"\x00a", "+x \x00a", "\x00b", "+x \x00b"},
		"content and mode":   {"a\n", "b\n", "+x a\n", "+x b\n"},
		"one insertion, too": {"a\nb\n" + same, "A\nb\nx\n" + same, "a\nb\nx\n" + same, "A\nb\nx\n" + same},
	} {
		got, err := merged(t, files{"f": c[0]}, files{"f": c[1]}, files{"f": c[2]})
		treetest.Check(t, err)
		treetest.Equal(t, name, got["f"], blobIn(files{"f": c[3]}, "f"))
	}
}

func TestAMergeNamesEveryOverlap(t *testing.T) {
	many := strings.Repeat("x\n", maxEdits+2)
	_, err := merged(t,
		files{"text": "a\nb\n", "gone": "a\n", "bin": "\x00", "link": "-> a", "wide": many + "a\nb\n"},
		files{"text": "a\nB\n", "bin": "\x00a", "link": "-> b", "new": "a\n", "wide": "x\na\nb\n"},
		files{"text": "a\nc\n", "gone": "b\n", "bin": "\x00b", "link": "-> c", "new": "b\n", "wide": many + "a\nB\n"})
	treetest.Fails(t, err, `"text": both patches change the lines around line 2`, `"gone": one patch deletes`, "it is binary", "was a link", `"new": both patches add`, "too widely")
}

// reapplied returns what the patch from base to wanted makes of now.
func reapplied(t *testing.T, base, wanted, now string) (string, error) {
	t.Helper()
	changes, err := parse(Make("f", Blob{Regular, base}, Blob{Regular, wanted}))
	treetest.Check(t, err)
	b, err := changes[0].apply(t.Context(), Blob{Regular, now})
	return b.Data, err
}

func TestAFollowUpSkipsWhatWasApplied(t *testing.T) {
	dir, later := everyKindAfter.Make(t), maps.Clone(everyKindAfter)
	later["edit"], later["more"] = strings.Replace(later["edit"], "line 11\n", "eleven\n", 1), "m\n"
	was, err := os.Stat(dir + "/new")
	treetest.Check(t, err)
	got, err := Apply(t.Context(), dir, between(everyKindBefore, later), false)
	treetest.Check(t, err)
	treetest.Equal(t, "files", treetest.Read(t, dir), later)
	for _, f := range got {
		treetest.Equal(t, f.Path+" skipped", f.Skipped, f.Path != "edit" && f.Path != "more")
	}
	if is, err := os.Stat(dir + "/new"); err != nil || !os.SameFile(was, is) {
		t.Errorf("a file that needed nothing was written: %v", err)
	}
}

func TestAFollowUpIsRightOrRefused(t *testing.T) {
	for kinds, least := range map[int]int{1e9: rounds * 9 / 10, 3: rounds * 7 / 10} {
		rng, right := rand.New(rand.NewPCG(7, 8)), 0
		part := func(text string) string { return strings.TrimSuffix(mutate(rng, text, kinds), "\n") + "\n" }
		gap := func(name string) string { return strings.ReplaceAll(numbered(8), "line", name) }
		for range rounds {
			a, b := strings.ReplaceAll(numbered(6), "line", "a"), strings.ReplaceAll(numbered(6), "line", "b")
			for range rng.IntN(12) {
				a, b = part(a), part(b)
			}
			text := func(mine, a, b string) string { return gap("top") + mine + gap("upper") + a + gap("lower") + b }
			mine, newA, newB := strings.Repeat("mine\n", rng.IntN(4)), part(a), part(b)
			now := text(mine, newA, b)
			if rng.IntN(2) == 0 {
				now = text(mine, a, newB)
			}
			if a == newA && b == newB {
				continue
			}
			if got, err := reapplied(t, text("", a, b), text("", newA, newB), now); err == nil {
				treetest.Equal(t, fmt.Sprintf("%q from %q", now, text("", a, b)), got, text(mine, newA, newB))
				right++
			}
		}
		if right < least {
			t.Errorf("only %d of %d follow-ups applied", right, rounds)
		}
	}
}

func TestDoubtIsAConflict(t *testing.T) {
	const tail, lead, trail = "\t}\n\treturn nil\n}\n", "a\nb\nc\n", "d\ne\nf\n"
	top, same, marks := numbered(9), strings.Repeat("x\n", 9), "}\n}\n\n"
	for name, c := range map[string][3]string{ // base, wanted, now
		"half of an insertion": {top + tail, top + tail + "one\n" + tail + "two\n" + tail, top + tail + "one\n" + tail},
		"one more of the same": {top + same + top, top + same + "x\n" + top, "mine\n" + top + same + "x\n" + top},
		"a twin that was right": {
			top + lead + "old\n" + trail + lead + "new\n" + trail, top + lead + "new\n" + trail + lead + "new\n" + trail,
			top + lead + "mine\n" + trail + lead + "new\n" + trail,
		},
		"only punctuation": {top + marks + "gone\n" + marks + top, top + marks + marks + top, "mine\n" + marks + marks},
	} {
		if got, err := reapplied(t, c[0], c[1], c[2]); !errors.As(err, new(misfit)) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestAFileBehindALinkDoesNotPassForDeleted(t *testing.T) {
	dir := files{"d": "-> moved", "moved/f": "f\n", "moved/g": "g\n"}.Make(t)
	_, err := Apply(t.Context(), dir, between(files{"d/f": "f\n", "d/g": "g\n"}, files{"d/g": "G\n", "new": ""}), false)
	treetest.Fails(t, err, `"d/f": it is behind the link "d"`, `"d/g": it is behind the link "d"`)
}
