package rpc

import (
	"context"
	"net/http"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/internal/server/users"
	"github.com/belay/belay/starter"
)

// longPoll is how long a method waits for news, which is less than a proxy would.
const longPoll = 25 * time.Second

// Register adds the server's side.
func Register(mux *http.ServeMux, signer auth.Signer) {
	for _, m := range Methods(signer) {
		m.register(mux)
	}
	mux.HandleFunc("/rpc/", func(w http.ResponseWriter, _ *http.Request) {
		auth.Refuse(w, http.StatusNotFound, "the server is of another version of Belay; install the same one here")
	})
}

// A Method is one of the server's.
type Method interface {
	register(*http.ServeMux)
	// Route is like "POST /rpc/1/get".
	Route() string
}

func (m method[In, Out]) Route() string { return "POST " + prefix + m.name }

// Methods returns them all.
func Methods(signer auth.Signer) []Method {
	return []Method{
		get, list, report, children, feedback, checkpoints, resolve, turn, profiles, wait, readLog, link(signer),
		start, send, retry, pause, resume, cancel, approve, deny, answer, fork, rewind, checkpoint, publish, syncRun, remove,
		startBatch, batchIsOpen, cancelBatch, addSchedule, getSchedule, listSchedules, fireSchedule, pauseSchedule, resumeSchedule, removeSchedule,
		listUsers, addUser, changeUser, replaceToken, removeUser,
		findMissing, putObjects, keepUpload, getObject, getFiles,
	}
}

// on is the argument of a method that takes a run's id and one thing more.
type on[T any] struct {
	ID   string
	With T
}

func onRun[T, Out any](name string, do func(*starter.Client, context.Context, string, T) (Out, error)) method[on[T], Out] {
	return method[on[T], Out]{name, func(c *starter.Client, ctx context.Context, in on[T]) (Out, error) { return do(c, ctx, in.ID, in.With) }}
}

func define[In, Out any](name string, do func(*starter.Client, context.Context, In) (Out, error)) method[In, Out] {
	return method[In, Out]{name, do}
}

func withoutResult(name string, do func(*starter.Client, context.Context, string) error) method[string, none] {
	return define(name, func(c *starter.Client, ctx context.Context, in string) (none, error) { return none{}, do(c, ctx, in) })
}

func onUsers[In, Out any](name string, do func(users.Manager, context.Context, In) (Out, error)) method[In, Out] {
	return define(name, func(c *starter.Client, ctx context.Context, in In) (Out, error) {
		return do(users.ManagerFor(c), ctx, in)
	})
}

type (
	response struct{ Request, Text string }
	forking  struct {
		From    starter.Point
		Changes starter.Changes
	}
	rewinding struct {
		To      starter.Point
		Changes starter.Changes
		Stop    bool
	}
	// outcome is a run, and whether what was asked for has happened.
	outcome struct {
		Run      belay.Run
		Happened bool
	}
)

var (
	get         = define("get", (*starter.Client).Get)
	list        = define("list", (*starter.Client).List)
	report      = define("report", (*starter.Client).Report)
	children    = define("children", (*starter.Client).Children)
	feedback    = define("feedback", (*starter.Client).Feedback)
	checkpoints = define("checkpoints", (*starter.Client).Checkpoints)
	resolve     = define("resolve", (*starter.Client).Resolve)
	turn        = define("turn", (*starter.Client).Turn)
	profiles    = define("profiles", func(c *starter.Client, _ context.Context, _ none) ([]belay.Profile, error) {
		all, err := c.Profiles()
		for i, p := range all {
			all[i] = belay.Profile{Name: p.Name, Description: p.Description} // the rest may be an admin's alone to know
		}
		return all, err
	})
	wait = define("wait", func(c *starter.Client, ctx context.Context, id string) (outcome, error) {
		limited, cancel := context.WithTimeout(ctx, longPoll)
		defer cancel()
		run, err := c.Wait(limited, id)
		if err != nil && limited.Err() != nil {
			return outcome{}, nil
		}
		return outcome{run, true}, err
	})

	start      = define("start", (*starter.Client).Start)
	send       = onRun("send", (*starter.Client).Send)
	retry      = onRun("retry", (*starter.Client).Retry)
	pause      = define("pause", (*starter.Client).Pause)
	resume     = onRun("resume", (*starter.Client).Resume)
	cancel     = define("cancel", (*starter.Client).Cancel)
	approve    = onRun("approve", (*starter.Client).Approve)
	checkpoint = onRun("checkpoint", (*starter.Client).Checkpoint)
	publish    = onRun("publish", (*starter.Client).Publish)
	remove     = withoutResult("remove", (*starter.Client).Remove)
	deny       = onRun("deny", func(c *starter.Client, ctx context.Context, id string, r response) (belay.Run, error) {
		return c.Deny(ctx, id, r.Request, r.Text)
	})
	answer = onRun("answer", func(c *starter.Client, ctx context.Context, id string, r response) (belay.Run, error) {
		return c.Answer(ctx, id, r.Request, r.Text)
	})
	fork = onRun("fork", func(c *starter.Client, ctx context.Context, id string, f forking) (belay.Run, error) {
		return c.Fork(ctx, f.From, id, f.Changes)
	})
	rewind = define("rewind", func(c *starter.Client, ctx context.Context, r rewinding) (belay.Run, error) {
		return c.Rewind(ctx, r.To, starter.RewindOptions{Changes: r.Changes, Stop: r.Stop})
	})
	syncRun = define("sync", func(c *starter.Client, ctx context.Context, id string) (outcome, error) {
		run, synced, err := c.Sync(ctx, id)
		return outcome{run, synced}, err
	})

	startBatch     = define("start-batch", (*starter.Client).StartBatch)
	batchIsOpen    = define("batch-is-open", (*starter.Client).BatchIsOpen)
	cancelBatch    = withoutResult("cancel-batch", (*starter.Client).CancelBatch)
	addSchedule    = define("add-schedule", (*starter.Client).AddSchedule)
	getSchedule    = define("get-schedule", (*starter.Client).Schedule)
	fireSchedule   = withoutResult("fire-schedule", (*starter.Client).FireSchedule)
	pauseSchedule  = withoutResult("pause-schedule", (*starter.Client).PauseSchedule)
	resumeSchedule = withoutResult("resume-schedule", (*starter.Client).ResumeSchedule)
	removeSchedule = withoutResult("remove-schedule", (*starter.Client).RemoveSchedule)
	listSchedules  = define("list-schedules", func(c *starter.Client, ctx context.Context, _ none) ([]starter.Schedule, error) {
		return c.Schedules(ctx)
	})

	listUsers    = onUsers("list-users", func(m users.Manager, ctx context.Context, _ none) ([]access.User, error) { return m.Users(ctx) })
	addUser      = onUsers("add-user", users.Manager.AddUser)
	changeUser   = onUsers("change-user", users.Manager.ChangeUser)
	replaceToken = onUsers("replace-token", users.Manager.ReplaceToken)
	removeUser   = onUsers("remove-user", func(m users.Manager, ctx context.Context, name string) (none, error) {
		return none{}, m.RemoveUser(ctx, name)
	})
)

func link(signer auth.Signer) method[string, string] {
	return define("link", func(c *starter.Client, ctx context.Context, path string) (string, error) {
		if c.Caller().Via == "page" { // or a session could outlast its sign-out
			return "", belay.Invalid("a link needs a token")
		}
		return signer.Link(auth.Account(ctx), path), nil
	})
}
