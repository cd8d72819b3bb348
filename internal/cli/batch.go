package cli

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/clock"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/temporal/job"
	"github.com/belay/belay/starter"
)

// batchPollEvery is how often a batch is asked how far it has come.
const batchPollEvery = 300 * time.Millisecond

func (a *app) runBatch(ctx context.Context, task belay.Task, detach bool) error {
	id, err := a.client.StartBatch(ctx, task)
	if err != nil || detach {
		started := struct {
			Batch string `json:"batch"`
		}{id}
		return printResult(a.output, started, err, func() { a.out.Printf(view.Plain, "%s", id) })
	}
	a.log.Printf(view.Bold, "batch %s", id)
	return a.awaitBatch(ctx, id)
}

// isBatch reports whether an id is a batch's. A batch's runs begin with its id, and so are found for it too.
func (a *app) isBatch(ctx context.Context, id string) bool {
	if run, err := a.client.Get(ctx, id); err == nil && (run.ID == id || run.Labels[job.BatchLabel] != id) {
		return false
	}
	if _, state := a.home.Server(); state == home.Stopped && !a.home.InCluster() && !a.server.isRemote { // a typing error is no reason to start it
		page, _ := a.client.List(ctx, starter.Query{Labels: map[string]string{job.BatchLabel: id}, Limit: 1})
		if len(page.Runs) == 0 {
			return false
		}
	}
	_, err := a.client.BatchIsOpen(ctx, id)
	return err == nil
}

// awaitBatch shows each run of a batch as it ends or comes to wait, and then the report.
func (a *app) awaitBatch(ctx context.Context, id string) error {
	defer a.server.watch(ctx, true)()
	query, shown := starter.Query{Labels: map[string]string{job.BatchLabel: id}}, map[string]belay.Status{}
	var runs []belay.Run
	for open := true; open; {
		var openErr error
		open, openErr = a.client.BatchIsOpen(ctx, id)
		page, err := a.client.List(ctx, query)
		runs = page.Runs
		for _, run := range runs {
			if run.Status != shown[run.ID] && (run.Status.Ended() || len(run.Requests) > 0) {
				a.log.Printf(view.Plain, "%s is %s, on %s", run.ID, run.Status, run.Dir)
				a.log.Suggest(unblockCommands(run)...)
			}
			shown[run.ID] = run.Status
		}
		if open && clock.Sleep(ctx, batchPollEvery) != nil || ctx.Err() != nil {
			a.log.Printf(view.Plain, "\ndetached; the batch goes on")
			a.log.Suggest([2]string{"belay wait " + id, "wait for it again"}, [2]string{"belay cancel " + id, "end it"})
			return exitDetached
		}
		if err := errors.Join(openErr, err); err != nil {
			return err
		}
	}
	if err := a.reporter.printReport(ctx, query); err != nil {
		return err
	}
	return exitCodeOfAll(runs)
}

// exitCodeOfAll returns the exit code of a run that has failed, or else of one that has not completed.
func exitCodeOfAll(runs []belay.Run) (code error) {
	for _, run := range runs {
		if own := exitCodeOf(run); code == nil || errors.Is(own, exitFailed) {
			code = own
		}
	}
	return code
}
