// Package acp drives an agent over the Agent Client Protocol.
package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/agent"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/tools"
)

// replayQuietTime is the silence after which an agent is taken to have replayed all
// of a conversation. Some go on with that after they have said it is loaded.
const replayQuietTime = 300 * time.Millisecond

type session struct {
	program   *tools.Program
	conn      *sdk.Connection
	id        sdk.SessionId
	described agent.Description
	images    bool

	updates chan agent.Update
	stopped chan struct{}
	once    sync.Once
	// prompted says that updates are new, and replayed counts the updates before the first prompt.
	prompted atomic.Bool
	replayed atomic.Int64

	mu    sync.Mutex
	calls map[string]*call
}

// Start is an [agent.Starter].
func Start(ctx context.Context, launch agent.Launch) (agent.Session, error) {
	// The connection gives up if its own short queue fills, as it could between steps.
	s := &session{updates: make(chan agent.Update, 1<<14), stopped: make(chan struct{}), calls: map[string]*call{}}
	s.program = tools.Spawn(ctx, launch.Where, launch.Args, launch.Env)
	s.conn = sdk.NewConnection(s.handle, s.program.Input, s.program.Output)
	s.conn.SetLogger(slog.New(slog.DiscardHandler))
	// A write to an agent that reads nothing ignores ctx.
	defer context.AfterFunc(ctx, func() { _ = s.Stop(nil) })()
	if err := s.begin(ctx, launch); err != nil {
		return nil, s.Stop(cmp.Or(context.Cause(ctx), s.explain(err)))
	}
	return s, nil
}

func (s *session) begin(ctx context.Context, launch agent.Launch) error {
	initialized, err := sdk.SendRequest[sdk.InitializeResponse](s.conn, ctx, sdk.AgentMethodInitialize, sdk.InitializeRequest{
		ProtocolVersion: sdk.ProtocolVersionNumber, ClientInfo: &sdk.Implementation{Name: "belay", Version: "1"},
		// Or an agent's warnings would be part of its answer.
		ClientCapabilities: sdk.ClientCapabilities{Session: &sdk.ClientSessionCapabilities{Notices: &sdk.NoticeCapabilities{}}},
	})
	if err != nil {
		return err
	}
	if initialized.ProtocolVersion != sdk.ProtocolVersionNumber {
		return fmt.Errorf("it speaks version %d of the protocol, and Belay speaks %d", initialized.ProtocolVersion, sdk.ProtocolVersionNumber)
	}
	can, info := initialized.AgentCapabilities, cmp.Or(initialized.AgentInfo, &sdk.Implementation{})
	s.images = can.PromptCapabilities.Image
	s.described = agent.Description{Name: info.Name, Version: info.Version, Bridged: can.McpCapabilities.Http, Loaded: can.LoadSession && launch.Conversation != ""}
	servers := []sdk.McpServer{}
	if s.described.Bridged && launch.Bridge != "" {
		servers = append(servers, sdk.McpServer{Http: &sdk.McpServerHttpInline{
			Type: "http", Name: agent.BridgeName, Url: launch.Bridge, Headers: []sdk.HttpHeader{{Name: "Authorization", Value: "Bearer " + launch.Token}},
		}})
	}

	if s.described.Loaded {
		s.id = sdk.SessionId(launch.Conversation)
		err = s.conn.SendRequestNoResult(ctx, sdk.AgentMethodSessionLoad, sdk.LoadSessionRequest{SessionId: s.id, Cwd: launch.Dir, McpServers: servers})
		before := int64(-1)
		for err == nil && ctx.Err() == nil && before != s.replayed.Load() {
			before = s.replayed.Load()
			time.Sleep(replayQuietTime)
		}
	} else {
		var made struct{ SessionID sdk.SessionId }
		made, err = sdk.SendRequest[struct{ SessionID sdk.SessionId }](s.conn, ctx, sdk.AgentMethodSessionNew, sdk.NewSessionRequest{Cwd: launch.Dir, McpServers: servers})
		s.id = made.SessionID
	}
	if can.LoadSession {
		s.described.Conversation = string(s.id)
	}
	return err
}

// explain makes the connection's errors readable.
func (s *session) explain(err error) error {
	refusal, ok := errors.AsType[*sdk.RequestError](err)
	if !ok {
		return err
	}
	var decoded any
	_ = json.Unmarshal(refusal.Data, &decoded) // there need be none
	data := details(decoded)
	select {
	case <-s.conn.Done():
		// The connection's own errors have this form. Any other was the agent's last answer.
		if strings.HasPrefix(data, "error: ") {
			return errors.New("it has exited")
		}
	default:
	}
	return errors.New(tools.Cause(refusal.Message + "\n" + data))
}

// details returns the data of an error as text. Strings keep their lines, so
// that a stack trace in one can be found.
func details(data any) string {
	switch data := data.(type) {
	case nil:
		return ""
	case map[string]any:
		var lines []string
		for _, name := range slices.Sorted(maps.Keys(data)) {
			if value := details(data[name]); value != "" {
				lines = append(lines, name+": "+value)
			}
		}
		return strings.Join(lines, "\n")
	}
	return fmt.Sprint(data)
}

func (s *session) Describe() agent.Description  { return s.described }
func (s *session) Updates() <-chan agent.Update { return s.updates }

func (s *session) Stop(err error) error {
	s.once.Do(func() { close(s.stopped) })
	return s.program.Stop(err)
}

func (s *session) Prompt(parts []model.Part) {
	request := sdk.PromptRequest{SessionId: s.id}
	for _, part := range parts {
		switch {
		case part.Image == nil:
			request.Prompt = append(request.Prompt, sdk.TextBlock(part.Text))
		case s.images:
			request.Prompt = append(request.Prompt, sdk.ImageBlock(part.Image.Base64(), part.Image.Type))
		default:
			request.Prompt = append(request.Prompt, sdk.TextBlock("[an image, which this agent cannot take]"))
		}
	}
	s.prompted.Store(true)
	go func() {
		type answer struct {
			StopReason string
			Usage      struct{ InputTokens, OutputTokens, CachedReadTokens, CachedWriteTokens int64 }
		}
		got, err := sdk.SendRequest[answer](s.conn, context.Background(), sdk.AgentMethodSessionPrompt, request)
		stop, known := map[string]model.Stop{"end_turn": model.Done, "max_tokens": model.Cut, "max_turn_requests": model.Cut, "refusal": model.Refused}[got.StopReason]
		if err != nil {
			err = s.explain(err)
		} else if !known {
			err = fmt.Errorf("it stopped for the reason %.40q", got.StopReason)
		}
		u := got.Usage
		s.send(agent.Update{End: &agent.End{Stop: stop, Err: err, Usage: belay.Usage{
			InputTokens: u.InputTokens + u.CachedReadTokens + u.CachedWriteTokens, OutputTokens: u.OutputTokens, CacheReadTokens: u.CachedReadTokens, CacheWriteTokens: u.CachedWriteTokens,
		}}})
	}()
}

func (s *session) send(update agent.Update) {
	select {
	case s.updates <- update:
	case <-s.stopped:
	}
}

// handle reads what it needs of each message itself. The SDK's types refuse a
// whole message over a field that an agent spells in its own way.
func (s *session) handle(ctx context.Context, method string, params json.RawMessage) (any, *sdk.RequestError) {
	var message struct {
		Update, ToolCall report
		Options          []option
	}
	_ = json.Unmarshal(params, &message) // a field of another type is skipped
	switch {
	case method == sdk.ClientMethodSessionRequestPermission:
		return sdk.RequestPermissionResponse{Outcome: s.ask(ctx, message.ToolCall, message.Options)}, nil
	case method != sdk.ClientMethodSessionUpdate:
		return nil, sdk.NewMethodNotFound(method)
	case s.prompted.Load():
		for _, event := range s.translate(message.Update) {
			s.send(agent.Update{Event: event})
		}
	default:
		s.replayed.Add(1)
	}
	return nil, nil
}

type option struct {
	OptionID sdk.PermissionOptionId
	Kind     sdk.PermissionOptionKind
}

// ask never allows a call "always", or the next one would go unjudged.
func (s *session) ask(ctx context.Context, r report, options []option) sdk.RequestPermissionOutcome {
	answer := make(chan bool, 1)
	if permission, announcement := s.permission(r); permission == nil {
		answer <- true
	} else {
		if announcement != nil {
			s.send(agent.Update{Event: announcement})
		}
		permission.Answer = func(allowed bool) { answer <- allowed }
		s.send(agent.Update{Permission: permission})
	}
	select {
	case allowed := <-answer:
		wanted := sdk.PermissionOptionKindRejectOnce
		if allowed {
			wanted = sdk.PermissionOptionKindAllowOnce
		}
		if i := slices.IndexFunc(options, func(o option) bool { return o.Kind == wanted }); i >= 0 {
			return sdk.NewRequestPermissionOutcomeSelected(options[i].OptionID)
		}
	case <-ctx.Done():
	}
	return sdk.NewRequestPermissionOutcomeCancelled()
}
