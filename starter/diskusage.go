package starter

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/files/gc"
	"github.com/belay/belay/internal/files/workdir"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/state"
)

// DiskUsage says where the space in a home is. All sizes are in bytes.
type DiskUsage struct {
	Total int64 `json:"total"`
	// Store holds the runs, and Engine their histories in Temporal.
	Store  int64 `json:"store"`
	Engine int64 `json:"engine"`
	// Caches is largest first.
	Caches []CacheUsage `json:"caches"`
	Other  int64        `json:"other"`
}

// A CacheUsage is the size of one directory that Belay can make again.
type CacheUsage struct {
	// Kind is "workspace", "build cache", "image" or "shared files". Of is the run, directory or image that it is for.
	Kind  string `json:"kind"`
	Of    string `json:"of"`
	Bytes int64  `json:"bytes"`
}

// DiskUsage measures this machine's home. A cluster's store is not in it.
func (c *Client) DiskUsage(ctx context.Context) (DiskUsage, error) {
	runs, err := c.store.Runs(ctx, store.Query{})
	if err != nil {
		return DiskUsage{}, err
	}
	names := map[string]string{}
	for _, rec := range runs {
		if spec, err := state.Load[run.Spec](ctx, c.store.Objects, rec.Spec); err == nil {
			if names[c.home.Source(spec.Source())] == "" {
				for _, base := range workdir.BasesOf(workdir.Place{Bases: c.home.Bases(), Source: spec.Source()}) {
					names[base] = spec.Source()
				}
			}
			names[c.home.Source(spec.Source())] = spec.Source()
			names[filepath.Join(c.home.Images(), spec.Root)] = spec.Profile.Image
			names[filepath.Join(c.home.Images(), spec.Library)] = "the skills of " + spec.Profile.Name
		}
	}
	u := DiskUsage{Total: disk.Size(c.home.String()), Store: disk.Size(c.home.Store().Dir), Engine: disk.Size(c.home.Engine()), Caches: []CacheUsage{}}
	u.Other = u.Total - u.Store - u.Engine
	for kind, parent := range map[string]string{"workspace": c.home.Workspaces(), "build cache": c.home.Sources(), "image": c.home.Images(), "shared files": c.home.Bases()} {
		for _, cache := range gc.Caches(parent) {
			u.Caches, u.Other = append(u.Caches, CacheUsage{kind, cmp.Or(names[cache.Path], filepath.Base(cache.Path)), cache.Bytes}), u.Other-cache.Bytes
		}
	}
	slices.SortFunc(u.Caches, func(a, b CacheUsage) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Of, b.Of)) })
	u.Other = max(0, u.Other) // files come and go while they are counted
	return u, nil
}
