package starter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/files/source"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/temporal/dispatch"
	"github.com/belay/belay/internal/temporal/job"
)

// The limits of a batch, whose task Temporal holds once for each run.
const (
	maxBatchRuns = 1000
	maxBatchTask = 512 << 10
	maxBatchSize = 20 << 20
	// maxBatchName leaves room in a run's id for a time and a number.
	maxBatchName = 60
)

// ownerMemo holds the id of the user who has started a batch.
const ownerMemo = "owner"

// ErrBatch matches the error of [Client.Start] for a task that needs [Client.StartBatch].
var ErrBatch = errors.New("a task with repos or dirs is a batch")

// StartBatch starts one run for each of a task's Repos and Dirs, a few at a time, and returns the
// batch's id. Its runs have that in the label batch, and the ids ID-1, ID-2 and so on. It returns
// once no crash can lose the batch. A batch whose id is taken is left as it is.
func (c *Client) StartBatch(ctx context.Context, task belay.Task) (id string, _ error) {
	batch, err := c.prepareBatch(ctx, task)
	if err != nil {
		return "", err
	}
	batch.ID = cmp.Or(batch.Task.ID, text.NewID())
	t, err := c.connect(ctx)
	if err := cmp.Or(validateBatchName(batch.ID), err); err != nil {
		return "", err
	}
	if first, err := c.store.Run(ctx, batch.ID+"-1"); err == nil && first.Labels[job.BatchLabel] != batch.ID {
		return "", belay.Invalid("the id %q %w; choose another id", first.ID, ErrIDTaken)
	} else if err == nil {
		c.opts.Note("batch " + batch.ID + " was started before, so this is that old batch; choose another id for a new one")
		return batch.ID, nil
	}
	options := client.StartWorkflowOptions{ID: job.WorkflowID(job.BatchWorkflow, batch.ID), TaskQueue: batch.Task.Queue, WorkflowTaskTimeout: step.TaskTimeout, Memo: map[string]any{ownerMemo: c.caller.ID}}
	_, err = t.ExecuteWorkflow(ctx, options, job.BatchWorkflow, batch)
	return batch.ID, err
}

func validateBatchName(name string) error {
	if !step.ValidName(name) || len(name) > maxBatchName {
		return belay.Invalid("the name %.120q will not do: use up to %d letters, digits, dots, dashes and underscores", name, maxBatchName)
	}
	return nil
}

// prepareBatch resolves a task's profile and paths, and checks all that its runs have in common.
func (c *Client) prepareBatch(ctx context.Context, task belay.Task) (job.Batch, error) {
	if err := c.authorizeTask(ctx, task); err != nil {
		return job.Batch{}, err
	}
	task, err := c.library(task.Dirs...).Expand(task)
	if err != nil {
		return job.Batch{}, err
	}
	task = withDefaults(task)
	_, err = promptOf(task.Prompt, task.Images)
	if err := cmp.Or(validate(task), err, gatherSources(&task)); err != nil {
		return job.Batch{}, err
	}
	encoded, _ := json.Marshal(task) // it has been checked
	switch runs := len(task.Repos) + len(task.Dirs); {
	case task.Issue+task.Upload != "":
		return job.Batch{}, belay.Invalid("an issue or an upload is for one run, and not for a batch or a schedule")
	case task.Profile.Confidential:
		return job.Batch{}, belay.Invalid("Temporal holds the task of a batch or a schedule, so that cannot be confidential")
	case runs > maxBatchRuns || len(encoded) > maxBatchTask || runs*len(encoded) > maxBatchSize:
		return job.Batch{}, belay.Invalid("a batch can have %d runs, and a task of %d KiB, or %d MiB over all of them", maxBatchRuns, maxBatchTask>>10, maxBatchSize>>20)
	}
	settings, err := config.Load(c.home.Config())
	if err != nil {
		return job.Batch{}, err
	}
	profile, err := settings.Complete(task.Profile)
	if err == nil {
		err = c.authorizeProfiles(ctx, run.Spec{ResolvedProfile: run.ResolvedProfile{Profile: profile}}, nil)
	}
	if err == nil {
		task.Profile.Model = profile.Model // which may have come from this shell's variables
		err = c.admit(ctx, settings, task.Queue, profile)
	}
	return job.Batch{Task: task, Owner: job.Owner{ID: c.caller.ID, Name: c.caller.Name}}, err
}

// gatherSources leaves all of a task's sources in Repos and Dirs, each once and as a worker can find it.
func gatherSources(task *belay.Task) (err error) {
	repos, dirs := slices.Clone(task.Repos), slices.Clone(task.Dirs)
	if task.Repo != "" {
		repos = append(repos, task.Repo)
	}
	if task.Dir != "" || len(repos)+len(dirs) == 0 {
		dirs = append(dirs, task.Dir)
	}
	task.Repo, task.Dir, task.Repos, task.Dirs = "", "", nil, nil
	for _, repo := range repos {
		name := source.Name(repo)
		if address, err := url.Parse(repo); err == nil && address.User != nil && name != repo {
			return belay.Invalid("the URL of %s has a credential, which Temporal would keep; use a credential helper, or a forge in the config file", name)
		}
		if !slices.Contains(task.Repos, name) {
			task.Repos = append(task.Repos, name)
		}
	}
	for _, dir := range dirs {
		if dir, err = source.Resolve(dir); err != nil {
			return err
		}
		if !slices.Contains(task.Dirs, dir) {
			task.Dirs = append(task.Dirs, dir)
		}
	}
	return nil
}

// BatchIsOpen reports whether a batch that [Client.StartBatch] started has runs that are open, or have yet to start.
// It fails with [belay.ErrNotFound] if Temporal knows of no such batch. It waits out a restart of the server.
func (c *Client) BatchIsOpen(ctx context.Context, id string) (bool, error) {
	info, err := c.describeBatch(ctx, id)
	return info.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_RUNNING, err
}

func (c *Client) describeBatch(ctx context.Context, id string) (*workflow.WorkflowExecutionInfo, error) {
	for {
		t, err := c.connect(ctx)
		if err != nil {
			return nil, err
		}
		described, err := t.DescribeWorkflowExecution(ctx, job.WorkflowID(job.BatchWorkflow, id), "")
		if dispatch.IsNotFound(err) {
			return nil, belay.Invalid("%w: %.120q; `belay ls` lists the runs", belay.ErrNotFound, id)
		}
		if _, down := errors.AsType[*serviceerror.Unavailable](err); !down || clock.Sleep(ctx, 100*time.Millisecond) != nil {
			return described.GetWorkflowExecutionInfo(), err
		}
	}
}

// CancelBatch has a batch cancel its open runs, and start no more.
func (c *Client) CancelBatch(ctx context.Context, id string) error {
	info, err := c.describeBatch(ctx, id)
	var owner string
	_ = converter.GetDefaultDataConverter().FromPayload(info.GetMemo().GetFields()[ownerMemo], &owner) // a schedule's has none
	if err := cmp.Or(err, c.caller.NeedOwn(owner)); err != nil || info.GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return err
	}
	t, err := c.connect(ctx)
	if err != nil {
		return err
	}
	return t.CancelWorkflow(ctx, job.WorkflowID(job.BatchWorkflow, id), "")
}
