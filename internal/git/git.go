// Package git runs git in the user's own repositories. It must never be pointed
// at one that an agent has written to, whose settings can run anything.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// redirections would lead git to another repository when Belay is run by a hook.
var redirections = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}

// Identity is the author of commits where the user's is unknown.
var Identity = []string{"GIT_AUTHOR_NAME=Belay", "GIT_AUTHOR_EMAIL=belay@localhost", "GIT_COMMITTER_NAME=Belay", "GIT_COMMITTER_EMAIL=belay@localhost"}

// A Dir is a directory to run git in, with more variables.
type Dir struct {
	Path string
	Env  []string
}

// Run runs git, and returns its output without the last newline.
func (d Dir) Run(ctx context.Context, args ...string) (string, error) {
	output, err := d.Pipe(ctx, nil, args...)
	return strings.TrimSuffix(string(output), "\n"), err
}

// Pipe runs git with input, and returns its output as it is.
func (d Dir) Pipe(ctx context.Context, input io.Reader, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Stdin = d.Path, input
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(redirections, name)
	}), d.Env...)
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return output, fmt.Errorf("git %s: %w: %s", args[0], err, bytes.TrimSpace(exit.Stderr))
	}
	return output, err
}

// Commit returns the commit that a revision names, or "".
func (d Dir) Commit(ctx context.Context, revision string) string {
	commit, err := d.Run(ctx, "rev-parse", "--verify", "--quiet", revision+"^{commit}")
	if err != nil {
		return ""
	}
	return commit
}
