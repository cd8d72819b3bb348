package worker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/files/gc"
	"github.com/belay/belay/internal/run/step"
)

const (
	cleanEvery   = 30 * time.Second
	releaseEvery = 5 * time.Second
	// Tidying reads the record of every run that has files here, so it rests for longer when there are many.
	tidyRatio = 10
	// Measuring the caches reads every directory in them, so it takes at most a fiftieth of the time.
	trimRatio = 50
	// expireEvery is how often runs are removed that are older than `keep`.
	expireEvery = time.Hour
	// adoptAfter is how long a worker has to pass on the last events of a run, before another does.
	adoptAfter = 5 * time.Minute
)

// A cleaner frees what runs leave behind.
type cleaner struct {
	deps
	// grown says that the caches may have grown since they were trimmed.
	grown                bool
	nextTrim, nextExpiry time.Time
}

func (c *cleaner) run(ctx context.Context) {
	c.grown = true
	for ctx.Err() == nil {
		began := time.Now()
		settings, _ := config.Load(c.Home.Config()) // whatever needs a broken file reports it
		if err := errors.Join(c.expire(ctx, settings), c.Runtime.Tidy(ctx, c.Config.Queue), c.trim(ctx, settings), c.coverForOthers(ctx)); err != nil && ctx.Err() == nil {
			c.Log.Warn("could not tidy up", zap.Error(err))
		}
		_ = clock.Sleep(ctx, tidyRatio*min(time.Since(began), time.Second)) // the loop ends with ctx
		select {
		case <-ctx.Done():
		case <-c.Runtime.Ended():
			c.grown = true
		case <-time.After(cleanEvery):
		}
	}
}

func (c *cleaner) trim(ctx context.Context, settings config.Config) error {
	began := time.Now()
	if !c.grown || began.Before(c.nextTrim) {
		return nil
	}
	err := gc.Trim(ctx, c.Store, c.Home, int64(cmp.Or(settings.CacheSize, config.DefaultCacheSize)))
	c.grown, c.nextTrim = err != nil, began.Add(trimRatio*min(time.Since(began), 10*time.Second))
	return errors.Join(err, gc.EmptyTemp(c.Home, new(gc.Freed)))
}

// expire removes the runs that ended longer ago than the config file keeps them for.
func (c *cleaner) expire(ctx context.Context, settings config.Config) error {
	keep := time.Duration(settings.Keep)
	if keep == 0 || c.Config.Queue != step.Queue || time.Now().Before(c.nextExpiry) {
		return nil
	}
	every := min(keep, expireEvery)
	c.nextExpiry = time.Now().Add(every)
	if c.Config.Worker != "" && !c.Store.Queues.TakeTurn(ctx, "expire", every) {
		return nil
	}
	return c.Relay.Client.Expire(ctx, time.Now().Add(-keep))
}

// coverForOthers does what the other workers of a cluster may have left undone. The last to start has
// the queue's offer, and may be gone. So may one that had yet to give observers a run's last events.
func (c *cleaner) coverForOthers(ctx context.Context) error {
	if c.Config.Worker == "" {
		return nil
	}
	if err := c.publishOffer(ctx); err != nil || !c.Store.Queues.TakeTurn(ctx, "adopt "+c.Config.Queue, adoptAfter) {
		return err
	}
	runs, err := c.Store.Unobserved(ctx)
	for _, run := range runs {
		if run.Queue == c.Config.Queue && time.Since(run.Updated) > adoptAfter {
			err = errors.Join(err, c.Feed.Follow(ctx, run))
		}
	}
	return err
}

// releaseMachines has a loop of its own, since a machine may be slow to answer.
func (d deps) releaseMachines(ctx context.Context) {
	for clock.Sleep(ctx, releaseEvery) == nil {
		if err := d.Runtime.ReleaseMachines(ctx, d.Config.Queue); err != nil && ctx.Err() == nil {
			d.Log.Warn("could not release a machine yet", zap.Error(err))
		}
	}
}
