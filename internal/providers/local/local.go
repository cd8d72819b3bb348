// Package local runs commands as plain processes in the run's own copy of the
// files. It confines nothing: a command can do whatever the user can.
package local

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/disk"
	"github.com/belay/belay/internal/hostenv"
	"github.com/belay/belay/internal/supervisor"
)

// Environment is the environment named "local".
type Environment struct{}

// Capabilities implements [belay.Environment].
func (Environment) Capabilities() belay.Capabilities { return belay.Capabilities{Network: true} }

// Check implements [belay.Environment].
func (Environment) Check(context.Context) error { return nil }

// Open implements [belay.Environment].
func (Environment) Open(ctx context.Context, spec belay.WorkspaceSpec) (belay.Workspace, error) {
	top := spec.Files.Dir()
	// A project's own tools must come from the copy, not from the original.
	path := filepath.SplitList(hostenv.Env(spec.Env).Get("PATH"))
	for i, dir := range path {
		if disk.Within(dir, spec.Path) {
			path[i] = filepath.Join(top, strings.TrimPrefix(dir, spec.Path))
		}
	}
	return supervisor.Open(ctx, spec, func() (supervisor.Launch, error) {
		return supervisor.Launch{
			Dir:  filepath.Join(top, spec.WorkDir),
			Root: top,
			Env: append(slices.Clone(spec.Env),
				"PATH="+strings.Join(path, string(filepath.ListSeparator)),
				// Belay's home may lie inside a repository of the user's.
				"GIT_CEILING_DIRECTORIES="+filepath.Dir(top)),
		}, nil
	})
}
