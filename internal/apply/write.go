package apply

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/belay/belay/internal/crash"
	"github.com/belay/belay/internal/snapshot"
	"github.com/belay/belay/internal/store"
)

// partial is the name of a file while it is being written. It is always the
// same, so that applying again clears up after a crash.
const partial = ".belay-partial"

// Execute carries out a plan that has no conflicts. Each file changes at once
// or not at all, so that after a crash a new plan finishes the job.
func (p *Plan) Execute(ctx context.Context) error {
	for _, removals := range []bool{true, false} {
		for _, e := range p.edits {
			err := ctx.Err()
			switch {
			case err != nil, removals != (e.to.kind == 0):
			case removals:
				err = p.remove(ctx, e.path)
				crash.Point(ctx, "removed")
			default:
				err = p.write(ctx, e)
				crash.Point(ctx, "written")
			}
			if err != nil {
				return fmt.Errorf("change %q: %w; apply again to finish", e.path, err)
			}
		}
	}
	return nil
}

// remove deletes a file, and the directories that went with it in the run.
func (p *Plan) remove(ctx context.Context, name string) error {
	if err := p.root.Remove(name); err != nil {
		return err
	}
	target, err := store.ParseHash(p.req.Target)
	for dir := path.Dir(name); dir != "." && err == nil; dir = path.Dir(dir) {
		var kept snapshot.Entry
		if kept, err = snapshot.Lookup(ctx, p.req.Store, target, dir); kept.Kind == snapshot.Directory || p.root.Remove(dir) != nil {
			break
		}
	}
	return err
}

func (p *Plan) write(ctx context.Context, e edit) error {
	dir := path.Dir(e.path)
	temp := path.Join(dir, partial)
	if err := errors.Join(p.root.MkdirAll(dir, 0o777), p.root.RemoveAll(temp)); err != nil {
		return err
	}
	err := p.create(temp, e)
	crash.Point(ctx, "writing")
	if info, statErr := p.root.Lstat(e.path); err == nil && statErr == nil && info.IsDir() && p.emptied(e.path, nil) {
		err = p.root.RemoveAll(e.path)
	}
	if err == nil {
		err = p.root.Rename(temp, e.path)
	}
	if err != nil {
		_ = p.root.Remove(temp)
	}
	return err
}

func (p *Plan) create(name string, e edit) error {
	if e.to.kind == snapshot.Symlink {
		var target strings.Builder
		if err := e.to.copy(&target); err != nil {
			return err
		}
		return p.root.Symlink(target.String(), name)
	}
	f, err := p.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(e.to.copy(f), f.Chmod(e.to.mode), f.Sync(), f.Close())
}
