package runtime

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/snapshot"
	"github.com/belay/belay/internal/step"
	"github.com/belay/belay/internal/text"
	"github.com/belay/belay/internal/tools"
)

const setupTimeout = time.Hour

// setUp runs the next setup command, with the network. The log shows it as a
// call of turn 0, and the model never sees it.
func (w *work) setUp(ctx context.Context) (step.Result, error) {
	command := w.brief.Profile.Setup[w.state.SetUp]
	failure := func(why string) string { return fmt.Sprintf("the setup command %q %s", text.Line(command, 100), why) }
	if w.run.Step.Acts > 0 && w.brief.Profile.OnInterrupt == belay.Report {
		return step.Result{}, &setback{status: belay.Failed, reason: failure("was interrupted, and its effect outside the workspace is unknown")}
	}
	if w.run.Step.Acts >= maxActs {
		return step.Result{}, &setback{status: belay.Failed, reason: failure("was interrupted every time")}
	}
	if err := w.prepare(ctx, true); err != nil {
		return step.Result{}, err
	}
	if err := w.act(ctx); err != nil {
		return step.Result{}, err
	}

	id := fmt.Sprint("setup_", w.state.SetUp+1)
	arguments, _ := json.Marshal(map[string]string{"command": command}) // strings cannot fail
	w.stream.emit(belay.ToolCall{ID: id, Name: "setup", Arguments: arguments})
	inTime, cancel := w.withTimeLimit(ctx)
	defer cancel()
	result, err := tools.Shell(command, setupTimeout)(inTime, w.scope(id, false))
	if err != nil {
		return step.Result{}, cmp.Or(context.Cause(inTime), err)
	}
	w.events = append(w.events, belay.ToolResult{ID: id, Name: "setup", Output: result.Output, Failed: result.Failed})
	if result.Failed {
		end := strings.ToValidUTF8(result.Output[max(0, len(result.Output)-300):], "")
		return w.commit(ctx, step.End(0, belay.Failed, failure("failed: "+text.Line(end, maxReason))))
	}

	if err := w.snapshot(ctx); errors.Is(err, snapshot.ErrTooLarge) {
		return step.Result{}, &setback{status: belay.Failed, reason: failure(fmt.Sprint("was rolled back, because ", errors.Unwrap(err)))}
	} else if err != nil {
		return step.Result{}, err
	}
	w.state.SetUp++
	// Turn 0 is the state after setup, so that a fork from it runs none again.
	if w.retakes = w.state.SetUp == len(w.brief.Profile.Setup); w.retakes && !w.brief.Profile.Network {
		w.seat.closeWorkspace() // nothing that has the network may outlive setup
	}
	return w.commit(ctx, w.next())
}
