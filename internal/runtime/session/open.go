package session

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/base/ignore"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/objects"
)

// Where commands find these, in every fork and on every worker, if the environment has mounts.
// At another path, some agents would write into the place that they had before.
const (
	SkillsPath = "/var/lib/belay/skills"
	AgentPath  = "/var/lib/belay/agent"
)

// An Opener opens workspaces.
type Opener struct {
	Home         home.Dir
	Objects      *objects.Store
	Environments map[string]belay.Environment
}

// Files returns the directory of a spec's files in dir. Skipped, if set, collects what its snapshots leave out.
func (o Opener) Files(spec run.Spec, dir home.Workspace, skipped *snapshot.Skips) belay.Files {
	opts := snapshot.Options{Index: dir.Index(), Ignore: spec.Ignore, MaxBytes: spec.MaxBytes, Owned: true}
	var secretFiles []string
	for _, name := range slices.Concat(spec.Former.SecretFiles, spec.Profile.SecretFiles) {
		secretFiles, opts.Ignore = append(secretFiles, path.Clean(name)), opts.Ignore+"\n"+ignore.Literal(path.Clean(name))
	}
	if skipped != nil {
		opts.Skipped = skipped.Add
		opts.Ignored = func(name string) {
			if !slices.Contains(secretFiles, name) {
				skipped.AddIgnored(name)
			}
		}
	}
	return snapshot.Open(o.Objects, dir.Files(), opts)
}

// Open opens the workspace that a spec describes, in dir and on its [Opener.Files].
func (o Opener) Open(ctx context.Context, spec run.Spec, dir home.Workspace, files belay.Files, access Access, proxy belay.Proxy) (_ belay.Workspace, err error) {
	p := spec.Profile
	env, err := config.FindEnvironment(o.Environments, p.Environment)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(config.CheckCapabilities(p, env.Capabilities()), o.Home.CheckMounts(p.Mounts)); err != nil {
		return nil, err
	}
	ws := belay.WorkspaceSpec{
		Files: files, Scratch: dir.Scratch(), Cache: o.Home.BuildCache(spec.Source()), Path: spec.Path, WorkDir: spec.WorkDir,
		Env: spec.Env, Granted: hostenv.Of(p.Env), Mounts: slices.Clone(p.Mounts),
		Network: access.Network || hosts.Online(p), Proxy: proxy, Hidden: access.Hidden, Resources: p.Resources,
	}
	markUsed(o.Home.Source(spec.Source()))
	markUsed(string(dir))
	if spec.Env == nil {
		ws.Env = hostenv.Capture()
	}
	ws.Env = slices.Concat(ws.Env, spec.Git.Identity.Variables())
	if access.Secrets {
		ws.Granted = append(ws.Granted, SecretVariables(p)...)
		for _, name := range p.SecretFiles {
			ws.SecretFiles = append(ws.SecretFiles, belay.Mount{From: filepath.Join(spec.Path, name), To: path.Clean(name)})
		}
	}
	if spec.OwnCache != "" {
		ws.Cache, ws.SharedCache = ws.Cache+"-"+spec.OwnCache, ws.Cache
	} else if access.ReadOnly {
		ws.Cache, ws.SharedCache = filepath.Join(dir.Scratch(), "cache"), ws.Cache
	}
	for i, mount := range ws.Mounts {
		ws.Mounts[i].Writable = mount.Writable && !access.ReadOnly
	}
	if spec.Root != "" {
		if ws.Root, err = o.Unpack(ctx, spec.Root); err != nil {
			return nil, fmt.Errorf("unpack the image: %w", err)
		}
	}
	if p.Agent != "" {
		err = os.MkdirAll(dir.Agent(), 0o700)
	}
	if err == nil && env.Capabilities().Mounts {
		ws.Mounts, err = o.addOwnMounts(ctx, ws.Mounts, spec, dir)
	}
	if err != nil {
		return nil, err
	}
	return env.Open(ctx, ws)
}

// addOwnMounts adds Belay's to a profile's: the user's git filters, the skills and an agent's state.
func (o Opener) addOwnMounts(ctx context.Context, mounts []belay.Mount, spec run.Spec, dir home.Workspace) ([]belay.Mount, error) {
	for _, program := range spec.Git.Programs {
		if mount := (belay.Mount{From: program, To: program}); spec.Root == "" && o.Home.CheckMounts([]belay.Mount{mount}) == nil {
			mounts = append(mounts, mount)
		}
	}
	if spec.Library != "" {
		library, err := o.Unpack(ctx, spec.Library)
		if err != nil {
			return nil, fmt.Errorf("unpack the skills: %w", err)
		}
		mounts = append(mounts, belay.Mount{From: library, To: SkillsPath})
	}
	if spec.Profile.Agent != "" {
		mounts = append(mounts, belay.Mount{From: dir.Agent(), To: AgentPath, Writable: true})
	}
	return mounts, nil
}

// Unpack returns a shared directory with the files of a snapshot.
func (o Opener) Unpack(ctx context.Context, name string) (string, error) {
	dir, err := snapshot.Unpack(ctx, o.Objects, name, o.Home.Images())
	if err == nil {
		markUsed(filepath.Dir(dir))
	}
	return dir, err
}

// markUsed puts a cache last in line to be freed.
func markUsed(dir string) { _ = os.Chtimes(dir, time.Time{}, time.Now()) } // one that does not exist yet will be new
