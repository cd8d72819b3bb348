package api

import (
	"context"
	"encoding/json"
	"net/http"
	"path/filepath"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/profile"
	"github.com/belay/belay/internal/server/auth"
)

// Settings are what a task may say beside its prompt. They follow the main flags of `belay run`.
type Settings struct {
	Dir         string `json:"dir,omitempty" doc:"An absolute path on the server. With no dir, repo or upload, the run starts with no files"`
	Repo        string `json:"repo,omitempty" doc:"A git repository for the server to clone"`
	Ref         string `json:"ref,omitempty"`
	Upload      string `json:"upload,omitempty" doc:"The id of an upload"`
	Issue       string `json:"issue,omitempty" doc:"The URL of an issue, whose repository is the default"`
	PullRequest bool   `json:"pr,omitempty" doc:"Open a pull request, and follow it"`

	Profile       string            `json:"profile,omitempty" doc:"A stored profile, which the other fields add to"`
	Model         string            `json:"model,omitempty" doc:"PROVIDER/NAME"`
	Fallback      string            `json:"fallback,omitempty"`
	Effort        string            `json:"effort,omitempty" doc:"none, minimal, low, medium, high, xhigh or max"`
	Agent         string            `json:"agent,omitempty"`
	Instructions  string            `json:"instructions,omitempty" doc:"Added to the system prompt"`
	Permissions   belay.Permissions `json:"permissions,omitzero"`
	OutputSchema  json.RawMessage   `json:"output_schema,omitempty" doc:"A JSON Schema that the answer must match"`
	Verify        string            `json:"verify,omitempty" doc:"A command that must succeed"`
	Protect       []string          `json:"protect,omitempty" doc:"Paths that it sees as they were at the start"`
	RequireChange bool              `json:"require_change,omitempty"`
	Attempts      int               `json:"attempts,omitempty"`
	AttemptModels []string          `json:"attempt_models,omitempty"`
	AttemptAgents []string          `json:"attempt_agents,omitempty"`

	Environment string   `json:"environment,omitempty"`
	Network     bool     `json:"network,omitempty"`
	Allow       []string `json:"allow,omitempty" doc:"Hosts that commands may reach"`
	Image       string   `json:"image,omitempty"`
	Setup       []string `json:"setup,omitempty"`
	Secrets     []string `json:"secrets,omitempty" doc:"Names of the worker's variables, each as NAME or NAME@HOST"`
	Queue       string   `json:"queue,omitempty"`

	Resources belay.Resources    `json:"resources,omitzero"`
	Services  map[string]Service `json:"services,omitempty"`
	Limits    Limits             `json:"limits,omitzero"`
	Metadata  map[string]string  `json:"metadata,omitempty"`
	Labels    map[string]string  `json:"labels,omitempty"`
}

// A Service is a [belay.Service], with a time as people write it.
type Service struct {
	Run     string   `json:"run"`
	Ready   string   `json:"ready,omitempty"`
	Timeout duration `json:"timeout,omitempty" doc:"Like 90s"`
}

// Limits are [belay.Limits], with a time as people write it.
type Limits struct {
	Turns   int      `json:"turns,omitempty"`
	Tokens  int64    `json:"tokens,omitempty"`
	CostUSD float64  `json:"cost_usd,omitempty"`
	Time    duration `json:"time,omitempty" doc:"Like 90m or 8h"`
}

func (l Limits) limits() belay.Limits {
	return belay.Limits{Turns: l.Turns, Tokens: l.Tokens, CostUSD: l.CostUSD, Time: time.Duration(l.Time)}
}

type duration time.Duration

func (d *duration) UnmarshalText(written []byte) error {
	parsed, err := time.ParseDuration(string(written))
	*d = duration(parsed)
	return err
}

// A Task is what is asked of an agent.
type Task struct {
	Prompt string   `json:"prompt,omitempty" doc:"Needed, unless there is an issue"`
	Images [][]byte `json:"images,omitempty" doc:"Shown to the model with the prompt"`
	ID     string   `json:"id,omitempty" doc:"The run's id. The same task with the same id is one run"`
	Settings
}

func (s *server) start(ctx context.Context, t Task) (_ belay.Run, err error) {
	if t.Dir != "" && !filepath.IsAbs(t.Dir) {
		return belay.Run{}, belay.Invalid("dir must be an absolute path on the server")
	}
	if t.Dir+t.Repo+t.Upload+t.Issue == "" {
		if t.Upload, err = auth.Client(ctx).Upload(ctx, http.NoBody); err != nil {
			return belay.Run{}, err
		}
	}
	task := belay.Task{
		ID: t.ID, Prompt: t.Prompt, Images: t.Images, Dir: t.Dir, Repo: t.Repo, Ref: t.Ref, Upload: t.Upload, Issue: t.Issue, PullRequest: t.PullRequest,
		Attempts: t.Attempts, AttemptModels: t.AttemptModels, AttemptAgents: t.AttemptAgents, Queue: t.Queue, Labels: t.Labels, Limits: t.Limits.limits(),
		Profile: belay.Profile{
			Name: t.Profile, Model: t.Model, Fallback: t.Fallback, Effort: t.Effort, Agent: t.Agent, Instructions: t.Instructions, Permissions: t.Permissions,
			OutputSchema: t.OutputSchema, Verify: t.Verify, Protect: t.Protect, Environment: t.Environment, Network: t.Network, Image: t.Image,
			RequireChange: t.RequireChange, Setup: t.Setup, Allow: t.Allow, Resources: t.Resources, Metadata: t.Metadata,
		},
	}
	for _, written := range t.Secrets {
		profile.AddSecret(&task.Profile, written)
	}
	services := map[string]belay.Service{}
	for name, service := range t.Services {
		services[name], task.Profile.Services = belay.Service{Run: service.Run, Ready: service.Ready, Timeout: time.Duration(service.Timeout)}, services
	}
	return auth.Client(ctx).Start(ctx, task)
}
