// Package local runs commands as plain processes in the run's own copy of the
// files. It confines nothing: a command can do whatever the user can.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/runtime/supervisor"
)

// Environment is the environment named "local".
type Environment struct {
	// Adjust, if set, changes how each supervisor is started.
	Adjust func(*supervisor.Launch)
}

// Capabilities implements [belay.Environment].
func (Environment) Capabilities() belay.Capabilities {
	return belay.Capabilities{Network: true, Hides: true, Resources: true}
}

// Check implements [belay.Environment].
func (Environment) Check(context.Context) error { return nil }

// Open implements [belay.Environment].
func (e Environment) Open(ctx context.Context, spec belay.WorkspaceSpec) (belay.Workspace, error) {
	top := spec.Files.Dir()
	rewriter := newRewriter(spec.Path, top)
	w := &workspace{python: pythonEnvironments{rewriter: rewriter}, secrets: secretFiles{top, spec.Scratch, spec.SecretFiles}}
	w.hidden = hiddenFiles{top: top, original: spec.Path, aside: filepath.Join(spec.Scratch, "hidden"), patterns: spec.Hidden}
	var err error
	w.Workspace, err = supervisor.Open(ctx, spec, func() (supervisor.Launch, error) {
		// A project's own tools must come from the copy, not from the original.
		env := make([]string, len(spec.Env))
		for i, variable := range spec.Env {
			env[i] = rewriter.variable(variable)
		}
		launch := supervisor.Launch{
			Dir: filepath.Join(top, spec.WorkDir), Root: top,
			Env: append(env, "GIT_CEILING_DIRECTORIES="+filepath.Dir(top)), // Belay's home may lie inside a repository of the user's
		}
		if e.Adjust != nil {
			e.Adjust(&launch)
		}
		return launch, nil
	})
	if err != nil {
		return nil, err
	}
	return w, nil
}

// A workspace is a copy that does not lead back to the original.
type workspace struct {
	*supervisor.Workspace
	python  pythonEnvironments
	secrets secretFiles
	hidden  hiddenFiles
}

// Restore implements [belay.Workspace].
func (w *workspace) Restore(ctx context.Context, snapshot string) error {
	if err := w.Workspace.Restore(ctx, snapshot); err != nil {
		return err
	}
	return cmp.Or(w.python.find(), w.python.pointAtCopy(), w.secrets.place(), w.hidden.find(), w.hidden.hide())
}

// Snapshot implements [belay.Workspace].
func (w *workspace) Snapshot(ctx context.Context) (string, error) {
	if err := cmp.Or(w.hidden.putBack(), w.python.pointAtOriginal()); err != nil {
		return "", errors.Join(err, w.python.pointAtCopy(), w.hidden.hide())
	}
	taken, err := w.Workspace.Snapshot(ctx)
	return taken, cmp.Or(err, w.python.pointAtCopy(), w.hidden.hide())
}

// Close implements [belay.Workspace].
func (w *workspace) Close() error { return errors.Join(w.secrets.remove(), w.Workspace.Close()) }

// A rewriter redirects to this copy the paths that lead to the user's directory, or to another
// run's copy of it.
type rewriter struct {
	from     *regexp.Regexp
	original string
	top      string
}

func newRewriter(original, top string) rewriter {
	copies := regexp.QuoteMeta(filepath.Dir(filepath.Dir(top))) + `/[^/\n]+/` + regexp.QuoteMeta(filepath.Base(top))
	return rewriter{regexp.MustCompile(`(?m)(^|[^\w./-])(?:` + copies + `|` + regexp.QuoteMeta(original) + `)([/"':\s]|$)`), original, top}
}

func (r rewriter) text(s string) string {
	if r.top == r.original {
		return s
	}
	return r.from.ReplaceAllString(s, "${1}"+strings.ReplaceAll(r.top, "$", "$$")+"${2}")
}

// variable rewrites a NAME=value. The home stays the user's, even if that is the directory.
func (r rewriter) variable(variable string) string {
	name, value, _ := strings.Cut(variable, "=")
	if name == "HOME" {
		return variable
	}
	paths := filepath.SplitList(value)
	for i, p := range paths {
		paths[i] = r.text(p)
	}
	return name + "=" + strings.Join(paths, string(filepath.ListSeparator))
}

// back undoes [rewriter.text].
func (r rewriter) back(s string) string { return strings.ReplaceAll(s, r.top, r.original) }

// secretFiles puts links in a workspace that lead to copies of the user's secret files.
// The copies are outside Belay's home, and a command that writes to one leaves the user's alone.
type secretFiles struct {
	top, scratch string
	files        []belay.Mount
}

// marker is a link to the directory of the copies, by which it is found after a crash.
func (s secretFiles) marker() string { return filepath.Join(s.scratch, "secrets") }

func (s secretFiles) place() error {
	if err := s.remove(); err != nil || len(s.files) == 0 {
		return err
	}
	root, err := os.OpenRoot(s.top)
	if err != nil {
		return err
	}
	defer root.Close()
	dir, err := os.MkdirTemp(os.Getenv("XDG_RUNTIME_DIR"), "belay-secrets-")
	if err != nil {
		return err
	}
	err = cmp.Or(os.Symlink(dir, s.marker()), ownLike(dir, s.top))
	for i, file := range s.files {
		content, readErr := os.ReadFile(file.From)
		copied := filepath.Join(dir, fmt.Sprint(i))
		err = cmp.Or(err, readErr, os.WriteFile(copied, content, 0o600), ownLike(copied, s.top), root.MkdirAll(path.Dir(file.To), 0o777), root.RemoveAll(file.To), root.Symlink(copied, file.To))
	}
	return err
}

// ownLike gives a file to the owner of another, who is not this process's user in a container.
func ownLike(file, other string) error {
	info, err := os.Stat(other)
	if err != nil {
		return err
	}
	return os.Chown(file, int(info.Sys().(*syscall.Stat_t).Uid), -1)
}

func (s secretFiles) remove() error {
	dir, err := os.Readlink(s.marker())
	if err != nil {
		return nil //nolint:nilerr // there are none
	}
	if ours, _ := filepath.Match("belay-secrets-*", filepath.Base(dir)); ours {
		err = os.RemoveAll(dir)
	}
	return cmp.Or(err, os.Remove(s.marker()))
}
