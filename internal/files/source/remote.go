package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/store/objects"
)

// ClonePath is where commands see the files of a repository that was cloned.
const ClonePath = "/workspace"

// ErrClone matches the error for a repository that could not be cloned.
var ErrClone = errors.New("clone")

// Name returns a repository's URL as it may be stored: without credentials, and
// absolute if it is a path.
func Name(repo string) string {
	if u, err := url.Parse(repo); err == nil && u.User != nil && strings.HasPrefix(u.Scheme, "http") {
		u.User = nil
		return u.String()
	}
	if path, err := filepath.Abs(repo); err == nil {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return repo
}

// Clone checks a repository out into an empty directory, with the user's own git and credentials.
// Allow may refuse the URL of a submodule.
func Clone(ctx context.Context, into git.Dir, repo, ref string, belayHome home.Dir, allow func(url string) error) (Source, error) {
	err := clone(ctx, repo, ref, into)
	var refusal error
	if err == nil {
		refusal, err = cloneSubmodules(ctx, into, allow)
	}
	if refusal != nil {
		return Source{}, fmt.Errorf("a submodule of %s: %w", Name(repo), refusal)
	}
	if err != nil {
		return Source{}, belay.Invalid("%w %s: %s", ErrClone, Name(repo), strings.ReplaceAll(err.Error(), repo, Name(repo)))
	}
	s := Source{Top: into.Path, WorkDir: ".", home: belayHome, temporary: true}
	err = s.read()
	return s, err
}

func clone(ctx context.Context, repo, ref string, copied git.Dir) error {
	if strings.HasPrefix(ref, "-") {
		return belay.Invalid("%q is not a ref", ref)
	}
	if _, err := (git.Dir{Env: copied.Env}).Run(ctx, "clone", "--quiet", "--no-local", "--origin=origin", "--", repo, copied.Path); err != nil {
		return err
	}
	var steps [][]string
	switch {
	case ref == "":
	case copied.Commit(ctx, ref) != "" || copied.Commit(ctx, "origin/"+ref) != "":
		steps = [][]string{{"checkout", "--quiet", ref, "--"}}
	default: // one that a clone leaves out, such as a pull request's
		steps = [][]string{{"fetch", "--quiet", "origin", ref}, {"checkout", "--quiet", "FETCH_HEAD", "--"}}
	}
	// The credentials go before submodules can inherit them.
	steps = append(steps, []string{"remote", "set-url", "--", "origin", Name(repo)})
	for _, args := range steps {
		if _, err := copied.Run(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

// cloneSubmodules goes one level at a time, so that each URL is checked before git uses it.
func cloneSubmodules(ctx context.Context, repo git.Dir, allow func(url string) error) (refusal, _ error) {
	if _, err := os.Lstat(filepath.Join(repo.Path, ".gitmodules")); err != nil {
		return nil, nil //nolint:nilerr // it has none
	}
	_, initErr := repo.Run(ctx, "submodule", "--quiet", "init")
	settings, err := repo.List(ctx, "config", "--local", "--null", "--list")
	for _, setting := range settings {
		if key, value, _ := strings.Cut(setting, "\n"); strings.HasPrefix(key, "submodule.") && strings.HasSuffix(key, ".url") {
			refusal = cmp.Or(refusal, allow(value))
		}
	}
	if err := cmp.Or(initErr, err); refusal != nil || err != nil {
		return refusal, err
	}
	if _, err := repo.WithSettings("submodule.recurse=false").Run(ctx, "submodule", "--quiet", "update"); err != nil {
		return nil, err
	}
	paths, err := repo.List(ctx, "submodule", "--quiet", "foreach", `printf '%s\0' "$sm_path"`)
	for i := 0; i < len(paths) && refusal == nil && err == nil; i++ {
		refusal, err = cloneSubmodules(ctx, git.Dir{Path: filepath.Join(repo.Path, paths[i]), Env: repo.Env}, allow)
	}
	return refusal, err
}

// UploadPrefix begins what a run shows in place of a directory, if its files were uploaded.
const UploadPrefix = "upload:"

// Upload writes uploaded files into the empty directory dir. The caller holds the store.
func Upload(ctx context.Context, objects *objects.Store, name, dir string, belayHome home.Dir) (Source, error) {
	_, err := findUpload(ctx, objects, name)
	if err == nil {
		err = snapshot.Open(objects, dir, snapshot.Options{Owned: true}).Restore(ctx, name)
	}
	s := Source{Top: dir, WorkDir: ".", home: belayHome, temporary: true, uploaded: true}
	if err == nil {
		err = s.read()
	}
	return s, err
}

func findUpload(ctx context.Context, objects *objects.Store, name string) (digest.Hash, error) {
	kept, err := objects.Uploads(ctx)
	if i := slices.IndexFunc(kept, func(tree digest.Hash) bool { return tree.String() == name }); i >= 0 {
		return kept[i], nil
	}
	return digest.Hash{}, cmp.Or(err, belay.Invalid("there is no upload %.80q; one is kept for a day, so upload the files again", name))
}

// OriginOf returns the URL that a checkout was cloned from, without any login, or else its path.
func OriginOf(ctx context.Context, dir string) string {
	origin, _ := git.Dir{Path: dir}.Run(ctx, "config", "--get", "remote.origin.url") // it need not have one
	return Name(cmp.Or(origin, dir))
}
