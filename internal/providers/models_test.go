package providers_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/providers/anthropic"
	"github.com/belay/belay/internal/providers/openai"
	"github.com/belay/belay/internal/scripted"
	"github.com/belay/belay/internal/testkit"
)

// formats is keyed by the names that the manifest of recorded streams uses.
var formats = map[string]func(model.Endpoint) model.Client{
	"anthropic":        func(e model.Endpoint) model.Client { return anthropic.New(e) },
	"openai-responses": func(e model.Endpoint) model.Client { return openai.NewResponses(e) },
	"openai-chat":      func(e model.Endpoint) model.Client { return openai.NewChat(e) },
}

// A line is a client of a scripted service.
type line struct {
	t       *testing.T
	client  model.Client
	next    scripted.Reply
	request scripted.Request
	shown   model.Delta
}

func dial(t *testing.T, format string) *line {
	t.Helper()
	l := &line{t: t}
	server := httptest.NewServer(scripted.New(func(r scripted.Request) scripted.Reply {
		l.request = r
		return l.next
	}))
	t.Cleanup(server.Close)
	l.client = formats[format](model.Endpoint{BaseURL: server.URL + "/v1", Key: "the-key", Headers: map[string]string{"X-Team": "blue"}})
	return l
}

// ask sends a conversation that starts with a prompt, to get the given reply.
func (l *line) ask(reply scripted.Reply, history ...model.Message) (model.Reply, error) {
	l.next, l.shown = reply, model.Delta{}
	return l.client.Stream(l.t.Context(), model.Request{
		Name: "m", ID: "p/m", System: "be brief", Messages: append([]model.Message{model.Say("go")}, history...),
		Tools: []model.Tool{{Name: "bash", Schema: json.RawMessage(`{"type":"object","required":["command"]}`)}},
	}, func(d model.Delta) {
		l.shown.Text += d.Text
		l.shown.Reasoning += d.Reasoning
	})
}

func (l *line) fault(reply scripted.Reply) *model.Fault {
	l.t.Helper()
	got, err := l.ask(reply)
	fault, ok := errors.AsType[*model.Fault](err)
	if !ok || got.Parts != nil {
		l.t.Fatalf("got %+v and %v, want only a fault", got, err)
	}
	return fault
}

func raw(body string) scripted.Reply {
	return scripted.Status(http.StatusOK, body, "Content-Type", "text/event-stream")
}

// exchange returns a reply as history, with a result for each of its calls.
func exchange(from string, reply model.Reply) []model.Message {
	history := []model.Message{{Role: model.Assistant, Model: from, Parts: reply.Parts}}
	for _, call := range history[0].Calls() {
		history = append(history, model.Answer(call, "result of "+call.ID, false))
	}
	return history
}

var modelSuite = map[string]func(*testing.T, *line){
	"streams text and calls, and takes them back": func(t *testing.T, l *line) {
		reply, err := l.ask(scripted.Bash("ls", "pwd é").Saying("Let me look."))
		testkit.Check(t, err)
		message := model.Message{Parts: reply.Parts}
		testkit.Equal(t, "text", [2]string{l.shown.Text, message.Text()}, [2]string{"Let me look.", "Let me look."})
		testkit.Equal(t, "calls", message.Calls(), []model.Call{
			{ID: "call_1_0", Name: "bash", Arguments: `{"command":"ls"}`}, {ID: "call_1_1", Name: "bash", Arguments: `{"command":"pwd é"}`},
		})
		testkit.Equal(t, "usage", reply.Usage, belay.Usage{InputTokens: 100, OutputTokens: 10})

		_, err = l.ask(scripted.Say("ok"), append(exchange("p/m", reply), model.Say("more"))...)
		testkit.Check(t, err)
		testkit.Equal(t, "results", l.request.Results, []string{"result of call_1_0", "result of call_1_1"})
		testkit.Equal(t, "said", append(l.request.Said, l.request.System, l.request.Model), []string{"go", "more", "be brief", "m"})
		testkit.Contains(t, string(l.request.Body), `{"type":"object","required":["command"]}`, "pwd é")
	},
	"sends back broken arguments as an empty object": func(t *testing.T, l *line) {
		broken := model.Reply{Parts: []model.Part{{Call: &model.Call{ID: "functions.bash:0", Name: "functions.bash", Arguments: `{"command": "unfini`}}}}
		_, err := l.ask(scripted.Say("ok"), exchange("q/other", broken)...)
		testkit.Check(t, err)
		testkit.Equal(t, "sent as written", strings.Contains(string(l.request.Body), "unfini"), false)
		testkit.Contains(t, string(l.request.Body), `"name":"functions_bash"`)
	},
	"returns signed reasoning to its own model alone": func(t *testing.T, l *line) {
		const signature = "EqQB+/signed=="
		thinking := scripted.Bash("ls")
		thinking.Signature = signature
		reply, err := l.ask(thinking)
		testkit.Check(t, err)
		testkit.Equal(t, "reasoning", l.shown.Reasoning, "Let me think.")
		for from, times := range map[string]int{"p/m": 1, "p/other": 0} {
			_, err = l.ask(scripted.Say("ok"), exchange(from, reply)...)
			testkit.Check(t, err)
			testkit.Equal(t, "signatures of "+from, strings.Count(string(l.request.Body), signature), times)
		}
	},
	"sends images in prompts and results": func(t *testing.T, l *line) {
		reply, err := l.ask(scripted.Bash("a", "b"))
		testkit.Check(t, err)
		history := append(exchange("p/m", reply), model.Say("and this"))
		inResult, inPrompt := model.Image{Type: "image/png", Data: []byte("first")}, model.Image{Type: "image/gif", Data: []byte("second")}
		history[1].Parts = append(history[1].Parts, model.Part{Image: &inResult})
		history[3].Parts = append(history[3].Parts, model.Part{Image: &inPrompt})
		_, err = l.ask(scripted.Say("ok"), history...)
		testkit.Check(t, err)
		testkit.Contains(t, string(l.request.Body), "image/png", inResult.Base64(), "image/gif", inPrompt.Base64())
	},
	"sends its own key alone": func(t *testing.T, l *line) {
		_, err := l.ask(scripted.Say("ok"))
		testkit.Check(t, err)
		var headers strings.Builder
		testkit.Check(t, l.request.Header.Write(&headers))
		testkit.Contains(t, headers.String(), "the-key", "X-Team: blue")
		testkit.Equal(t, "has a key from the environment", strings.Contains(headers.String(), "s3cret"), false)
	},
	"takes a stream without its end for a fault": func(t *testing.T, l *line) {
		broken := scripted.Bash("rm -rf x").Saying("partial")
		broken.Broken = true
		testkit.Equal(t, "class", l.fault(broken).Class, model.Unavailable)
		testkit.Equal(t, "class", l.fault(scripted.Status(http.StatusOK, "<html>a portal</html>")).Class, model.Unavailable)
		testkit.Equal(t, "class", l.fault(scripted.Reply{Raw: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }}).Class, model.Unavailable)
	},
	"says when a reply was cut": func(t *testing.T, l *line) {
		reply, err := l.ask(scripted.Reply{Cut: true, Calls: []scripted.Call{{Name: "bash", Arguments: `{"comm`}}})
		testkit.Check(t, err)
		testkit.Equal(t, "stop", reply.Stop, model.Cut)
	},
	"classes an error alike inside and outside a stream": func(t *testing.T, l *line) {
		for _, c := range []struct {
			status int
			kind   string
			want   model.Class
		}{
			{400, "invalid_request_error", model.Rejected},
			{401, "authentication_error", model.Unauthorized},
			{429, "rate_limit_error", model.RateLimited},
			{429, "insufficient_quota", model.Spent},
			{413, "request_too_large", model.TooLong},
			{400, "image_parse_error", model.Rejected},
			{500, "api_error", model.Unavailable},
			{529, "overloaded_error", model.Unavailable},
		} {
			body := `{"type":"error","error":{"type":"` + c.kind + `","message":"its own words"}}`
			for _, reply := range []scripted.Reply{scripted.Status(c.status, body), scripted.Status(http.StatusOK, body), raw("event: error\ndata: " + body + "\n\n")} {
				fault := l.fault(reply)
				testkit.Equal(t, c.kind, fault.Class, c.want)
				testkit.Equal(t, "words", fault.Words[:13], "its own words")
			}
		}
		testkit.Equal(t, "fault", l.fault(scripted.Status(502, "<h1>Bad\nGateway</h1>", "Retry-After", "2")),
			&model.Fault{Class: model.Unavailable, Words: "<h1>Bad Gateway</h1> (HTTP 502)", RetryAfter: 2 * time.Second})
		testkit.Equal(t, "a quota that is soon back", l.fault(scripted.Status(429, "You exceeded your current quota", "Retry-After", "2")).Class, model.RateLimited)
		testkit.Equal(t, "redirect", l.fault(scripted.Status(307, "", "Location", "/elsewhere")).Class, model.Rejected)
	},
	"reads an event of 2 MB": func(t *testing.T, l *line) {
		_, err := l.ask(scripted.Say(strings.Repeat("x", 2<<20)))
		testkit.Check(t, err)
		testkit.Equal(t, "length", len(l.shown.Text), 2<<20)
	},
	"stops when cancelled": func(t *testing.T, l *line) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		l.next = scripted.Reply{Text: "a", Midway: func(ctx context.Context) { <-ctx.Done() }}
		_, err := l.client.Stream(ctx, model.Request{Messages: []model.Message{model.Say("go")}}, func(model.Delta) { cancel() })
		testkit.Equal(t, "is Canceled", errors.Is(err, context.Canceled), true)
	},
}

func TestModels(t *testing.T) {
	for _, name := range []string{"OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"} {
		t.Setenv(name, "s3cret")
	}
	for format := range formats {
		for title, test := range modelSuite {
			t.Run(format+"/"+title, func(t *testing.T) { test(t, dial(t, format)) })
		}
	}
}
