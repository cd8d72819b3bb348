package source

import (
	"context"
	"strings"

	"github.com/belay/belay/internal/base/git"
)

// Uncommitted is a file that differs from the last commit, or a directory of new files.
type Uncommitted struct {
	Path    string
	Deleted bool
}

// status asks git in a way that writes nothing, and runs no program of the repository's. It returns nothing if git cannot say.
func (s Source) status(ctx context.Context) (all []Uncommitted) {
	if s.temporary {
		return nil
	}
	repo, err := git.Dir{Path: s.Top}.Open(ctx, "")
	if err != nil || repo.OwnerErr != nil {
		return nil
	}
	settings, err := readSettings(ctx, checkout{Repo: repo})
	if err != nil {
		return nil
	}
	dir := repo.With("GIT_OPTIONAL_LOCKS=0", "GIT_ALLOW_PROTOCOL=").WithSettings("core.fsmonitor=false")
	for key := range settings {
		switch {
		case !strings.HasPrefix(key, "filter."):
		case strings.Contains(key, "="): // which cannot be turned off on a command line
			return nil
		default:
			dir = dir.WithSettings(key + "=")
		}
	}
	lines, _ := dir.List(ctx, "status", "--porcelain", "-z", "--no-renames", "--ignore-submodules")
	for _, line := range lines {
		all = append(all, Uncommitted{Path: line[3:], Deleted: strings.Contains(line[:2], "D")})
	}
	return all
}
