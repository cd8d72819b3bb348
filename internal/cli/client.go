package cli

import (
	"context"
	"iter"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/server"
	"github.com/belay/belay/internal/server/rpc"
	"github.com/belay/belay/internal/server/users"
	"github.com/belay/belay/starter"
)

// A client works with this home's runs, or with another server's. Its methods are as those of [starter.Client].
type client interface {
	reader
	steerer
	scheduler
	Start(ctx context.Context, task belay.Task) (belay.Run, error)
	Export(ctx context.Context, point starter.Point, dir string) error
	Apply(ctx context.Context, point starter.Point, opts starter.ApplyOptions) (starter.Applied, error)
	UndoApply(ctx context.Context, id, dir string) (starter.Applied, error)
	Publish(ctx context.Context, id, repo string) (belay.Run, error)
	Remove(ctx context.Context, id string) error
	Close() error
}

type reader interface {
	Get(ctx context.Context, id string) (belay.Run, error)
	Wait(ctx context.Context, id string) (belay.Run, error)
	List(ctx context.Context, q starter.Query) (starter.Page, error)
	Report(ctx context.Context, q starter.Query) (starter.Report, error)
	Children(ctx context.Context, id string) ([]belay.Run, error)
	Feedback(ctx context.Context, id string) ([]belay.Feedback, error)
	Checkpoints(ctx context.Context, id string) ([]starter.Checkpoint, error)
	Resolve(ctx context.Context, point starter.Point) (starter.Checkpoint, error)
	Turn(ctx context.Context, point starter.Point) (starter.Turn, error)
	Diff(ctx context.Context, from, to starter.Point) (*starter.Diff, error)
	Events(ctx context.Context, id string, after int64) iter.Seq2[belay.Event, error]
	Follow(ctx context.Context, id string, after int64) iter.Seq2[belay.Event, error]
	FamilyEvents(ctx context.Context, id string, cursor starter.Cursor) iter.Seq2[belay.Event, error]
	FollowFamily(ctx context.Context, id string, cursor starter.Cursor) iter.Seq2[belay.Event, error]
	Profiles() ([]belay.Profile, error)
}

type steerer interface {
	Send(ctx context.Context, id string, m starter.Message) (belay.Run, error)
	Retry(ctx context.Context, id, model string) (belay.Run, error)
	Pause(ctx context.Context, id string) (belay.Run, error)
	Resume(ctx context.Context, id string, changes starter.Changes) (belay.Run, error)
	Revive(ctx context.Context, id string) error
	Cancel(ctx context.Context, id string) (belay.Run, error)
	Approve(ctx context.Context, id, request string) (belay.Run, error)
	Deny(ctx context.Context, id, request, reason string) (belay.Run, error)
	Answer(ctx context.Context, id, request, answer string) (belay.Run, error)
	Fork(ctx context.Context, from starter.Point, id string, changes starter.Changes) (belay.Run, error)
	Rewind(ctx context.Context, to starter.Point, opts starter.RewindOptions) (belay.Run, error)
	Checkpoint(ctx context.Context, id, name string) (starter.Checkpoint, error)
	Sync(ctx context.Context, id string) (belay.Run, bool, error)
}

type scheduler interface {
	StartBatch(ctx context.Context, task belay.Task) (string, error)
	BatchIsOpen(ctx context.Context, id string) (bool, error)
	CancelBatch(ctx context.Context, id string) error
	AddSchedule(ctx context.Context, s starter.Schedule) (starter.Schedule, error)
	Schedule(ctx context.Context, name string) (starter.Schedule, error)
	Schedules(ctx context.Context) ([]starter.Schedule, error)
	FireSchedule(ctx context.Context, name string) error
	PauseSchedule(ctx context.Context, name string) error
	ResumeSchedule(ctx context.Context, name string) error
	RemoveSchedule(ctx context.Context, name string) error
}

// A userManager's methods are as those of [users.Manager].
type userManager interface {
	Users(ctx context.Context) ([]access.User, error)
	AddUser(ctx context.Context, s users.Settings) (string, error)
	ChangeUser(ctx context.Context, s users.Settings) (access.User, error)
	ReplaceToken(ctx context.Context, name string) (string, error)
	RemoveUser(ctx context.Context, name string) error
}

type action func(ctx context.Context, args []string) error

// inHome returns a RunE that opens the home, and calls do.
func (a *app) inHome(do action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		if a.home, err = home.Open(""); err != nil {
			return err
		}
		a.server = serverControl{output: a.output, home: a.home}
		return do(cmd.Context(), args)
	}
}

// withClient returns a RunE that opens a client, of the home or of the server that BELAY_URL names, and calls do.
func (a *app) withClient(do action) func(*cobra.Command, []string) error {
	return a.inHome(func(ctx context.Context, args []string) error {
		a.server.isRemote = isRemote(a.home)
		return a.open(ctx, args, do)
	})
}

// withLocalClient is withClient for a command that needs the home itself.
func (a *app) withLocalClient(do action) func(*cobra.Command, []string) error {
	return a.inHome(func(ctx context.Context, args []string) error {
		if isRemote(a.home) {
			return belay.Invalid("this command works only on the server's own machine, and BELAY_URL names another's; unset that to use this one")
		}
		return a.open(ctx, args, do)
	})
}

// isRemote reports whether the variables name a server, by any token but the home's own.
func isRemote(dir home.Dir) bool {
	if strings.TrimSpace(os.Getenv("BELAY_URL")) == "" || dir.InCluster() {
		return false
	}
	own, err := server.Token(dir)
	return err != nil || own != strings.TrimSpace(os.Getenv("BELAY_TOKEN"))
}

func (a *app) open(ctx context.Context, args []string, do action) (err error) {
	opts := starter.Options{Home: a.home.String(), Serve: a.serve, Trust: a.trust, Note: a.note, Progress: a.log.Bar()}
	if a.server.isRemote {
		a.remote, err = rpc.Open(os.Getenv("BELAY_URL"), os.Getenv("BELAY_TOKEN"), opts)
		a.client, a.users = a.remote, a.remote
	} else if a.local, err = starter.Open(ctx, opts); err == nil {
		a.local = a.local.For(access.Operator(a.local.Caller().Name, "cli"), nil)
		a.client, a.users = a.local, users.ManagerFor(a.local)
	}
	if err != nil {
		return err
	}
	defer a.client.Close()
	a.prompter = &prompter{output: a.output, client: a.client}
	a.reporter = reporter{a.output, a.client}
	a.follower = follower{a.output, a.client, a.server, a.prompter, a.reporter}
	return do(ctx, args)
}

// reading is withClient for a command that works from the store alone.
func (a *app) reading(do action) func(*cobra.Command, []string) error {
	return a.withClient(func(ctx context.Context, args []string) error {
		err := do(ctx, args)
		if err == nil {
			a.server.sayIfDown()
		}
		return err
	})
}

// serve starts the server for a command that gives it new work. It refuses a
// server of another build, which might misread that work.
func (a *app) serve(ctx context.Context) error {
	if err := a.server.ensure(ctx); err != nil {
		return err
	}
	if s, state := a.home.Server(); state == home.Ready && s.Build != server.Build() && !a.anyBuild && !a.home.InCluster() {
		return belay.Invalid(otherBuild)
	}
	return nil
}
