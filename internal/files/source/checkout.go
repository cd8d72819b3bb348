package source

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/objects"
)

// CheckoutPrefix begins the name of an upload that holds a [Checkout]. That is a snapshot with two entries.
const CheckoutPrefix = "checkout:"

const (
	filesEntry, factsEntry = "files", "checkout.json"
	maxFacts               = 64 << 20
)

// A Checkout is a directory as another machine has read it, with all that a run needs to know of that.
type Checkout struct {
	Taken
	// Place is HOST:PATH, and Origin the URL that it was cloned from, if any.
	Place, Origin             string
	WorkDir, Ignore, Excludes string
}

// Store returns the snapshot to upload. The caller holds the store.
func (c Checkout) Store(ctx context.Context, s *objects.Store) (digest.Hash, error) {
	files, hashErr := digest.Parse(c.Snapshot)
	facts, err := json.Marshal(c)
	b := snapshot.NewBuilder(s, digest.Hash{})
	if err := cmp.Or(hashErr, err, b.Set(ctx, filesEntry, snapshot.Entry{Kind: snapshot.Directory, Mode: 0o755, Hash: files}),
		b.SetFile(ctx, factsEntry, snapshot.Entry{Mode: 0o644}, bytes.NewReader(facts))); err != nil {
		return digest.Hash{}, err
	}
	return b.Finish(ctx)
}

var commitID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})?$`)

// ReadCheckout reads an upload. It does not trust the sender, so nothing that it returns names a file of this machine's.
func ReadCheckout(ctx context.Context, s *objects.Store, name string) (c Checkout, _ error) {
	tree, err := findUpload(ctx, s, strings.TrimPrefix(name, CheckoutPrefix))
	if err != nil {
		return c, err
	}
	entries, err := snapshot.List(ctx, s, tree)
	files, facts := snapshot.Find(entries, filesEntry), snapshot.Find(entries, factsEntry)
	malformed := belay.Invalid("the upload %.80q is not a checkout", name)
	if err != nil || files.Kind != snapshot.Directory || facts.Kind != snapshot.File || facts.Size > maxFacts {
		return c, cmp.Or(err, malformed)
	}
	encoded, err := snapshot.Read(ctx, s, facts)
	if err != nil || json.Unmarshal(encoded, &c) != nil || !filepath.IsLocal(c.WorkDir) || CheckGit(c.Git) != nil {
		return c, cmp.Or(err, malformed)
	}
	c.Snapshot, c.Git.Programs = files.Hash.String(), nil
	return c, nil
}

// CheckGit refuses what another machine says of a checkout, if git could take that for a path elsewhere or for an option.
func CheckGit(g run.Git) error {
	isOdd := func(repo run.Repo) bool {
		return !filepath.IsLocal(cmp.Or(repo.Path, ".")) || slices.ContainsFunc(append(slices.Clip(repo.Tips), repo.Head), func(id string) bool { return !commitID.MatchString(id) })
	}
	if strings.HasPrefix(g.Branch, "-") || slices.ContainsFunc(g.Repos, isOdd) {
		return belay.Invalid("what is said of the run's git repositories is malformed")
	}
	return nil
}
