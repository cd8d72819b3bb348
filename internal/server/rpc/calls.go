package rpc

import (
	"context"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/internal/server/users"
	"github.com/belay/belay/starter"
)

// These are the methods that only pass a call on.

func errorOnly(_ none, err error) error { return err }

func (c *connection) Get(ctx context.Context, id string) (belay.Run, error) {
	return get.call(ctx, c, id)
}

func (c *connection) List(ctx context.Context, q starter.Query) (starter.Page, error) {
	return list.call(ctx, c, q)
}

func (c *connection) Report(ctx context.Context, q starter.Query) (starter.Report, error) {
	return report.call(ctx, c, q)
}

func (c *connection) Children(ctx context.Context, id string) ([]belay.Run, error) {
	return children.call(ctx, c, id)
}

func (c *connection) Feedback(ctx context.Context, id string) ([]belay.Feedback, error) {
	return feedback.call(ctx, c, id)
}

func (c *connection) Checkpoints(ctx context.Context, id string) ([]starter.Checkpoint, error) {
	return checkpoints.call(ctx, c, id)
}

func (c *connection) Resolve(ctx context.Context, point starter.Point) (starter.Checkpoint, error) {
	return resolve.call(ctx, c, point)
}

func (c *connection) Retry(ctx context.Context, id, model string) (belay.Run, error) {
	return retry.once(ctx, c, on[string]{id, model})
}

func (c *connection) Pause(ctx context.Context, id string) (belay.Run, error) {
	return pause.call(ctx, c, id)
}

func (c *connection) Resume(ctx context.Context, id string, changes starter.Changes) (belay.Run, error) {
	return resume.once(ctx, c, on[starter.Changes]{id, changes})
}

func (c *connection) Cancel(ctx context.Context, id string) (belay.Run, error) {
	return cancel.call(ctx, c, id)
}

func (c *connection) Approve(ctx context.Context, id, request string) (belay.Run, error) {
	return approve.once(ctx, c, on[string]{id, request})
}

func (c *connection) Deny(ctx context.Context, id, request, reason string) (belay.Run, error) {
	return deny.once(ctx, c, on[response]{id, response{request, reason}})
}

func (c *connection) Answer(ctx context.Context, id, request, words string) (belay.Run, error) {
	return answer.once(ctx, c, on[response]{id, response{request, words}})
}

func (c *connection) Fork(ctx context.Context, from starter.Point, id string, changes starter.Changes) (belay.Run, error) {
	return fork.once(ctx, c, on[forking]{id, forking{from, changes}})
}

func (c *connection) Send(ctx context.Context, id string, m starter.Message) (belay.Run, error) {
	return send.once(ctx, c, on[starter.Message]{id, m})
}

func (c *connection) Rewind(ctx context.Context, to starter.Point, opts starter.RewindOptions) (belay.Run, error) {
	return rewind.once(ctx, c, rewinding{to, opts.Changes, opts.Stop})
}

func (c *connection) Checkpoint(ctx context.Context, id, name string) (starter.Checkpoint, error) {
	return checkpoint.once(ctx, c, on[string]{id, name})
}

func (c *connection) Publish(ctx context.Context, id, repo string) (belay.Run, error) {
	return publish.call(ctx, c, on[string]{id, repo})
}

func (c *connection) Remove(ctx context.Context, id string) error {
	return errorOnly(remove.once(ctx, c, id))
}

func (c *connection) BatchIsOpen(ctx context.Context, id string) (bool, error) {
	return batchIsOpen.poll(ctx, c, id)
}

func (c *connection) CancelBatch(ctx context.Context, id string) error {
	return errorOnly(cancelBatch.call(ctx, c, id))
}

func (c *connection) Schedule(ctx context.Context, name string) (starter.Schedule, error) {
	return getSchedule.call(ctx, c, name)
}

func (c *connection) Schedules(ctx context.Context) ([]starter.Schedule, error) {
	return listSchedules.call(ctx, c, none{})
}

func (c *connection) FireSchedule(ctx context.Context, name string) error {
	return errorOnly(fireSchedule.once(ctx, c, name))
}

func (c *connection) PauseSchedule(ctx context.Context, name string) error {
	return errorOnly(pauseSchedule.call(ctx, c, name))
}

func (c *connection) ResumeSchedule(ctx context.Context, name string) error {
	return errorOnly(resumeSchedule.call(ctx, c, name))
}

func (c *connection) RemoveSchedule(ctx context.Context, name string) error {
	return errorOnly(removeSchedule.once(ctx, c, name))
}

func (c *connection) Users(ctx context.Context) ([]access.User, error) {
	return listUsers.call(ctx, c, none{})
}

func (c *connection) AddUser(ctx context.Context, s users.Settings) (string, error) {
	return addUser.once(ctx, c, s)
}

func (c *connection) ChangeUser(ctx context.Context, s users.Settings) (access.User, error) {
	return changeUser.call(ctx, c, s)
}

func (c *connection) ReplaceToken(ctx context.Context, name string) (string, error) {
	return replaceToken.once(ctx, c, name)
}

func (c *connection) RemoveUser(ctx context.Context, name string) error {
	return errorOnly(removeUser.once(ctx, c, name))
}

func (c *connection) Link(ctx context.Context, path string) (string, error) {
	return link(auth.Signer{}).call(ctx, c, path)
}

func (c *connection) Profiles() ([]belay.Profile, error) {
	return profiles.call(context.Background(), c, none{})
}

func (c *connection) Sync(ctx context.Context, id string) (_ belay.Run, synced bool, _ error) {
	out, err := syncRun.once(ctx, c, id)
	return out.Run, out.Happened, err
}

// Revive does nothing, since the server is not this machine's to start.
func (*connection) Revive(context.Context, string) error { return nil }

func (c *connection) Wait(ctx context.Context, id string) (belay.Run, error) {
	for {
		if out, err := wait.poll(ctx, c, id); err != nil || out.Happened {
			return out.Run, err
		}
	}
}
