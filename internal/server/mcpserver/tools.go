package mcpserver

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config/permit"
	"github.com/belay/belay/internal/tools"
	"github.com/belay/belay/starter"
)

const defaultHistory = 20

// StartArgs are the arguments of every call that starts a task.
type StartArgs struct {
	Dir            string `json:"dir,omitempty" jsonschema:"The directory to work on. The default is the first that is allowed."`
	IdempotencyKey string `json:"idempotency_key,omitempty" jsonschema:"The same call with the same key again gives the same task."`
}

type delegateInput struct {
	Task     string `json:"task" jsonschema:"All that the agent needs to know. It sees none of your conversation."`
	Profile  string `json:"profile,omitempty" jsonschema:"The kind of agent. The default is the first that is allowed."`
	Verify   string `json:"verify,omitempty" jsonschema:"A command that must succeed. The agent is sent back until it does."`
	Attempts int    `json:"attempts,omitempty" jsonschema:"How many tries to make at once, of which verify picks one."`
	StartArgs
}

// A Task is a task in brief.
type Task struct {
	TaskID string       `json:"task_id"`
	Status belay.Status `json:"status"`
	Reason string       `json:"reason,omitempty"`
}

func taskOf(run belay.Run) Task { return Task{run.ID, run.Status, run.Reason} }

func (s *server) delegate(ctx context.Context, _ *mcp.CallToolRequest, in delegateInput) (*mcp.CallToolResult, Task, error) {
	run, err := s.start(ctx, in)
	return nil, taskOf(run), err
}

func (s *server) start(ctx context.Context, in delegateInput) (_ belay.Run, err error) {
	task := belay.Task{Prompt: in.Task, Attempts: in.Attempts, Profile: s.Given}
	i := slices.IndexFunc(s.Profiles, func(name string) bool { return strings.EqualFold(name, cmp.Or(in.Profile, name)) })
	if i < 0 {
		return belay.Run{}, fmt.Errorf("there is no profile %.100q for you; the profiles are %s", in.Profile, strings.Join(s.Profiles, ", "))
	}
	task.Profile.Name, task.Profile.Verify, task.Profile.Metadata = s.Profiles[i], in.Verify, map[string]string{viaKey: viaValue, profileKey: s.Profiles[i]}
	if s.Given.Network {
		task.Profile.Metadata[networkKey] = "true"
	}
	if len(s.Given.Allow) > 0 {
		task.Profile.Metadata[allowKey] = strings.Join(s.Given.Allow, " ")
	}
	if task.Dir, err = s.dir(in.Dir); err != nil {
		return belay.Run{}, err
	}
	if err := s.mayVerify(task.Profile.Name, in.Verify); err != nil {
		return belay.Run{}, err
	}
	if in.IdempotencyKey != "" {
		task.ID = fmt.Sprintf("k%.6x", sha256.Sum256([]byte(task.Dir+"\x00"+in.IdempotencyKey)))
	}
	run, err := s.client.Start(ctx, task)
	if errors.Is(err, starter.ErrIDTaken) {
		err = fmt.Errorf("the idempotency key belongs to another task, %s; choose another key", task.ID)
	}
	return run, err
}

// mayVerify keeps the caller from running, as a check, what the agent would have to ask for.
func (s *server) mayVerify(name, command string) error {
	p, err := s.client.Profile(name)
	if err != nil || command == "" {
		return err
	}
	policy, err := permit.New(p.Permissions)
	arguments := tools.Arguments("command", command)
	switch {
	case p.Verify != "":
		return fmt.Errorf("the profile %s has a verify command of its own; leave verify out", name)
	case !text.MatchAny(p.Tools, "bash") || len(p.Hooks.BeforeTool) > 0 || policy.Judge("bash", arguments, permit.Place{Top: "/workspace"}).Decision != permit.Allow:
		return fmt.Errorf("the profile %s does not allow that command, so it cannot be verify", name)
	}
	return err
}

type auditInput struct {
	URL   string `json:"url" jsonschema:"The address of the page, or the path of an HTML file in the directory."`
	Serve string `json:"serve,omitempty" jsonschema:"The command that serves the page, if you know it."`
	Focus string `json:"focus,omitempty" jsonschema:"What to look at most."`
	StartArgs
	WaitArg
}

func (s *server) audit(ctx context.Context, req *mcp.CallToolRequest, in auditInput) (*mcp.CallToolResult, *status, error) {
	if strings.TrimSpace(in.URL) == "" {
		return nil, nil, errors.New("the url is empty")
	}
	prompt := "Audit this page: " + in.URL
	if in.Serve != "" {
		prompt += "\nThis command serves it: " + in.Serve
	}
	if in.Focus != "" {
		prompt += "\nLook most at: " + in.Focus
	}
	run, err := s.start(ctx, delegateInput{Task: prompt, Profile: auditProfile, StartArgs: in.StartArgs})
	if err != nil {
		return nil, nil, err
	}
	return s.status(ctx, req, statusInput{TaskArg: TaskArg{run.ID}, WaitArg: in.WaitArg})
}

// TaskArg is the argument of every call about a task.
type TaskArg struct {
	TaskID string `json:"task_id" jsonschema:"The id that delegate returned."`
}

type sendInput struct {
	TaskArg
	Message        string `json:"message" jsonschema:"The answer, or the message."`
	RequestID      string `json:"request_id,omitempty" jsonschema:"The question that this answers. The default is the one that is open, if any."`
	Interrupt      bool   `json:"interrupt,omitempty" jsonschema:"Cut the step in flight short. The message is then no answer."`
	IdempotencyKey string `json:"idempotency_key,omitempty" jsonschema:"The same message with the same key again does nothing. It is then an answer only with request_id."`
}

func (s *server) send(ctx context.Context, _ *mcp.CallToolRequest, in sendInput) (*mcp.CallToolResult, Task, error) {
	run, err := s.find(ctx, in.TaskID)
	if err != nil {
		return nil, Task{}, err
	}
	if err := s.maySteer(run); err != nil {
		return nil, Task{}, err
	}
	// A repeat of a message must not pass for the answer to a question that has come since.
	if i := slices.IndexFunc(run.Requests, func(r belay.InputRequested) bool { return r.Kind == belay.Question }); i >= 0 && !in.Interrupt && in.IdempotencyKey == "" {
		in.RequestID = cmp.Or(in.RequestID, run.Requests[i].ID)
	}
	if in.RequestID != "" {
		run, err = s.client.Answer(ctx, run.ID, in.RequestID, in.Message) // which approves nothing
	} else {
		run, err = s.client.Send(ctx, run.ID, starter.Message{Text: in.Message, Interrupt: in.Interrupt, Key: in.IdempotencyKey})
	}
	return nil, taskOf(run), err
}

// maySteer refuses a task that another server started, with more than this one allows.
func (s *server) maySteer(run belay.Run) error {
	switch {
	case run.IsChild():
		return fmt.Errorf("%s is a child; send to the task that it works for", run.ID)
	case !slices.Contains(s.Profiles, run.Metadata[profileKey]), run.Metadata[networkKey] != "" && !s.Given.Network,
		hosts.Of(strings.Fields(run.Metadata[allowKey])...).Beyond(hosts.Of(s.Given.Allow...)) != nil:
		return fmt.Errorf("the task %s was started with a profile or a network that you are not allowed", run.ID)
	}
	return nil
}

func (s *server) cancel(ctx context.Context, _ *mcp.CallToolRequest, in TaskArg) (*mcp.CallToolResult, Task, error) {
	run, err := s.find(ctx, in.TaskID)
	if err == nil {
		run, err = s.client.Cancel(ctx, run.ID)
	}
	if err == nil {
		run, err = s.await(ctx, run, 30*time.Second)
	}
	return nil, taskOf(run), err
}

type historyInput struct {
	Limit  int          `json:"limit,omitempty" jsonschema:"How many to list. The default is 20."`
	Status belay.Status `json:"status,omitempty" jsonschema:"List only the tasks with this status."`
}

type history struct {
	Tasks []pastTask `json:"tasks"`
}

type pastTask struct {
	Task
	Prompt   string           `json:"task"`
	Dir      string           `json:"dir"`
	Profile  string           `json:"profile"`
	Created  time.Time        `json:"created"`
	Spend    belay.Usage      `json:"spend"`
	Feedback []belay.Feedback `json:"feedback,omitempty"`
}

func (s *server) history(ctx context.Context, _ *mcp.CallToolRequest, in historyInput) (*mcp.CallToolResult, history, error) {
	runs, err := s.tasks(ctx)
	runs = slices.DeleteFunc(runs, func(run belay.Run) bool { return in.Status != "" && run.Status != in.Status })
	h := history{[]pastTask{}}
	for _, run := range runs[:min(len(runs), cmp.Or(max(in.Limit, 0), defaultHistory))] {
		feedback, feedbackErr := s.client.Feedback(ctx, run.ID)
		h.Tasks, err = append(h.Tasks, pastTask{taskOf(run), run.Task, run.Dir, run.Profile, run.Created, run.Usage, feedback}), cmp.Or(err, feedbackErr)
	}
	return nil, h, err
}

type feedbackInput struct {
	TaskArg
	On     string `json:"on,omitempty" jsonschema:"delegation (the default), artifact or outcome."`
	Ref    string `json:"ref,omitempty" jsonschema:"Which artifact or outcome, such as a file's path."`
	Rating int    `json:"rating" jsonschema:"From 1, useless, to 5, just right."`
	Notes  string `json:"notes,omitempty"`
}

type recorded struct {
	// Count is how much feedback the task now has.
	Count int `json:"count"`
}

func (s *server) feedback(ctx context.Context, _ *mcp.CallToolRequest, in feedbackInput) (*mcp.CallToolResult, recorded, error) {
	run, err := s.find(ctx, in.TaskID)
	if err == nil {
		err = s.client.AddFeedback(ctx, run.ID, belay.Feedback{On: cmp.Or(strings.ToLower(in.On), "delegation"), Ref: in.Ref, Rating: in.Rating, Notes: in.Notes})
	}
	if err != nil {
		return nil, recorded{}, err
	}
	all, err := s.client.Feedback(ctx, run.ID)
	return nil, recorded{len(all)}, err
}
