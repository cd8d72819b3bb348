package tools_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/tools"
)

type change struct {
	Path       string  `json:"path"`
	Content    *string `json:"content,omitempty"`
	Old        *string `json:"old,omitempty"`
	New        *string `json:"new,omitempty"`
	ReplaceAll bool    `json:"replace_all,omitempty"`
}

func writing(content string) change { return change{Content: &content} }

func editing(old, replacement string) change { return change{Old: &old, New: &replacement} }

func editingAll(old, replacement string) change {
	return change{Old: &old, New: &replacement, ReplaceAll: true}
}

func (c change) apply(t *testing.T, scope tools.Scope) tools.Result {
	t.Helper()
	c.Path = "f"
	arguments, err := json.Marshal(c)
	testkit.Check(t, err)
	if c.Content != nil {
		return call(t, scope, "write", string(arguments))
	}
	return call(t, scope, "edit", string(arguments))
}

func TestWhatReadShowsIsWrittenBackUnchanged(t *testing.T) {
	dir := t.TempDir()
	scope, numbers := scopeIn(t, dir), regexp.MustCompile(`(?m)^\d+\t`)
	for _, saved := range []string{
		"é\n\nb\n\n", "\ufeffé\n\nb\n\n", "é\r\n\r\nb\r\n\r\n", "\ufeffé\r\n\nb\n\r\n",
		"\xff\xfe\xe9\x00\r\x00\n\x00\n\x00b\x00\n\x00\n\x00", "\xfe\xff\x00\xe9\x00\n\x00\n\x00b\x00\n\x00\n",
	} {
		testkit.Tree{"f": saved}.In(t, dir)
		shown := numbers.ReplaceAllString(call(t, scope, "read", `{"path": "f"}`).Output, "")
		testkit.Equal(t, "text shown", shown, "é\n\nb\n\n")
		testkit.Equal(t, "failure", writing(shown).apply(t, scope).Failed, false)
		testkit.Equal(t, "file", testkit.Read(t, dir)["f"], saved)
	}
}

func TestChangesKeepTheRestOfTheFile(t *testing.T) {
	dir := t.TempDir()
	scope := scopeIn(t, dir)
	for _, c := range []struct {
		name, before string
		change       change
		after, said  string
	}{
		{"write to CRLF", "\ufeffa\r\nb\r\n", writing("a\nc\nd"), "\ufeffa\r\nc\r\nd", "keeps its encoding and line ends"},
		{"write with a mark and CRLF", "\ufeffa\r\n", writing("\ufeffb\r\n"), "\ufeffb\r\n", "Wrote 6 bytes"},
		{"write CRLF on purpose", "a\n", writing("a\r\n"), "a\r\n", "Wrote 3 bytes"},
		{"write over a binary file", "\x00\xff\r\n", writing("a\n"), "a\n", "Wrote 2 bytes"},
		{"write to UTF-16", "\xff\xfea\x00", writing("é"), "\xff\xfe\xe9\x00", "keeps its encoding"},
		{"edit CRLF", "\ufeffa\r\nb\r\nc\r\n", editing("a\nb", "a\nB\nb"), "\ufeffa\r\nB\r\nb\r\nc\r\n", "at line 1."},
		{"edit with CRLF", "a\r\nb\r\n", editing("a\r\nb", "b\r\na"), "b\r\na\r\n", "at line 1."},
		{"edit mixed line ends", "\r\n\na\n\n\r\n", editing("a\n", "\nb\n"), "\r\n\n\nb\n\n\r\n", "at line 3."},
		{"edit across mixed line ends", "a\nb\r\nc\nd\n", editing("a\nb\nc", "A\nb\nC"), "A\nb\r\nC\nd\n", "at line 1."},
		{"edit UTF-16", "\xfe\xff\x00a\x00b", editing("b", "é"), "\xfe\xff\x00a\x00\xe9", "at line 1."},
		{"edit ASCII in Windows-1252", "caf\xe9\nx\n", editing("x", "$1"), "caf\xe9\n$1\n", "at line 2."},
		{"replace all", "b\na\r\na a\r\n", editingAll("a", "aa"), "b\naa\r\naa aa\r\n", "in 3 places, from line 2."},
		{"spaces for tabs", "f {\n\tif {\n\t\ta\n\t}\n}\n", editing("    if {\n        a\n", "    if {\n        b\n\n        c\n"), "f {\n\tif {\n\t\tb\n\n\t\tc\n\t}\n}\n", "at line 2, where only the white space"},
		{"indentation left out", "def f():\n    a\n    b\nc", editing("a\nb", "if x:\n    a\nb"), "def f():\n    if x:\n        a\n    b\nc", "white space"},
		{"blanks at the end", "a  \nb\t", editing("a\nb", "c"), "c", "white space"},
		{"lines removed", "a\n  b \nc\n", editing("b\n", ""), "a\nc\n", "white space"},
	} {
		testkit.Tree{"f": c.before}.In(t, dir)
		testkit.Contains(t, c.change.apply(t, scope).Output, c.said)
		testkit.Equal(t, c.name, testkit.Read(t, dir)["f"], c.after)
	}
}

func TestChangeThatCouldDamageAFileIsRefused(t *testing.T) {
	t.Setenv("KEY", "a-secret-value")
	dir := t.TempDir()
	scope := scopeIn(t, dir)
	scope.Mask = secret.MaskFor(belay.Profile{Secrets: []string{"KEY"}})
	for _, c := range []struct {
		name, file string
		change     change
		said       string
	}{
		{"write to Windows-1252", "a\ncaf\xe9\n", writing("a\ncafé\n"), "is not UTF-8, first on line 2"},
		{"UTF-8 into Windows-1252", "a\ncaf\xe9\n", editing("a\n", "é\n"), "only ASCII"},
		{"edit what was not shown", "caf\xe9\n", editing("caf\ufffd", "tea"), "only ASCII"},
		{"edit a binary file", "a\x00", editing("a", "b"), "binary"},
		{"edit broken UTF-16", "\xff\xfea\x00b", editing("a", "b"), "binary"},
		{"write a hidden secret", "key=a-secret-value\n", writing("key=" + secret.Hidden + "\nb\n"), "holds a secret"},
		{"only line ends", "a\n", editing("a\n", "a\r\n"), "only a command can change"},
		{"two places but for white space", " a \n b\n\ta \n\tb\n", editing("a\nb", "c"), "No match"},
		{"levels that the file lacks", "a\nb\n", editing("a\n  b", "c\n  d"), "No match"},
		{"levels that old lacks", "a\n  b\n", editing("a\nb", "c\nd"), "No match"},
		{"spaces after tabs", "\ta\n", editing("  a", "  a\n    b"), "No match"},
		{"above every known level", "\ta\n", editing("  a", "b"), "No match"},
		{"white space within a line", `x = "a  b"`, editing(`x = "a b"`, "y"), "The nearest text is:\n1\tx = \"a  b\"\n"},
		{"a wrong word", "total = 0\nfunc sum(list) {\n\treturn total\n}\n", editing("func sum(items) {\n\treturn total\n", ""), "is:\n2\tfunc sum(list) {\n3\t\treturn total\n"},
		{"near a secret", "password = a-secret-value\n", editing("password = x", ""), "1\tpassword = " + secret.Hidden + "\n"},
		{"too many replacements", strings.Repeat("a", 40_000), editingAll("a", strings.Repeat("b", 1000)), "more than 32 MiB"},
	} {
		testkit.Tree{"f": c.file}.In(t, dir)
		result := c.change.apply(t, scope)
		testkit.Contains(t, result.Output, c.said)
		testkit.Equal(t, "failure of "+c.name, result.Failed, true)
		testkit.Equal(t, c.name, testkit.Read(t, dir)["f"], c.file)
	}
}

func TestReadSaysThatAFileIsNotUTF8(t *testing.T) {
	scope := scopeIn(t, testkit.Tree{"f": "a\ncaf\xe9\n"}.Dir(t))
	testkit.Equal(t, "output", call(t, scope, "read", `{"path": "f"}`).Output,
		"[the file is not UTF-8, first on line 2; \ufffd stands for bytes that cannot be shown]\n1\ta\n2\tcaf\ufffd\n")
}

func TestTildeMakesNoDirectoryOfThatName(t *testing.T) {
	dir := t.TempDir()
	scope := scopeIn(t, dir)
	testkit.Contains(t, call(t, scope, "write", `{"path": "~/notes", "content": "a"}`).Output, "give the absolute path")
	call(t, scope, "write", `{"path": "new/~lock", "content": "é"}`)
	testkit.Equal(t, "files", testkit.Read(t, dir), testkit.Tree{"new/~lock": "é"})
}
