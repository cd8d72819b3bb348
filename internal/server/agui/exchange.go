package agui

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/server/live"
	"github.com/belay/belay/starter"
)

// firstKey is the metadata that identifies the messages which started a run.
const firstKey = "ag_ui_message"

// A Starter starts a task, with what a client has forwarded of its settings.
type Starter func(task belay.Task, forwardedProps json.RawMessage) (belay.Run, error)

// An Exchange is one request, and the events that answer it.
type Exchange struct {
	client *starter.Client
	input  input
	thread thread
	// run is as the request left it, and cursor is the last event that the thread has had.
	run    belay.Run
	cursor int64
}

// Begin does what a request asks: it starts a run, sends it a message, or answers
// it. Repeating a request does nothing more, and so takes up a stream that broke off.
func Begin(ctx context.Context, client *starter.Client, request []byte, start Starter) (*Exchange, error) {
	x := &Exchange{client: client}
	if err := json.Unmarshal(request, &x.input); err != nil {
		return nil, belay.Invalid("read the AG-UI request: %w", err)
	}
	id := x.input.ThreadID
	if id == "" || x.input.RunID == "" {
		return nil, belay.Invalid("an AG-UI request needs a threadId and a runId")
	}
	if !step.ValidName(id) {
		id = "t" + digest(id)
	}
	x.thread.run = id
	said, background, err := x.readMessages()
	if err != nil {
		return nil, err
	}

	x.run, err = client.Get(ctx, id)
	if errors.Is(err, belay.ErrInvalid) || err == nil && x.run.ID != id { // the start of another id will not do
		x.run, err = start(taskOf(id, said, background), x.input.ForwardedProps)
		return x, err
	}
	if err != nil {
		return nil, err
	}
	if err := x.replayLog(ctx); err != nil {
		return nil, err
	}
	for _, r := range x.input.Resume {
		if err := x.resume(ctx, r); err != nil {
			return nil, err
		}
	}
	for _, m := range said {
		if err == nil && !strings.Contains(x.run.Metadata[firstKey], m.Key) {
			x.run, err = client.Send(ctx, id, m)
		}
	}
	return x, err
}

func digest(s string) string { return fmt.Sprintf("%.10x", sha256.Sum256([]byte(s))) }

func taskOf(id string, said []starter.Message, background []string) belay.Task {
	task := belay.Task{ID: id, Profile: belay.Profile{Instructions: strings.Join(background, "\n\n"), Metadata: map[string]string{}}}
	for _, m := range said {
		task.Prompt, task.Images = strings.TrimSpace(task.Prompt+"\n\n"+m.Text), append(task.Images, m.Images...)
		task.Profile.Metadata[firstKey] += m.Key
	}
	return task
}

// readMessages returns what the user has said since the last reply, and all else that a new run should know.
func (x *Exchange) readMessages() (said []starter.Message, background []string, _ error) {
	for _, c := range x.input.Context {
		background = append(background, c.Description+": "+c.Value)
	}
	for _, raw := range x.input.Messages {
		var m clientMessage
		if err := json.Unmarshal(raw, &m); err != nil {
			return nil, nil, belay.Invalid("read a message: %w", err)
		}
		x.thread.theirs, x.thread.ids = append(x.thread.theirs, raw), append(x.thread.ids, m.ID)
		words, images, err := m.content()
		switch m.Role {
		case "user":
			if strings.HasPrefix(m.ID, ownPrefix) {
				continue // it came from the log
			}
			x.thread.typed = append(x.thread.typed, strings.TrimSpace(words))
			if err != nil {
				return nil, nil, err
			}
			said = append(said, starter.Message{Text: words, Images: images, Key: digest(m.ID + " " + words)})
		case "system", "developer":
			background = append(background, words)
		case "assistant":
			for _, earlier := range said {
				background = append(background, "Earlier, the user said: "+earlier.Text)
			}
			said, background = nil, append(background, "You answered: "+words)
		}
	}
	return said, background, nil
}

// replayLog reads the log so far, of which the client may have missed any part.
func (x *Exchange) replayLog(ctx context.Context) error {
	for e, err := range x.client.Events(ctx, x.run.ID, 0) {
		if err != nil {
			return err
		}
		if e.Seq > x.run.Seq {
			break
		}
		x.thread.apply(e)
		x.thread.out, x.cursor = x.thread.out[:0], e.Seq
	}
	x.thread.open, x.thread.out = nil, []event{x.thread.snapshot()}
	return nil
}

func (x *Exchange) resume(ctx context.Context, r resumeEntry) (err error) {
	switch p := r.Payload; {
	case r.InterruptID == "":
		err = belay.Invalid("each entry of resume needs an interruptId")
	case r.Status == "cancelled", p.Approved != nil && !*p.Approved:
		x.run, err = x.client.Deny(ctx, x.run.ID, r.InterruptID, p.Reason)
	case p.Answer != "":
		x.run, err = x.client.Answer(ctx, x.run.ID, r.InterruptID, p.Answer)
	case p.Approved != nil:
		x.run, err = x.client.Approve(ctx, x.run.ID, r.InterruptID)
	default:
		err = belay.Invalid(`the payload for interrupt %.40q must be like {"approved": true} or {"answer": "…"}`, r.InterruptID)
	}
	return err
}

var errRequestOpen = errors.New("the run asks for something")

// Stream sends events until the run ends or asks for something.
func (x *Exchange) Stream(ctx context.Context, hub *live.Hub, out live.Stream) error {
	t := &x.thread
	t.out = slices.Insert(t.out, 0, event{Type: "RUN_STARTED", ThreadID: x.input.ThreadID, RunID: x.input.RunID})
	deliver := func(frames []live.Frame) (err error) {
		for _, frame := range frames {
			t.apply(frame.Event)
			x.cursor = frame.Seq
		}
		if x.run, err = x.client.Get(ctx, x.run.ID); err != nil {
			return err
		}
		if x.run.Status == belay.Waiting && len(x.run.Requests) > 0 && x.cursor >= x.run.Seq {
			return errRequestOpen
		}
		return x.flush(out)
	}
	err := deliver(nil)
	if err == nil {
		err = hub.Watch(ctx, x.run, x.cursor, deliver)
	}
	t.close()
	t.emit(x.ending(err))
	return x.flush(out)
}

func (x *Exchange) ending(err error) event {
	end := event{Type: "RUN_FINISHED", ThreadID: x.input.ThreadID, RunID: x.input.RunID}
	switch run := x.run; {
	case errors.Is(err, errRequestOpen):
		end.Outcome.Type = "interrupt"
		for _, request := range run.Requests {
			end.Outcome.Interrupts = append(end.Outcome.Interrupts, interruptFor(run.ID, request))
		}
	case err != nil:
		return event{Type: "RUN_ERROR", Message: err.Error()}
	case run.Status == belay.Failed:
		return event{Type: "RUN_ERROR", Message: run.Reason}
	case run.Status == belay.Cancelled:
		end.Outcome.Type = "cancelled"
	default:
		end.Result = &belay.RunFinished{Status: run.Status, Reason: run.Reason, Output: run.Output, Outcome: run.Outcome}
	}
	return end
}

func (x *Exchange) flush(out live.Stream) error {
	var events [][]byte
	for _, e := range x.thread.out {
		events = append(events, fmt.Appendf(nil, "data: %s\n\n", encode(e)))
	}
	x.thread.out = nil
	return out.Send(events...)
}
