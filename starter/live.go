package starter

import (
	"context"
	"errors"
	"net"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/visits"
)

// A LiveCommand is one that a person runs in the environment of an open run.
type LiveCommand struct {
	belay.Command
	// What describes it in the log and to the model. The default is its command line.
	What string
	// OnlyReads says that there is nothing to record.
	OnlyReads bool
}

// Exec runs a command in the environment of an open run, beside the agent's own, and returns its exit
// status. What it changes becomes a step of the run, and the model is told. The run's worker must have this home.
func (c *Client) Exec(ctx context.Context, id string, cmd LiveCommand) (code int, _ error) {
	if len(cmd.Args) == 0 {
		return 0, belay.Invalid("the command is empty")
	}
	edit := belay.Edited{What: cmd.What, By: c.caller.Name}
	switch {
	case cmd.OnlyReads:
		edit = belay.Edited{}
	case cmd.What == "":
		edit.What = "ran " + strings.Join(cmd.Args, " ")
	}
	rec, err := c.findLive(ctx, id)
	if err != nil {
		return 0, err
	}
	result, err := visits.Exec(ctx, c.home.WorkerSocket(rec.Queue), rec.ID, edit, cmd.Command)
	if result.Note != "" && err == nil {
		c.opts.Note(result.Note)
	}
	return result.Code, explainNoWorker(rec, err)
}

// Dial connects to a port in the environment of an open run, whose worker must have this home.
func (c *Client) Dial(ctx context.Context, id string, port int) (net.Conn, error) {
	if port < 1 || port > 65535 {
		return nil, belay.Invalid("a port must be between 1 and 65535")
	}
	rec, err := c.findLive(ctx, id)
	if err != nil {
		return nil, err
	}
	conn, err := visits.Dial(ctx, c.home.WorkerSocket(rec.Queue), rec.ID, port)
	return conn, explainNoWorker(rec, err)
}

func (c *Client) findLive(ctx context.Context, id string) (run.Record, error) {
	rec, err := c.store.Find(ctx, id)
	if err != nil {
		return rec, err
	}
	if rec.Status.Ended() {
		return rec, run.WrongState("run %s is %s, so it has no environment that is running; `belay exec %[1]s` gives you a copy of its files", rec.ID, rec.Status)
	}
	return rec, c.opts.Serve(ctx)
}

func explainNoWorker(rec run.Record, err error) error {
	switch {
	case !errors.Is(err, visits.ErrNoWorker):
		return err
	case rec.Worker != "":
		return belay.Invalid("run %s is on the worker %s; do this there, with that worker's BELAY_HOME", rec.ID, rec.Worker)
	}
	return belay.Invalid("no worker of the queue %s is running here, so run %s has no environment; start one", rec.Queue, rec.ID)
}
