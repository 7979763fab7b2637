package patchview

import (
	"fmt"
	"strings"
	"testing"
)

func TestAPatchIsSplitIntoItsFilesWhateverTheyHold(t *testing.T) {
	ids := strings.NewReplacer("OLD", strings.Repeat("1", 40), "NEW", strings.Repeat("2", 40),
		"NONE", strings.Repeat("0", 40))
	files, err := ByFile(ids.Replace(`diff --git a/a.patch b/a.patch
index OLD..NEW 100644
--- a/a.patch
+++ b/a.patch
@@ -1 +1,2 @@
 diff --git a/x b/x
+old mode 100755
diff --git "a/\303\251" "b/\303\251"
old mode 100644
new mode 100755
diff --git a/link b/link
deleted file mode 100644
index OLD..NONE
--- a/link
+++ /dev/null
@@ -1 +0,0 @@
-text
diff --git a/link b/link
new file mode 120000
index NONE..NEW
--- /dev/null
+++ b/link
@@ -0,0 +1 @@
+target
`))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, f := range files {
		got = append(got, fmt.Sprintf("%s %s>%s %s", f.Path, f.OldMode, f.NewMode, f.Hunks))
	}
	const want = "a.patch > @@ -1 +1,2 @@\n diff --git a/x b/x\n+old mode 100755|é 100644>100755 |" +
		"link 100644>120000 @@ -1 +0,0 @@\n-text\n@@ -0,0 +1 @@\n+target\n"
	if strings.Join(got, "|") != want {
		t.Errorf("got %q", got)
	}
}
