package starter

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.temporal.io/sdk/client"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/dispatch"
	"github.com/belay/belay/internal/hostenv"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/source"
	"github.com/belay/belay/internal/state"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text"
)

// maxSummary is the length of a task in brief, in characters.
const maxSummary = 200

// Start snapshots the task's directory and starts a run. Once it returns, no
// crash loses the run. If it fails, there is no run.
//
// Starting the same task with the same id again returns the same run. Another
// task with that id is an error.
func (c *Client) Start(ctx context.Context, task belay.Task) (belay.Run, error) {
	if err := validate(task); err != nil {
		return belay.Run{}, err
	}
	src, err := source.Open(task.Dir, c.home)
	if err != nil {
		return belay.Run{}, err
	}
	task.Dir = src.Dir()
	settings, err := config.Load(c.home.Config())
	if err != nil {
		return belay.Run{}, err
	}
	key := keyOf(task, settings)
	if task.ID == "" {
		task.ID = newID()
	} else if existing, err := c.store.Run(ctx, task.ID); err == nil {
		return c.repeat(ctx, existing, key)
	} else if !errors.Is(err, belay.ErrNotFound) {
		return belay.Run{}, err
	}

	t, profile, err := c.admit(ctx, settings, task.Profile)
	if err != nil {
		return belay.Run{}, err
	}
	release, err := c.store.Hold(ctx)
	if err != nil {
		return belay.Run{}, err
	}
	defer release()
	brief := state.Brief{
		Profile: profile, Limits: task.Limits, Path: src.Top, WorkDir: src.WorkDir,
		Ignore: src.Ignore, MaxBytes: int64(settings.MaxWorkspace), Env: hostenv.Capture(), Instructions: src.Instructions,
	}
	if brief.Base, err = src.Snapshot(ctx, c.store, brief.MaxBytes, source.Reporter{Note: c.opts.Note, Progress: c.opts.Progress}); err != nil {
		return belay.Run{}, err
	}
	run, created, err := c.record(ctx, task, key, brief)
	if err != nil {
		return belay.Run{}, err
	}
	if !created {
		return c.repeat(ctx, run, key)
	}
	c.launch(ctx, t, run)
	return run.Run, nil
}

// record writes the run with its turn 0.
func (c *Client) record(ctx context.Context, task belay.Task, key string, brief state.Brief) (_ store.Run, created bool, _ error) {
	batch := c.store.NewBatch()
	transcript, err := state.Transcript{}.Append(ctx, batch, model.Say(task.Prompt))
	if err != nil {
		return store.Run{}, false, err
	}
	first, stateErr := state.Save(ctx, batch, state.State{Transcript: transcript.Head, Workspace: brief.Base, Before: brief.Base})
	briefHash, briefErr := state.Save(ctx, batch, brief)
	if err := errors.Join(stateErr, briefErr); err != nil {
		return store.Run{}, false, err
	}
	run := store.Run{
		Run: belay.Run{
			ID: task.ID, Task: text.Line(task.Prompt, maxSummary), Dir: task.Dir,
			Model: brief.Profile.Model, Environment: brief.Profile.Environment,
		},
		Key: key, Brief: briefHash, Profile: brief.Profile.Name,
		Head: step.Result{State: first.String(), Next: step.Ask(1)},
	}
	return c.store.Create(ctx, run, store.Change{Objects: batch, Events: []belay.EventData{
		started(run, brief), belay.Message{Text: task.Prompt}, belay.Checkpoint{State: first.String()},
	}})
}

func started(run store.Run, brief state.Brief) belay.RunStarted {
	return belay.RunStarted{Task: run.Task, Dir: run.Dir, Model: run.Model, Environment: run.Environment, Network: brief.Profile.Network}
}

// launch starts a recorded run's workflow. It cannot fail: the run is accepted,
// and the server starts the workflow of any run that lacks one.
func (c *Client) launch(ctx context.Context, t client.Client, run store.Run) {
	if err := dispatch.Start(ctx, t, run); err != nil && ctx.Err() == nil {
		c.opts.Note(fmt.Sprintf("run %s is recorded, and starts when the server is back (%v)", run.ID, err))
	}
}

// repeat answers a start whose id is taken.
func (c *Client) repeat(ctx context.Context, run store.Run, key string) (belay.Run, error) {
	if run.Key != key {
		return belay.Run{}, belay.Invalid("the id %q belongs to another task (%q); choose another id", run.ID, text.Line(run.Task, 60))
	}
	if run.Status.Ended() {
		return run.Run, nil
	}
	return run.Run, c.opts.Serve(ctx)
}

// keyOf identifies a task. Naming a default is the same as leaving it out.
func keyOf(task belay.Task, settings config.Config) string {
	task.ID = ""
	if filled, err := withDefaults(settings, task.Profile); err == nil {
		task.Profile = filled
	}
	encoded, _ := json.Marshal(task) // strings and numbers cannot fail
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}

// newID returns an id that is short to type, and has 50 random bits.
func newID() string { return strings.ToLower(rand.Text()[:10]) }
