// Package placement gives runs their machines, and takes them back.
//
// The store has a row for each machine from before it is made until after it is destroyed. Both of those are
// idempotent on the row's key. So a crash at any point leaves a run at most one machine, and none is forgotten.
package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/store"
)

// A Placer may be used from many goroutines, and from many processes at once.
type Placer struct {
	Home         home.Dir
	Store        *store.Store
	Environments config.Environments
	down         *downHosts
}

// New returns a placer.
func New(dir home.Dir, s *store.Store, environments config.Environments) Placer {
	return Placer{dir, s, environments, new(downHosts)}
}

// downFor is how long a host that could not be reached gets no new run, if there are others.
const downFor = 30 * time.Second

// downHosts holds when each such host failed, by its environment and its name.
type downHosts struct{ sync.Map }

func (d *downHosts) has(environment, host string) bool {
	failed, ok := d.Load([2]string{environment, host})
	return ok && time.Since(failed.(time.Time)) < downFor
}

// leaveHost deals with a placement on a host that cannot be reached. If the run was never at
// work there, nothing is left to destroy. Otherwise it keeps its place, unless it can move.
func (p Placer) leaveHost(ctx context.Context, placed store.Placement, canMove bool) error {
	p.down.Store([2]string{placed.Environment, placed.Host}, time.Now())
	switch rec, err := p.Store.Run(ctx, placed.Run); {
	case err != nil && !errors.Is(err, belay.ErrNotFound):
		return err
	case rec.MachineKey != placed.Key:
		return p.Store.Placements.Delete(ctx, placed.Key)
	case canMove:
		return p.giveUp(ctx, placed, "it cannot be reached", anyTime)
	}
	return nil
}

// Acquire calls open with a run's machine in an environment, which it makes if the run has none that will do.
// If a host cannot be reached, it tries the others. The spec's Run may be empty, and its Host names the only one to try.
func (p Placer) Acquire(ctx context.Context, name string, env belay.RemoteEnvironment, spec belay.MachineSpec, open func(belay.Machine) error) error {
	wanted, err := p.describe(ctx, name, env, spec)
	if err != nil {
		return err
	}
	hosts := slices.DeleteFunc(slices.Clone(env.Hosts()), func(h belay.Host) bool { return spec.Host != "" && h.Name != spec.Host })
	if up := slices.DeleteFunc(slices.Clone(hosts), func(h belay.Host) bool { return p.down.has(name, h.Name) }); len(up) > 0 {
		hosts = up
	}
	for i := 0; spec.Run == "" && i < len(hosts); i++ {
		hosts[i].Capacity = 0 // a person's one command does not wait
	}
	for tries := len(hosts); ; tries-- {
		placed, err := p.place(ctx, env, wanted, hosts, spec)
		if errors.Is(err, store.ErrNoRoom) {
			return &run.Failure{Status: belay.Running, Reason: fmt.Sprintf("waiting for room in %s, where %v", name, err), After: time.Second, Quiet: true}
		}
		if err == nil {
			err = open(placed.Machine)
		}
		if err == nil {
			crash.Point(ctx, "machine-opened")
			return p.record(ctx, placed.Run, run.AcquireMachine{Environment: name, Machine: placed.Machine})
		}
		hosts = slices.DeleteFunc(hosts, func(h belay.Host) bool { return h.Name == placed.Host })
		down := errors.Is(err, belay.ErrUnreachable) && placed.ID != "" && !env.Capabilities().Creates
		if down {
			_ = p.leaveHost(ctx, placed, len(hosts) > 0) // or the next try finds the placement again
		} else if spec.Run == "" && placed.Key != "" {
			_ = p.Release(ctx, placed, "it could not be used") // or a worker does, later
		}
		if !down || len(hosts) == 0 || tries == 0 {
			return fmt.Errorf("environment %s: %w", strings.TrimSuffix(name+", on "+placed.ID, ", on "), err)
		}
	}
}

// describe returns the placement that a spec needs.
func (p Placer) describe(ctx context.Context, name string, env belay.Environment, spec belay.MachineSpec) (_ store.Placement, err error) {
	rec := run.Record{Run: belay.Run{Queue: step.Queue}}
	if spec.Run != "" {
		rec, err = p.Store.Run(ctx, spec.Run)
	}
	// Another run may take the id of one that has been removed.
	needs := fmt.Sprint(name, " ", cmp.Or(spec.Run, text.NewID()), " ", rec.Created.UnixNano())
	if env.Capabilities().Creates {
		needs += fmt.Sprint(" ", spec.Image, " ", int64(spec.Resources.Memory), " ", spec.Resources.CPUs)
	}
	return store.Placement{Run: spec.Run, Queue: rec.Queue, Environment: name, Needs: digest.Of([]byte(needs)).String(), MadeBy: p.hostname()}, err
}

// place returns a placement whose machine has been made, and was running just now.
func (p Placer) place(ctx context.Context, env belay.RemoteEnvironment, wanted store.Placement, hosts []belay.Host, spec belay.MachineSpec) (store.Placement, error) {
	if env.Capabilities().Creates {
		_ = p.each(ctx, wanted.Run, func(old store.Placement) error { // a worker tries again later
			if old.Released == "" {
				return nil
			}
			return p.destroy(ctx, old)
		})
	}
	for {
		wanted.Key = "belay-" + wanted.Needs[:12] + "-" + text.NewID()
		placed, err := p.Store.Placements.Reserve(ctx, wanted, hosts)
		unfit := ""
		switch {
		case err != nil:
			return store.Placement{}, err
		case placed.Needs != wanted.Needs:
			unfit = "the run needs another"
		case placed.ID == "":
			return p.create(ctx, env, placed, spec, placed.Key == wanted.Key)
		default:
			if running, err := env.Running(ctx, placed.Machine); err != nil || running {
				return placed, err
			}
			unfit = "it is gone"
		}
		if err := p.giveUp(ctx, placed, unfit, anyTime); err != nil {
			return store.Placement{}, err
		}
		_ = p.destroy(ctx, placed) // a worker tries again later
	}
}

// create makes the machine of a placement. Fresh says that nobody has tried before.
func (p Placer) create(ctx context.Context, env belay.RemoteEnvironment, placed store.Placement, spec belay.MachineSpec, fresh bool) (_ store.Placement, err error) {
	if fresh {
		if err := env.Check(ctx); err != nil { // then nothing could destroy a machine either
			return store.Placement{}, errors.Join(err, p.Store.Placements.Delete(ctx, placed.Key))
		}
	}
	crash.Point(ctx, "machine-reserved")
	if placed.Run == "" {
		defer p.Keep(ctx, placed.Key)()
	}
	spec.Key, spec.Host = placed.Key, placed.Host
	id, err := env.Create(ctx, spec)
	if err != nil {
		return placed, err
	}
	crash.Point(ctx, "machine-created")
	placed.ID = id
	usable, err := p.Store.Placements.SetMachine(ctx, placed.Machine)
	if err == nil && !usable {
		err = cmp.Or(env.Destroy(ctx, placed.Machine), errors.New("the machine was released while it was being made"))
	}
	crash.Point(ctx, "machine-recorded")
	return placed, err
}

// record changes a run, if there is one.
func (p Placer) record(ctx context.Context, id string, c run.Command) error {
	if _, err := p.Store.Apply(ctx, id, c, nil); !errors.Is(err, belay.ErrNotFound) {
		return err
	}
	return nil
}

// each calls do for the placements of a run.
func (p Placer) each(ctx context.Context, id string, do func(store.Placement) error) error {
	all, err := p.Store.Placements.All(ctx)
	for _, placed := range all {
		if placed.Run == id && id != "" {
			err = errors.Join(err, do(placed))
		}
	}
	return err
}
