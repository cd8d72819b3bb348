package runtime

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/step"
)

// maxEmptyReplies is how often a model may answer with nothing before the run fails.
const maxEmptyReplies = 3

// callModel opens a turn: it asks the model for its next message.
func (w *work) callModel(ctx context.Context) (step.Result, error) {
	system, err := w.systemPrompt()
	if err != nil {
		return step.Result{}, err
	}
	for _, words := range w.state.Queued {
		w.messages = append(w.messages, model.Say(words))
		w.stream.emit(belay.Message{Text: words})
	}
	w.state.Queued = nil
	reply, from, err := w.ask(ctx, model.Request{System: system, Messages: w.messages, Tools: w.tools.Describe()})
	if err != nil {
		return step.Result{}, err
	}
	message := model.Message{Role: model.Assistant, Parts: reply.Parts, Model: from}
	switch {
	case reply.Stop == model.Refused:
		return step.Result{}, &setback{status: belay.Failed, reason: strings.TrimSuffix("the model refused to go on: "+message.Text(), ": ")}
	case strings.TrimSpace(message.Text()) == "" && len(message.Calls()) == 0:
		return step.Result{}, &setback{status: belay.Running, reason: "the model's reply was empty", strikes: maxEmptyReplies}
	}

	w.state.Turn = w.run.Step.Turn
	w.nameCalls(message)
	w.messages = append(w.messages, message)
	calls := message.Calls()
	for _, call := range calls {
		w.events = append(w.events, callEvent(call))
	}
	w.events = append(w.events, w.spent)

	switch cut := reply.Stop == model.Cut; {
	case len(calls) > 0 && (cut || unfinished(calls[len(calls)-1])):
		w.skipPending("your reply was cut off by the limit on output, so none of its calls ran. Make them again in smaller pieces")
	case cut:
		w.tell("Your reply was cut off by the limit on output. Go on from where it stopped.")
	}
	return w.commit(ctx, w.next())
}

// ask makes one call to the run's model, and returns its reply and its id.
func (w *work) ask(ctx context.Context, req model.Request) (model.Reply, string, error) {
	m, endpoint, err := w.resolveModel()
	if err != nil {
		return model.Reply{}, "", err
	}
	req.ID, req.Name, req.MaxOutput = m.ID, m.Name, m.MaxOutput
	w.seat.files.Unlock()
	defer w.seat.files.Lock()
	reply, err := w.dial(m.Provider.Format, endpoint).Stream(ctx, req, func(delta model.Delta) {
		if delta.Reasoning != "" {
			w.stream.emit(belay.ReasoningDelta{Text: delta.Reasoning})
		}
		if delta.Text != "" {
			w.stream.emit(belay.TextDelta{Text: delta.Text})
		}
	})
	if err == nil || reply.Usage != (belay.Usage{}) {
		w.spent = m.Priced(reply.Usage)
	}
	if fault, ok := errors.AsType[*model.Fault](err); ok {
		err = setbackOf(m, endpoint, fault)
	}
	return reply, m.ID, err
}

// resolveModel looks the model up for each call, since its key is never stored.
func (w *work) resolveModel() (config.Model, model.Endpoint, error) {
	settings, err := config.Load(w.home.Config())
	if err != nil {
		return config.Model{}, model.Endpoint{}, waitFor(err.Error())
	}
	m, err := settings.Lookup(w.brief.Profile.Model)
	if err != nil {
		return config.Model{}, model.Endpoint{}, err
	}
	endpoint, err := m.Provider.Endpoint()
	if err != nil {
		return m, endpoint, waitFor(fmt.Sprintf("in the server's environment, %v; export it, then run `belay server stop` and `belay server start`", err))
	}
	return m, endpoint, nil
}

func setbackOf(m config.Model, endpoint model.Endpoint, fault *model.Fault) *setback {
	words := fault.Words
	// Some services quote the key that they refuse. A very short one is a
	// placeholder, and masking it would only spoil the words.
	if len(endpoint.Key) >= 8 {
		words = strings.ReplaceAll(words, endpoint.Key, "***")
	}
	switch fault.Class {
	case model.RateLimited:
		return &setback{status: belay.Running, reason: "rate limited: " + words, after: fault.RetryAfter}
	case model.Unauthorized:
		return &setback{status: belay.Failed, reason: fmt.Sprintf("%s refused the key: %s; check %s, and run `belay server stop` after changing it",
			m.Provider.Name, words, m.Provider.KeyVariable)}
	case model.Rejected:
		return &setback{status: belay.Failed, reason: m.Provider.Name + " refused the request: " + words}
	default:
		return &setback{status: belay.Running, reason: m.Provider.Name + " did not answer: " + words, after: fault.RetryAfter}
	}
}

// nameCalls gives each call an id that no other in the transcript has. Some
// services send none, or call_0 in every turn.
func (w *work) nameCalls(message model.Message) {
	taken := map[string]bool{"": true}
	for _, m := range w.messages {
		taken[m.CallID] = true
	}
	for _, part := range message.Parts {
		if call := part.Call; call != nil {
			for n := 0; taken[call.ID]; n++ {
				call.ID = fmt.Sprintf("call_t%d_%d", w.state.Turn, n)
			}
			taken[call.ID] = true
		}
	}
}

// unfinished reports whether a call's arguments stop in the middle. Some
// services label such a reply as complete.
func unfinished(call model.Call) bool {
	err := json.NewDecoder(strings.NewReader(call.Arguments)).Decode(new(json.RawMessage))
	return errors.Is(err, io.ErrUnexpectedEOF)
}

func callEvent(call model.Call) belay.ToolCall {
	arguments, ok := call.Object()
	if !ok {
		arguments, _ = json.Marshal(call.Arguments) // a string cannot fail
	}
	return belay.ToolCall{ID: call.ID, Name: call.Name, Arguments: arguments}
}
