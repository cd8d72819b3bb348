package tools_test

import (
	"maps"
	"testing"

	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/tools"
)

func applyPatch(t *testing.T, files testkit.Tree, input string) (tools.Result, testkit.Tree) {
	t.Helper()
	dir := files.Dir(t)
	return call(t, scopeIn(t, dir), tools.PatchName, string(tools.Arguments("input", input))), testkit.Read(t, dir)
}

func patchOf(body string) string { return "*** Begin Patch\n" + body + "\n*** End Patch" }

func TestPatchUpdatesAFile(t *testing.T) {
	const twoFunctions = "def a():\n    x = 1\n\ndef b():\n    x = 1\n"
	for name, c := range map[string]struct{ before, hunks, after string }{
		"with no @@":                {"a\nb\nc\n", " a\n-b\n+B\n c", "a\nB\nc\n"},
		"after an anchor":           {twoFunctions, "@@ def b():\n-    x = 1\n+    x = 2", "def a():\n    x = 1\n\ndef b():\n    x = 2\n"},
		"after part of a line":      {twoFunctions, "@@ def b\n def b():\n+    y = 2", "def a():\n    x = 1\n\ndef b():\n    y = 2\n    x = 1\n"},
		"after two anchors":         {"A\nf\nx\nB\nf\nx\n", "@@ B\n@@ f\n-x", "A\nf\nx\nB\nf\n"},
		"one anchor twice":          {"f\na\nb\nc\n", "@@ f\n-a\n@@ f\n-c", "f\nb\n"},
		"in order":                  {"x\nx\nx\n", "@@\n-x\n+1\n\n@@\n-x\n+2", "1\n2\nx\n"},
		"at the end":                {"x\nx\n", "@@\n-x\n+y\n*** End of File", "x\ny\n"},
		"only additions":            {"a\nb\n", "@@ a\n+1\n@@\n+2", "a\n1\nb\n2\n"},
		"an unmarked empty line":    {"a\n\nb\n", " a\n\n-b", "a\n\n"},
		"with line numbers":         {"a\n", "@@ -1,1 +1,1 @@\n-a\n+b", "b\n"},
		"an exact match is first":   {" x\nx\n", "-x\n+y", " x\ny\n"},
		"spaces for tabs":           {"\tif a {\n\t\tb\n", "     if a {\n-        b\n+        c", "\tif a {\n\t\tc\n"},
		"a new level":               {"\ta\n", " \ta\n+b", "\ta\nb\n"},
		"a mark and CRLF":           {"\ufeffa\r\nb\r\n", "-a\n+A\n+2", "\ufeffA\r\n2\r\nb\r\n"},
		"a patch with CRLF":         {"a\n", "-a\r\n+b\r", "b\n"},
		"no newline at the end":     {"a\nb", "-b\n+c", "a\nc"},
		"an empty file":             {"", "+a", "a\n"},
		"every line":                {"a\n", "-a", ""},
		"ASCII in another encoding": {"caf\xe9\na\n", "-a\n+b", "caf\xe9\nb\n"},
		"before an empty line":      {"a\n\nb\n", "@@\n+x\n ", "a\nx\n\nb\n"},
		"told by an empty line":     {"x\nx\n\n", "-x\n+y\n ", "x\ny\n\n"},
		"after a whole word":        {"def get_all():\nx\ndef get(k):\nx\n", "@@ def get\n-x", "def get_all():\nx\ndef get(k):\n"},
		"the file twice":            {"a\n", "-a\n+b\n*** Update File: ./f\n-b\n+c", "c\n"},
	} {
		result, files := applyPatch(t, testkit.Tree{"f": c.before}, patchOf("*** Update File: f\n"+c.hunks))
		testkit.Equal(t, name+": "+result.Output, files["f"], c.after)
	}
}

func TestPatchAddsMovesAndDeletes(t *testing.T) {
	dir := testkit.Tree{"-run": "a\n", "old": "o", "link": "-> kept", "kept": "k"}.Dir(t)
	testkit.Shell(t, dir, "chmod +x ./-run")
	result := call(t, scopeIn(t, dir), tools.PatchName, string(tools.Arguments("input", "apply_patch <<'EOF'\n"+patchOf(`*** Update File: -run
*** Move to: bin/run
-a
+b
*** Delete File: link
*** Delete File: old
*** Add File: old
+one

+*** End Patch

*** Add File: new/empty`)+"\nEOF")))
	testkit.Equal(t, "result", result.Output, "Moved -run to bin/run.\nDeleted link.\nDeleted old.\nAdded old.\nAdded new/empty.")
	testkit.Equal(t, "files", testkit.Shell(t, dir, "test -x bin/run && grep -rc '' * && cat bin/run old kept"), "bin/run:1\nkept:1\nnew/empty:0\nold:3\nb\none\n\n*** End Patch\nk")
}

func TestPatchMayNameAFileInTwoWays(t *testing.T) {
	_, files := applyPatch(t, testkit.Tree{"f": "a\nb\n", "link": "-> f"}, patchOf("*** Update File: f\n-a\n+A\n*** Update File: link\n-b\n+B"))
	testkit.Equal(t, "file", files["f"], "A\nB\n")
}

func TestLooseEditDoesNotGuessANewLevel(t *testing.T) {
	scope := scopeIn(t, testkit.Tree{"f": "def f(x):\n    if x:\n        a = 1\n"}.Dir(t))
	for _, old := range []string{`if x: \n        a = 1`, `if x: `} {
		testkit.Contains(t, call(t, scope, "edit", `{"path": "f", "old": "`+old+`", "new": "if x:\n        a = 1\n    a += 1"}`).Output, "No match")
	}
}

func TestPatchThatDoesNotFitChangesNothing(t *testing.T) {
	before := testkit.Tree{"f": "one fish\ntwo fish\n", "latin": "caf\xe9\n", "binary": "\x00", "levels": "a\n\tb\n"}
	for body, want := range map[string]string{
		"*** Update File: f\n-two fishes\n+x":             "not there, or not after the change before them:\ntwo fishes\nThe nearest text is:\n2\ttwo fish",
		"*** Update File: f\n-two fish\n@@\n-one fish":    "not after the change before",
		"*** Update File: f\n@@ absent\n+x":               "absent",
		"*** Update File: levels\n a\n b\n+c":             "not there",
		"*** Update File: latin\n+é":                      "not UTF-8, first on line 1",
		"*** Update File: binary\n+a":                     "binary",
		"*** Update File: absent\n+a":                     "no such file",
		"*** Delete File: ../outside":                     "outside the workspace",
		"*** Delete File: f\n*** Update File: f\n+a":      "no such file",
		"*** Add File: f\n+a":                             "exists already",
		"*** Update File: f\n*** Move to: latin":          "latin exists already",
		"*** Update File: f\n*** Move to: ~/f":            "~ is not expanded",
		"*** Update File: f\n@@ -1,0 +2 @@\n+x":           "line numbers do not count",
		"*** Update File: f":                              "no change for f",
		"*** Update File: f\none fish":                    `line 5 of the patch, "one fish": each line of a change starts with`,
		"*** Add File: g\nplain":                          "starts with +",
		"*** Rename File: f":                              "the headers are",
		"*** Update File: f\n-one fish\n*** End Patch no": "the headers are",
	} {
		result, after := applyPatch(t, before, patchOf("*** Add File: first\n+1\n"+body))
		testkit.Contains(t, result.Output, want)
		testkit.Equal(t, "failed with no change: "+want, result.Failed && maps.Equal(after, before), true)
	}
	result, _ := applyPatch(t, before, "*** Begin Patch\n*** Delete File: f\n")
	testkit.Contains(t, result.Output, "ends with *** End Patch")
}
