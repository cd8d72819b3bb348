package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store"
)

const (
	// markEvery is how often a placement that is in use is marked so. One with no run is released after abandonedAfter.
	markEvery      = time.Minute
	abandonedAfter = 3 * markEvery
	// A machine that could not be destroyed is tried again after retryAfter, or a tenth of its age.
	retryAfter    = 5 * time.Second
	maxRetryAfter = 10 * time.Minute
	// lateCreate is how long a provider may still be making a machine whose id never came back.
	lateCreate = time.Hour
	// lostWorker is how long a container is kept on the list for the worker whose engine has it.
	lostWorker = 7 * 24 * time.Hour
)

// anyTime is later than any use.
var anyTime = time.Unix(0, math.MaxInt64)

var errInUse = errors.New("the machine is in use again")

// Release takes a machine from its run, and destroys it. If that fails, a worker tries again later.
func (p Placer) Release(ctx context.Context, placed store.Placement, reason string) error {
	if err := p.giveUp(ctx, placed, reason, anyTime); err != nil {
		return err
	}
	return p.destroy(ctx, placed)
}

// ReleaseRun is [Placer.Release] for whatever a run has.
func (p Placer) ReleaseRun(ctx context.Context, id, reason string) error {
	return p.each(ctx, id, func(placed store.Placement) error { return p.Release(ctx, placed, reason) })
}

// giveUp ends the use of a machine, unless that was last used after a time.
func (p Placer) giveUp(ctx context.Context, placed store.Placement, reason string, unusedSince time.Time) error {
	reason = cmp.Or(placed.Released, reason)
	released, err := p.Store.Placements.Release(ctx, placed.Key, reason, unusedSince)
	switch {
	case err != nil:
		return err
	case !released && unusedSince != anyTime:
		return errInUse
	}
	crash.Point(ctx, "machine-released")
	return p.record(ctx, placed.Run, run.ReleaseMachine{Machine: placed.Machine, Reason: reason})
}

func (p Placer) destroy(ctx context.Context, placed store.Placement) error {
	env, err := p.Environments.Find(placed.Environment)
	machines, ok := env.(belay.Machines)
	if !ok {
		return cmp.Or(err, fmt.Errorf("the environment %s no longer has machines", placed.Environment))
	}
	if err := machines.Destroy(ctx, placed.Machine); err != nil {
		return fmt.Errorf("destroy %s in %s: %w", cmp.Or(placed.ID, placed.Key), placed.Environment, err)
	}
	crash.Point(ctx, "machine-destroyed")
	if env.Capabilities().Creates && placed.ID == "" && time.Since(placed.Created) < lateCreate || p.isAnothersContainer(placed) {
		return nil
	}
	return p.Store.Placements.Delete(ctx, placed.Key)
}

// isAnothersContainer reports whether a machine may be in the engine of another of a cluster's hosts, where this one cannot see it.
func (p Placer) isAnothersContainer(placed store.Placement) bool {
	settings, _ := config.Load(p.Home.Config()) // a broken file gives the defaults
	return placed.MadeBy != "" && placed.MadeBy != p.hostname() && time.Since(placed.Created) < lostWorker &&
		settings.Remotes()[placed.Environment].Sandbox == belay.SandboxContainer
}

// hostname is empty outside a cluster.
func (p Placer) hostname() (name string) {
	if p.Home.InCluster() {
		name, _ = os.Hostname() // the worker's name has needed it already
	}
	return name
}

// Keep marks a machine with no run as in use, until stop is called.
func (p Placer) Keep(ctx context.Context, key string) (stop func()) {
	ctx, stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		for clock.Sleep(ctx, markEvery) == nil {
			_ = p.Store.Placements.MarkUsed(ctx, key) // there are two more tries
		}
	}()
	return stop
}

// Sweep releases the machines of a queue's runs that have ended, moved or waited long, and destroys
// those that are left over. InUse holds the runs that this worker has a session of.
func (p Placer) Sweep(ctx context.Context, queue string, inUse []string) error {
	all, err := p.Store.Placements.All(ctx)
	if len(all) == 0 {
		return err
	}
	settings, _ := config.Load(p.Home.Config()) // a broken file gives the defaults
	errs := make([]error, len(all))
	var sweeping sync.WaitGroup
	for i, placed := range all {
		if placed.Queue == queue {
			idle := cmp.Or(settings.Remotes()[placed.Environment].Idle, config.DefaultIdle)
			sweeping.Go(func() { errs[i] = p.sweep(ctx, placed, idle, slices.Contains(inUse, placed.Run)) })
		}
	}
	sweeping.Wait()
	return errors.Join(errs...)
}

func (p Placer) sweep(ctx context.Context, placed store.Placement, idle time.Duration, inUse bool) error {
	rec, err := p.Store.Run(ctx, placed.Run)
	if err != nil && !errors.Is(err, belay.ErrNotFound) {
		return err
	}
	unused, reason := time.Since(placed.Used), ""
	switch {
	case placed.Released != "":
		if !p.isAnothersContainer(placed) && unused > min(max(retryAfter, time.Since(placed.Created)/10), maxRetryAfter) {
			reason = placed.Released
		}
	case placed.Run == "":
		if unused > abandonedAfter {
			reason = "its command has ended"
		}
	case err != nil, rec.Status.Ended():
		reason = "the run has ended"
	case rec.Environment != placed.Environment && (!inUse || rec.Step.Fence == ""):
		reason = "the run has moved to " + rec.Environment
	case inUse && unused > min(markEvery, idle/3):
		return p.Store.Placements.MarkUsed(ctx, placed.Key)
	case !inUse && rec.Status == belay.Waiting && unused > idle:
		reason = fmt.Sprint("the run has waited for ", idle)
	}
	if reason == "" {
		return nil
	}
	if err := p.giveUp(ctx, placed, reason, placed.Used); errors.Is(err, errInUse) {
		return nil
	} else if err != nil {
		return err
	}
	return p.destroy(ctx, placed)
}
