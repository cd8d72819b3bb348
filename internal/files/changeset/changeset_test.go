package changeset_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/files/changeset"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/store/objects"
	"github.com/belay/belay/internal/testkit"
)

func take(t *testing.T, s *objects.Store, dir string) string {
	t.Helper()
	hash, err := snapshot.Open(s, dir, snapshot.Options{}).Snapshot(t.Context())
	testkit.Check(t, err)
	return hash
}

// changes returns what the second script changes of what the first made.
func changes(t *testing.T, s *objects.Store, dir, setup, edit string) changeset.Set {
	t.Helper()
	testkit.Shell(t, dir, setup)
	before := take(t, s, dir)
	testkit.Shell(t, dir, edit)
	set, err := changeset.Between(t.Context(), s, before, take(t, s, dir), ".idea")
	testkit.Check(t, err)
	return set
}

func TestWhatCountsAsAChange(t *testing.T) {
	testkit.Need(t, "git")
	s := testkit.Objects(t)
	set := changes(t, s, testkit.TempDir(t), `
		umask 022; git init -q; printf '\xef\xbb\xbf*.log\r\nbuild/\r\n' > .gitignore; printf 'private\n.env' > .git/info/exclude
		mkdir build .venv sub; echo '*' > .venv/.gitignore; git -C sub init -q
		for f in touched edited mode gone kept.log build/tracked .venv/lib .idea .env; do echo 1 > $f; done
		git add -f kept.log build/tracked`, `
		touch -d 2001-01-01 touched; printf '1\n2\n3\n' > edited; chmod +x mode; rm -r gone .venv .idea; echo private > .git/info/exclude; mkdir empty
		for f in new.log kept.log build/tracked build/out private .env sub/nested; do echo 2 > $f; done
		git commit -qm x; git -C sub add .`)

	files, err := changeset.Stat(t.Context(), s, set.Changes)
	testkit.Check(t, err)
	testkit.Equal(t, "changes", files, []belay.FileChange{
		{Path: "build/tracked", Kind: belay.Modified, Added: 1, Removed: 1},
		{Path: "edited", Kind: belay.Modified, Added: 2},
		{Path: "gone", Kind: belay.Deleted, Removed: 1},
		{Path: "kept.log", Kind: belay.Modified, Added: 1, Removed: 1},
		{Path: "mode", Kind: belay.Modified, OldMode: "0644", NewMode: "0755"},
		{Path: "sub/nested", Kind: belay.Added, Added: 1},
	})
	testkit.Equal(t, "ignored", set.Ignored, []string{".env", ".idea", ".venv/.gitignore", ".venv/lib", "build/out", "new.log", "private"})
}

func TestGitAppliesThePatch(t *testing.T) {
	testkit.Need(t, "git")
	const setup = `
		seq 100 > text; printf 'no end' > unended; printf 'a\r\nb\r\n' > crlf; printf 'caf\xe9\n' > latin1; : > emptied-of-nothing
		echo x > mode; echo x > both; echo x > to-link; ln -s text to-file; ln -s a link; echo x > to-dir; mkdir to-leaf; echo x > to-leaf/f
		printf '\0old' > binary; printf '\0gone' > binary-gone; echo x > 'with space'; echo x > emptied; echo -- x > dashes`
	s, dir := testkit.Objects(t), testkit.TempDir(t)
	set := changes(t, s, dir, setup, `
		sed -i 's/^5$/five/; /^90$/d' text; printf 'still no end' > unended; printf 'a\r\nc\r\n' > crlf; printf 'th\xe9\n' >> latin1
		rm emptied-of-nothing binary-gone to-link to-file link to-dir; rm -r to-leaf; : > empty; : > emptied; echo ++ y > dashes
		chmod +x mode both; echo y > both; ln -s text to-link; echo f > to-file; ln -s b link; mkdir to-dir; echo x > to-dir/f; echo x > to-leaf
		head -c 3000000 /dev/urandom > binary; printf '\0' > binary-new; echo y > 'with space'
		echo x > $'odd "name"\n\t\xff\\'; echo x > 'é ü'`)

	var patch bytes.Buffer
	testkit.Check(t, changeset.WritePatch(t.Context(), s, &patch, set.Changes, true))
	file := filepath.Join(t.TempDir(), "patch")
	testkit.Check(t, os.WriteFile(file, patch.Bytes(), 0o600))
	patched := testkit.TempDir(t)
	testkit.Shell(t, patched, setup+"\ngit apply "+file)

	left, err := changeset.Between(t.Context(), s, take(t, s, patched), take(t, s, dir), "")
	testkit.Check(t, err)
	testkit.Equal(t, "differences after git apply", left.Changes, nil)
	testkit.Equal(t, "files in the patch", len(set.Changes), 23)
}

func TestTrackedFileUnderAnIgnoredPath(t *testing.T) {
	testkit.Need(t, "git")
	const tracked = "mkdir build; echo 1 > build/tracked; echo build > .gitignore; git add -f .;"
	for name, c := range map[string]struct{ setup, dir string }{
		"split index": {"git init -q;" + tracked + "git update-index --split-index", "."},
		"SHA-256":     {"git init -q --object-format=sha256;" + tracked, "."},
		"version 4":   {"git init -q;" + tracked + "git update-index --index-version 4", "."},
		"submodule": {
			"git init -q; echo lib > .gitignore; git init -q lib; (cd lib;" + tracked + "git commit -qm x); git submodule add -f ./lib lib; git submodule absorbgitdirs", "lib",
		},
	} {
		t.Run(name, func(t *testing.T) {
			set := changes(t, testkit.Objects(t), testkit.TempDir(t), c.setup, "cd "+c.dir+"; echo 2 | tee build/tracked build/out new")
			var changed []string
			for _, change := range set.Changes {
				changed = append(changed, change.Path)
			}
			testkit.Equal(t, "changed", changed, []string{filepath.Join(c.dir, "build/tracked"), filepath.Join(c.dir, "new")})
			testkit.Equal(t, "ignored", set.Ignored, []string{filepath.Join(c.dir, "build/out")})
		})
	}
}

func TestWhatCountsAsAChangeOfGit(t *testing.T) {
	testkit.Need(t, "git")
	for edit, want := range map[string]bool{
		"touch f; git status; git diff; git log; echo x | git hash-object -w --stdin": false,
		"mkdir build; git init build": false,

		"echo new >> .git/info/exclude; touch new": true,
		"git commit --allow-empty -m x":            true,
		"git branch -m renamed":                    true,
		"git add untracked":                        true,
		"git config alias.x y":                     true,
		"touch .git/hooks/pre-commit":              true,
		"git init sub":                             true,
		"rm -rf .git":                              true,
	} {
		s := testkit.Objects(t)
		set := changes(t, s, testkit.TempDir(t), "git init -q; echo build > .gitignore; touch f; git add .; git commit -qm x; touch untracked", edit)
		changed, err := set.ChangesGit(t.Context(), s)
		testkit.Check(t, err)
		testkit.Equal(t, edit, changed, want)
	}
}

func TestPatchShowsAModeThatGitCannotExpress(t *testing.T) {
	testkit.Need(t, "git")
	const setup = "umask 077; echo 1 | tee a key z"
	s := testkit.Objects(t)
	set := changes(t, s, testkit.TempDir(t), setup, "chmod u+x a; chmod 666 key; echo 2 > z")
	var patch bytes.Buffer
	testkit.Check(t, changeset.WritePatch(t.Context(), s, &patch, set.Changes, true))
	testkit.Contains(t, patch.String(), "\n# mode of key changed from 0600 to 0666\n")
	testkit.Equal(t, "after git apply", testkit.Shell(t, t.TempDir(), setup+" > /dev/null; git apply <<'END'\n"+patch.String()+"END\ncat z"), "2\n")
}

func TestRenames(t *testing.T) {
	s := testkit.Objects(t)
	set := changes(t, s, testkit.TempDir(t),
		"seq 10 > moved; seq 11 20 > edited; seq 21 30 > replaced; touch empty",
		"mv moved moved2; cp moved2 moved3; mv edited edited2; echo more >> edited2; rm replaced empty; seq 27 40 > other; touch empty2")
	paired, from, err := changeset.PairRenames(t.Context(), s, set.Changes)
	testkit.Check(t, err)
	testkit.Equal(t, "renames", from, map[string]string{"moved2": "moved", "edited2": "edited"})
	testkit.Equal(t, "changes beside those", len(paired)-len(from), len([]string{"empty", "empty2", "moved3", "other", "replaced"}))
}
