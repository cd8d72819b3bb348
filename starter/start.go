package starter

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/files/source"
	"github.com/belay/belay/internal/forge"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/store/database"
	"github.com/belay/belay/internal/store/objects"
	"github.com/belay/belay/internal/store/state"
	"github.com/belay/belay/internal/temporal/dispatch"
)

// ErrIDTaken matches the error for a task whose id is that of another.
var ErrIDTaken = errors.New("belongs to another task")

// Start snapshots the task's directory and starts a run. Once it returns, no
// crash loses the run. If it fails, there is no run, unless the error says that there may be.
//
// Starting the same task with the same id again returns the same run. Another
// task with that id is an error.
func (c *Client) Start(ctx context.Context, task belay.Task) (belay.Run, error) {
	if err := c.authorizeTask(ctx, task); err != nil {
		return belay.Run{}, err
	}
	task, err := c.library().Expand(task)
	if err != nil {
		return belay.Run{}, err
	}
	return c.start(ctx, task, nil)
}

// withDefaults fills in what follows from the rest of a task.
func withDefaults(task belay.Task) belay.Task {
	task.Queue = cmp.Or(task.Queue, step.Queue)
	if task.Profile.Agent == "" && len(task.AttemptAgents) > 0 {
		task.Profile.Agent = strings.ToLower(task.AttemptAgents[0])
	}
	if len(task.AttemptModels) > 0 {
		task.Profile.Model = cmp.Or(task.Profile.Model, task.AttemptModels[0])
	}
	if cost := &task.Profile.Limits.CostUSD; task.Budget > 0 {
		*cost = min(task.Budget, cmp.Or(*cost, task.Budget))
	}
	return task
}

// start is [Client.Start] for a task whose profile is resolved. Vouched, if set, is its issue as someone has seen it.
func (c *Client) start(ctx context.Context, task belay.Task, vouched *forge.Issue) (belay.Run, error) {
	if len(task.Repos)+len(task.Dirs) > 0 {
		return belay.Run{}, belay.Invalid("%w, and not one run", ErrBatch)
	}
	task = withDefaults(task)
	prompt, err := promptOf(task.Prompt, task.Images)
	if err := cmp.Or(validate(task), err); err != nil {
		return belay.Run{}, err
	}
	settings, err := config.Load(c.home.Config())
	var issue issueRef
	if err == nil && task.Issue != "" {
		issue, err = c.findIssue(ctx, settings, &task)
		issue.vouched = vouched
	}
	if err != nil {
		return belay.Run{}, err
	}
	var src source.Source
	if task.Repo+task.Upload == "" {
		if src, err = source.Open(task.Dir, c.home); err != nil {
			return belay.Run{}, err
		}
		task.Dir = src.Dir()
	}
	var checkout source.Checkout
	if strings.HasPrefix(task.Upload, source.CheckoutPrefix) {
		if checkout, err = source.ReadCheckout(ctx, c.store.Objects, task.Upload); err != nil {
			return belay.Run{}, err
		}
	}
	rec := run.Record{Run: belay.Run{ID: task.ID, Queue: task.Queue, Task: text.Line(task.Prompt, run.MaxSummary), Labels: task.Labels}, Key: keyOf(task, checkout, settings)}
	// A task that leaves the model to Belay is still the same after Belay's choice has moved.
	if earlier, err := c.store.Run(ctx, rec.ID); err == nil && earlier.Key != rec.Key && task.Profile.Model+settings.Chosen() == "" {
		task.Profile.Model = earlier.Model
		rec.Key = keyOf(task, checkout, settings)
	}
	if existing, found, err := c.findExisting(ctx, rec); found || err != nil {
		return existing, err
	}
	profile, err := settings.Complete(task.Profile)
	if err == nil {
		err = c.authorizeProfiles(ctx, run.Spec{ResolvedProfile: run.ResolvedProfile{Profile: profile}}, nil)
	}
	if err == nil {
		err = c.admit(ctx, settings, task.Queue, profile)
	}
	var attempts []run.Attempt
	if err == nil {
		attempts, err = c.admitAttempts(ctx, settings, task, profile)
	}
	if err == nil {
		err = c.prepareForge(ctx, settings, &task, cmp.Or(checkout.Origin, task.Repo), issue, &rec)
	}
	if err != nil {
		return belay.Run{}, err
	}

	ctx, release, err := c.store.Objects.Hold(ctx)
	if err != nil {
		return belay.Run{}, err
	}
	defer release()
	spec := run.Spec{ResolvedProfile: run.ResolvedProfile{Profile: profile}, Attempts: attempts, VerifiesFirst: true, MaxBytes: int64(settings.MaxWorkspace)}
	if !c.home.InCluster() { // where this machine's toolchains mean nothing
		spec.Env = hostenv.Capture()
	}
	if err := c.storeInputs(ctx, settings, task, src, &spec); err != nil {
		return belay.Run{}, err
	}
	task.Prompt, err = c.expandCommand(ctx, spec, task.Prompt)
	if err := cmp.Or(c.authorizeProfiles(ctx, spec, nil), err); err != nil { // now with those of its children
		return belay.Run{}, err
	}
	prompt.Parts[0].Text = task.Prompt
	if pull := rec.PullRequest; pull != nil && spec.Git.Dirty && task.Repo == "" {
		return belay.Run{}, belay.Invalid("the checkout has uncommitted work, which --pr would publish or leave out unseen; commit or stash it, or pass --repo %s", pull.Repo)
	} else if pull != nil {
		pull.Base = spec.Git.Branch
	}
	rec.Dir, rec.Head.Next = cmp.Or(spec.Repo, task.Dir), run.First(spec, run.State{}, 0, task.Queue != step.Queue)
	return c.createFromPrompt(ctx, rec, spec, prompt)
}

// createFromPrompt records a run whose conversation is only its prompt, and starts it. The caller holds the store.
func (c *Client) createFromPrompt(ctx context.Context, rec run.Record, spec run.Spec, prompt model.Message) (belay.Run, error) {
	batch := c.store.Objects.NewBatch()
	transcript, err := state.Transcript{}.Append(ctx, batch, prompt)
	if err != nil {
		return belay.Run{}, err
	}
	first, err := state.Save(ctx, batch, run.State{Transcript: transcript.Head, Workspace: spec.Base, Before: spec.Base})
	if err != nil {
		return belay.Run{}, err
	}
	rec.Head.State = first.String()
	return c.create(ctx, rec, spec, batch, belay.Message{Text: prompt.Text(), By: c.caller.Name, Via: c.caller.Via}, belay.Checkpoint{State: first.String()})
}

// create records a run with the events that follow run.started, and starts it.
func (c *Client) create(ctx context.Context, rec run.Record, spec run.Spec, batch *objects.Batch, events ...belay.EventData) (belay.Run, error) {
	rec.Owner, rec.OwnerID = c.caller.Name, c.caller.ID
	if c.caller.Role != access.Admin { // so that they can leave nothing in a cache for another's run to execute
		spec.UserCache = c.caller.ID
	}
	settings, err := state.SaveSpec(ctx, batch, spec)
	if err != nil {
		return belay.Run{}, err
	}
	rec.Adopt(settings)
	rec.ID = cmp.Or(rec.ID, text.NewID())
	if caller := trace.SpanContextFromContext(ctx); caller.IsValid() {
		rec.Span = run.Span{Trace: caller.TraceID().String(), Parent: caller.SpanID().String()}
	}
	opening := spec.Started(rec.Run)
	if rec.Parent != "" {
		opening.Origin = belay.Origin{Run: rec.Parent, Turn: rec.ForkedAt}
	}
	crash.Point(ctx, "gathered")
	if err := c.wakeFollower(ctx, rec); err != nil {
		return belay.Run{}, err
	}
	recorded, err := c.store.Create(ctx, rec, append([]belay.EventData{opening}, events...), batch)
	if database.IsDown(err) { // perhaps just after its commit
		switch found, lookErr := c.store.Run(ctx, rec.ID); {
		case lookErr == nil && found.Key == rec.Key:
			recorded, err = found, nil
		case lookErr == nil:
			recorded, err = found, run.ErrExists
		case !errors.Is(lookErr, belay.ErrNotFound):
			err = fmt.Errorf("%w; run %s may have been recorded all the same", err, rec.ID)
		}
	}
	if errors.Is(err, run.ErrExists) {
		return c.repeatedStart(ctx, recorded, rec.Key)
	}
	if err != nil {
		return belay.Run{}, fmt.Errorf("record run: %w", err)
	}
	c.launch(ctx, recorded)
	return recorded.Run, nil
}

// findExisting answers a start whose id is taken, before any work is done for it.
func (c *Client) findExisting(ctx context.Context, wanted run.Record) (_ belay.Run, found bool, _ error) {
	rec, err := c.store.Run(ctx, wanted.ID)
	if errors.Is(err, belay.ErrNotFound) {
		return belay.Run{}, false, nil
	}
	if err == nil {
		rec.Run, err = c.repeatedStart(ctx, rec, wanted.Key)
	}
	return rec.Run, true, err
}

// launch starts a recorded run's workflow. It cannot fail: the run is accepted,
// and the server starts the workflow of any run that lacks one.
func (c *Client) launch(ctx context.Context, rec run.Record) {
	crash.Point(ctx, "recorded")
	defer crash.Point(ctx, "launched")
	t, err := c.connect(ctx)
	if err == nil {
		err = cmp.Or(dispatch.Start(ctx, t, rec), c.wakeFollower(ctx, rec))
	}
	if err != nil && ctx.Err() == nil {
		c.opts.Note(fmt.Sprintf("run %s is recorded, and starts when the server is back (%v)", rec.ID, err))
	}
}

// repeatedStart answers a start whose id is taken.
func (c *Client) repeatedStart(ctx context.Context, rec run.Record, key string) (belay.Run, error) {
	if rec.Key != key || c.caller.NeedOwn(rec.OwnerID) != nil {
		return belay.Run{}, belay.Invalid("the id %q %w (%q); choose another id", rec.ID, ErrIDTaken, text.Line(rec.Task, 60))
	}
	c.opts.Note(fmt.Sprintf("run %s was started before, at %s, so this is that old run, on the files as they were then; choose another id for a new one",
		rec.ID, rec.Created.Local().Format(time.DateTime)))
	if rec.Status.Ended() {
		return rec.Run, nil
	}
	return rec.Run, c.opts.Serve(ctx)
}

// keyOf identifies a task. Naming a default is the same as leaving it out.
func keyOf(task belay.Task, checkout source.Checkout, settings config.Config) string {
	task.ID = ""
	if checkout.Place != "" { // which is the same directory, whatever has changed there
		task.Upload = checkout.Place + "/" + checkout.WorkDir
	}
	if task.Repo != "" {
		task.Repo = source.Name(task.Repo)
	}
	if filled, err := settings.Complete(task.Profile); err == nil {
		filled.CheckFinish = task.Profile.CheckFinish // its default is no part of the keys that are stored
		task.Profile = filled
	}
	task.Profile.Description = "" // which a later release may reword
	return fingerprint(task)
}

// fingerprint is stored, so a new field of T must be left out of JSON when it is zero.
func fingerprint[T any](value T) string {
	encoded, _ := json.Marshal(value) // strings and numbers cannot fail
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}
