package workflows

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"time"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run/step"
)

// Interceptor hands workflows their signals. Temporal's own channels, one for
// each name, would lose the order of a pause and a resume, and say nothing of a
// mistyped name.
func Interceptor() interceptor.WorkerInterceptor { return &signalInterceptor{} }

type signalInterceptor struct {
	interceptor.WorkerInterceptorBase
}

func (*signalInterceptor) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	m := &mailbox{}
	m.Next = next
	return m
}

// A mailbox holds what one workflow has heard.
type mailbox struct {
	interceptor.WorkflowInboundInterceptorBase
	// woken says that there has been a nudge since the last step began, and interrupt
	// is the latest step that one has asked to cut short.
	woken     bool
	interrupt int
	// signals holds those of people that have yet to be relayed, out of all received.
	signals  []step.Signal
	received int
}

type mailboxKey struct{}

func mailboxOf(ctx workflow.Context) *mailbox { return ctx.Value(mailboxKey{}).(*mailbox) }

func (m *mailbox) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	return m.Next.ExecuteWorkflow(workflow.WithValue(ctx, mailboxKey{}, m), in)
}

func (m *mailbox) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	var input []byte
	if payloads := in.Arg.GetPayloads(); len(payloads) > 0 {
		input = payloads[0].GetData()
	}
	var nudge step.Nudge
	//workflowcheck:ignore it only fills a struct
	err := json.Unmarshal(input, &nudge)
	if in.SignalName == step.NudgeSignal && err == nil {
		m.woken, m.interrupt = true, cmp.Or(nudge.Interrupt, m.interrupt)
		return nil
	}
	m.received++
	// A reset keeps the original id, and applies the same signals again.
	key := fmt.Sprint("signal:", workflow.GetInfo(ctx).OriginalRunID, ":", m.received, ":", text.Line(in.SignalName, 60), ":", crc32.ChecksumIEEE(input))
	signal := step.Signal{Name: text.Line(in.SignalName, 60), Size: len(input), Key: key}
	if signal.Size <= step.MaxSignal {
		signal.Input = string(input)
	}
	m.signals = append(m.signals, signal)
	return nil
}

// relay passes people's signals on, in order, for as long as the workflow lasts.
func (m *mailbox) relay(ctx workflow.Context, run string) {
	for _, signal := range step.Signals() {
		// Only so that the Temporal UI offers it.
		workflow.GetSignalChannelWithOptions(ctx, signal[0], workflow.SignalChannelOptions{Description: signal[1]})
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) {
		for workflow.Await(ctx, func() bool { return len(m.signals) > 0 }) == nil {
			signal := m.signals[0]
			signal.Run = run
			options := workflow.ActivityOptions{
				Summary:             text.Markdown("signal " + signal.Name),
				StartToCloseTimeout: 10 * time.Minute,
				HeartbeatTimeout:    step.HeartbeatTimeout,
				RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 200 * time.Millisecond, MaximumInterval: 10 * time.Second, MaximumAttempts: 100},
			}
			if err := workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), step.RelayActivity, signal).Get(ctx, nil); err != nil {
				workflow.GetLogger(ctx).Error("gave up on a signal", "signal", signal.Name, "error", err)
			}
			m.signals = m.signals[1:]
		}
	})
}

// drain returns once every signal so far has been relayed.
func (m *mailbox) drain(ctx workflow.Context) {
	if len(m.signals) > 0 {
		ctx, _ = workflow.NewDisconnectedContext(ctx)
		_ = workflow.Await(ctx, func() bool { return len(m.signals) == 0 }) // nothing cancels it
	}
}
