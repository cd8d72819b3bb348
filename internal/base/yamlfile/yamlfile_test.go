package yamlfile_test

import (
	"testing"

	"github.com/belay/belay/internal/base/yamlfile"
	"github.com/belay/belay/internal/testkit"
)

func TestColonWithoutASpaceIsText(t *testing.T) {
	type rules struct {
		Allow []string `json:"allow"`
		Port  int      `json:"port"`
	}
	const list = `[db:5432, http://127.0.0.1:80/x, git@example.com:a/b.git, a:1:2, "q:1"]`
	for _, source := range []string{
		"{allow: " + list + ", port: 1}", "{port:1, allow:" + list + "}", `{"allow":` + list + `,"port":1}`, "allow: " + list + "\nport: 1", "allow:\n  " + list + "\nport:\n  1", "allow: " + list + "\nport:\t1",
	} {
		got, err := yamlfile.Decode[rules]("f.yaml", source)
		testkit.Check(t, err)
		testkit.Equal(t, source, got, rules{[]string{"db:5432", "http://127.0.0.1:80/x", "git@example.com:a/b.git", "a:1:2", "q:1"}, 1})
	}
}
