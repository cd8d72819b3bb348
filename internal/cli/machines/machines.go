// Package machines lists the environments of a home and the machines that are live in them. It needs no server.
package machines

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/runtime/placement"
	"github.com/belay/belay/internal/store"
)

// statusTimeout is how long a provider has to say whether a machine is running.
const statusTimeout = 20 * time.Second

// A Listing is what `belay env` shows.
type Listing struct {
	Environments []Environment `json:"environments"`
	Machines     []Machine     `json:"machines"`
}

// An Environment is a kind of place where commands run.
type Environment struct {
	Name         string             `json:"name"`
	Capabilities belay.Capabilities `json:"capabilities"`
	Hosts        []belay.Host       `json:"hosts,omitempty"`
}

// A Machine is one that is in use, or has yet to be destroyed.
type Machine struct {
	belay.Machine
	Environment string `json:"environment"`
	// Run is empty for one that only serves a command.
	Run string `json:"run"`
	// Status is "creating", "running", "gone", "unknown" or "releasing".
	Status  string    `json:"status"`
	Created time.Time `json:"created"`
}

func open(ctx context.Context, dir home.Dir) (placement.Placer, error) {
	s, err := store.Open(ctx, dir.Store())
	return placement.New(dir, s, providers.Environments(dir, nil)), err
}

// isNamed reports whether a person may mean a placement by a name.
func isNamed(p store.Placement, name string) bool {
	return name != "" && slices.Contains([]string{p.Key, p.ID, p.Run}, name)
}

// List returns everything or, with a name, only the environment, machine or run's machine that has it.
func List(ctx context.Context, dir home.Dir, name string) (Listing, error) {
	list := Listing{Environments: []Environment{}, Machines: []Machine{}}
	placer, err := open(ctx, dir)
	if err != nil {
		return list, err
	}
	defer placer.Store.Close()
	environments, err := placer.Environments()
	if err != nil {
		return list, err
	}
	for _, known := range slices.Sorted(maps.Keys(environments)) {
		listed := Environment{Name: known, Capabilities: environments[known].Capabilities()}
		if remote, ok := environments[known].(belay.RemoteEnvironment); ok {
			listed.Hosts = slices.DeleteFunc(slices.Clone(remote.Hosts()), func(h belay.Host) bool { return h == belay.Host{} })
		}
		if name == "" || strings.EqualFold(name, known) {
			list.Environments = append(list.Environments, listed)
		}
	}
	all, err := placer.Store.Placements.All(ctx)
	all = slices.DeleteFunc(all, func(p store.Placement) bool {
		neverMade := p.ID == "" && p.Released != ""
		return neverMade || name != "" && !isNamed(p, name) && !strings.EqualFold(name, p.Environment)
	})
	list.Machines = make([]Machine, len(all))
	var asking sync.WaitGroup
	for i, p := range all {
		asking.Go(func() {
			list.Machines[i] = Machine{p.Machine, p.Environment, p.Run, status(ctx, environments[p.Environment], p), p.Created}
		})
	}
	asking.Wait()
	if err == nil && len(list.Environments)+len(all) == 0 {
		err = notFound(name)
	}
	return list, err
}

func status(ctx context.Context, env belay.Environment, p store.Placement) string {
	machines, known := env.(belay.Machines)
	switch {
	case p.Released != "":
		return "releasing"
	case p.ID == "":
		return "creating"
	case !known:
		return "unknown"
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	switch running, err := machines.Running(ctx, p.Machine); {
	case err != nil:
		return "unknown"
	case running:
		return "running"
	}
	return "gone"
}

func notFound(name string) error {
	return belay.Invalid("nothing is named %.100q; `belay env ls` lists the environments and their machines", name)
}

// Remove destroys the machines that have a name, and returns them. With force, it forgets one that cannot be destroyed.
func Remove(ctx context.Context, dir home.Dir, name string, force bool) (removed []belay.Machine, _ error) {
	placer, err := open(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer placer.Store.Close()
	all, err := placer.Store.Placements.All(ctx)
	all = slices.DeleteFunc(all, func(p store.Placement) bool { return !isNamed(p, name) })
	if err == nil && len(all) == 0 {
		return nil, notFound(name)
	}
	if slices.ContainsFunc(all, func(p store.Placement) bool { return p.Run != all[0].Run }) {
		return nil, belay.Invalid("%s has several runs; name one of them", name)
	}
	for _, p := range all {
		err := placer.Release(ctx, p, "a person removed it")
		if err != nil && force {
			err = placer.Store.Placements.Delete(ctx, p.Key)
		}
		if err != nil {
			return removed, fmt.Errorf("%w; a worker will try again, and --force forgets it", err)
		}
		removed = append(removed, p.Machine)
	}
	return removed, err
}
