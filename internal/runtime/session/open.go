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
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/base/ignore"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/files/workdir"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/placement"
	"github.com/belay/belay/internal/runtime/supervisor"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/objects"
)

// An Opener opens workspaces.
type Opener struct {
	placement.Placer
	Objects *objects.Store
}

// NewOpener returns the opener of a home.
func NewOpener(dir home.Dir, s *store.Store, environments config.Environments) Opener {
	return Opener{placement.New(dir, s, environments), s.Objects}
}

// files returns the directory of a spec's files in dir, for an environment. Skipped collects what its snapshots leave out.
func (o Opener) files(env belay.Environment, spec run.Spec, dir home.Workspace, skipped *snapshot.Skips) belay.Files {
	opts := snapshot.Options{Index: dir.Index(), Ignore: spec.Ignore, MaxBytes: spec.MaxBytes, Owned: true}
	var secretFiles []string
	for _, name := range slices.Concat(spec.Former.SecretFiles, spec.Profile.SecretFiles) {
		secretFiles, opts.Ignore = append(secretFiles, path.Clean(name)), opts.Ignore+"\n"+ignore.Literal(path.Clean(name))
	}
	opts.Skipped = skipped.Add
	opts.Ignored = func(name string) {
		if !slices.Contains(secretFiles, name) {
			skipped.AddIgnored(name)
		}
	}
	if _, takes := env.(workdir.Environment); !takes {
		return snapshot.Open(o.Objects, dir.Files(), opts)
	}
	settings, _ := config.Load(o.Home.Config()) // the next model call reports a broken file
	place := workdir.Place{Files: dir.Files(), Bases: o.Home.Bases(), Source: spec.Source(), Mode: workdir.ModeOf(settings.Overlay)}
	return workdir.New(o.Objects, place, opts)
}

// describe returns what an environment with some capabilities needs to know of a workspace in dir.
func (o Opener) describe(ctx context.Context, spec run.Spec, dir home.Workspace, access Access, can belay.Capabilities) (_ belay.WorkspaceSpec, err error) {
	p := spec.Profile
	if err := cmp.Or(config.CheckCapabilities(p, can), o.Home.CheckMounts(p.Mounts)); err != nil {
		return belay.WorkspaceSpec{}, err
	}
	ws := belay.WorkspaceSpec{
		Scratch: dir.Scratch(), Cache: o.Home.BuildCache(spec.Source()), Path: spec.Path, WorkDir: spec.WorkDir,
		Env: spec.Env, Granted: hostenv.Of(p.Env), Mounts: slices.Clone(p.Mounts),
		Network: access.Network || hosts.Online(p), Hidden: access.Hidden, Resources: p.Resources, User: spec.User, WritableRoot: access.Installs,
	}
	markUsed(o.Home.Source(spec.Source()))
	markUsed(string(dir))
	if spec.Env == nil {
		ws.Env = hostenv.Capture()
	}
	ws.Env = slices.Concat(ws.Env, spec.Git.Identity.Variables())
	if access.Secrets {
		ws.PrivateHome = len(p.Secrets) > len(p.SecretHosts) || len(p.SecretFiles) > 0
		ws.Granted = append(ws.Granted, SecretVariables(p)...)
		for _, name := range p.SecretFiles {
			ws.SecretFiles = append(ws.SecretFiles, belay.Mount{From: filepath.Join(spec.Path, name), To: path.Clean(name)})
		}
	}
	if access.ReadOnly && spec.OwnCache == "" {
		ws.Cache, ws.SharedCache = filepath.Join(dir.Scratch(), "cache"), ws.Cache
	} else if own := spec.OwnCache + spec.UserCache; own != "" {
		ws.Cache, ws.SharedCache = ws.Cache+"-"+own, ws.Cache
	}
	for i, mount := range ws.Mounts {
		ws.Mounts[i].Writable = mount.Writable && !access.ReadOnly
	}
	if p.Agent != "" {
		ws.Remote.Agent, err = dir.Agent(), os.MkdirAll(dir.Agent(), 0o700)
	}
	if can.Remote {
		ws.Remote.Root, ws.Remote.Skills = access.Root, spec.Library
		return ws, err
	}
	ws.Remote = belay.RemoteSpec{}
	if err == nil && access.Root != "" {
		ws.Root, err = o.unpackRoot(ctx, dir, access)
	}
	if err == nil && can.Mounts {
		ws.Mounts, err = o.addOwnMounts(ctx, ws.Mounts, spec, dir)
	}
	return ws, err
}

// unpackRoot returns a directory with the files of the image. Only for setup is that the run's own.
func (o Opener) unpackRoot(ctx context.Context, dir home.Workspace, access Access) (root string, err error) {
	if access.Installs {
		root, err = dir.Root(), o.ownRoot(dir).Restore(ctx, access.Root)
	} else if err = disk.RemoveAll(dir.Root()); err == nil {
		root, err = o.Unpack(ctx, access.Root)
	}
	if err != nil {
		return "", fmt.Errorf("unpack the image: %w", err)
	}
	return root, nil
}

func (o Opener) ownRoot(dir home.Workspace) *snapshot.Dir {
	return snapshot.Open(o.Objects, dir.Root(), snapshot.Options{Owned: true, MaxBytes: snapshot.MaxImageBytes, Index: dir.Root() + "-index"})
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
		mounts = append(mounts, belay.Mount{From: library, To: supervisor.SkillsPath})
	}
	if spec.Profile.Agent != "" {
		mounts = append(mounts, belay.Mount{From: dir.Agent(), To: supervisor.AgentPath, Writable: true})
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
