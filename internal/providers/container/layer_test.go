package container

import (
	"bytes"
	"os"
	"testing"

	"github.com/belay/belay/internal/testkit"
)

func TestLayerRepeatsChangesInAnotherRoot(t *testing.T) {
	image := testkit.Tree{"bin/old": "old", "bin/same": "same", "etc/gone/file": "", "opt/kind": "", "work/file": "first"}
	first, second := image.Dir(t), image.Dir(t)
	stamp := testkit.TempDir(t) + "/made"
	testkit.Shell(t, first, "until touch "+stamp+" && [ "+stamp+" -nt $(ls -t bin/* opt/* | head -1) ]; do :; done")
	made, err := os.Stat(stamp)
	testkit.Check(t, err)
	testkit.Shell(t, first, "echo new >bin/old; chmod 4755 bin/old; ln -s old bin/link; rm -r etc/gone opt/kind; mkdir opt/kind; touch opt/kind/file; echo second >work/file")

	var archive bytes.Buffer
	testkit.Check(t, Layer{first, []string{first + "/work"}}.Write(&archive, made.ModTime()))
	testkit.Check(t, Layer{second, []string{second + "/work"}}.Apply(&archive))
	const look = "find bin etc opt | sort; cat bin/link; ls -l bin/old | cut -c1-10"
	testkit.Equal(t, "the root", testkit.Shell(t, second, look), testkit.Shell(t, first, look))
	testkit.Equal(t, "what is skipped", testkit.Read(t, second)["work/file"], "first")
}
