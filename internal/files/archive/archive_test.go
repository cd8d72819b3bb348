package archive_test

import (
	"archive/tar"
	"bytes"
	"path/filepath"
	"testing"

	"github.com/belay/belay/internal/files/archive"
	"github.com/belay/belay/internal/testkit"
)

func TestCopiesAsCpWould(t *testing.T) {
	source := testkit.Tree{"dir/a": "1", "dir/sub/b": "2", "dir/link": "-> a"}.Dir(t)
	for _, row := range []struct {
		name, target string
		want         testkit.Tree
	}{
		{"dir", ".", testkit.Tree{"dir/a": "1", "dir/sub/b": "2", "dir/link": "-> a", "old": ""}},
		{"dir", "new", testkit.Tree{"new/a": "1", "new/sub/b": "2", "new/link": "-> a", "old": ""}},
		{"dir/a", "old", testkit.Tree{"old": "1"}},
		{"dir/link", ".", testkit.Tree{"link": "1", "old": ""}},
	} {
		var packed bytes.Buffer
		target := testkit.Tree{"old": ""}.Dir(t)
		testkit.Check(t, archive.Write(&packed, filepath.Join(source, row.name)))
		testkit.Check(t, archive.Extract(&packed, filepath.Join(target, row.target), filepath.Base(row.name)))
		testkit.Equal(t, row.name+" to "+row.target, testkit.Read(t, target), row.want)
	}
}

func TestWritesOnlyWhatWasAskedFor(t *testing.T) {
	dir := tar.Header{Name: "dir", Typeflag: tar.TypeDir}
	for name, entries := range map[string][]tar.Header{
		"another name":   {{Name: "mine"}},
		"a way up":       {dir, {Name: "dir/../mine"}},
		"a link":         {dir, {Name: "dir/up", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "dir/up/mine"}},
		"a link on top":  {{Name: "dir", Typeflag: tar.TypeSymlink, Linkname: "."}, dir, {Name: "dir/mine"}},
		"a hard link":    {dir, {Name: "dir/same", Typeflag: tar.TypeLink, Linkname: "mine"}},
		"half of a file": {dir, {Name: "dir/cut", Size: 10}},
	} {
		var packed bytes.Buffer
		packer := tar.NewWriter(&packed)
		for _, entry := range entries {
			testkit.Check(t, packer.WriteHeader(&entry))
		}
		target := testkit.Tree{"mine": "kept"}.Dir(t)
		testkit.Fails(t, archive.Extract(&packed, target, "dir"))
		testkit.Equal(t, name, testkit.Read(t, target)["mine"], "kept")
	}
}
