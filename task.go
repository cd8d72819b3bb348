package belay

import (
	"cmp"
	"time"
)

// A Task is what is asked of an agent.
type Task struct {
	// ID names the run, and makes starting it idempotent: the same task with
	// the same id is one run. It has up to 100 letters, digits, dots, dashes
	// and underscores. The default is a random id.
	ID string `json:"id,omitempty"`

	// Prompt is the first message to the model: UTF-8, at most 16 MiB.
	Prompt string `json:"prompt,omitempty"`

	// Images are shown to the model with the prompt. Each is the content of a
	// PNG, JPEG, GIF or WebP file, and there may be 20. A large one is scaled down.
	Images [][]byte `json:"images,omitempty"`

	// Dir is the directory that the run works on a copy of. Inside a git
	// checkout the whole checkout is copied, and commands start in Dir. The
	// default is the current directory.
	Dir string `json:"dir,omitempty"`

	// Repo is the URL of a git repository to clone, in place of Dir. Ref is the
	// branch, tag or commit to check out, by default the repository's HEAD.
	Repo string `json:"repo,omitempty"`
	Ref  string `json:"ref,omitempty"`

	// Upload names files that were uploaded, in place of Dir.
	Upload string `json:"upload,omitempty"`

	// Repos and Dirs make the task a batch, with one run for each.
	Repos []string `json:"repos,omitempty"`
	Dirs  []string `json:"dirs,omitempty"`
	// Parallel is how many runs of a batch are open at once. The default is 4.
	Parallel int `json:"parallel,omitempty"`
	// Budget, in US dollars, is shared out among the runs of a batch as their limits on cost.
	Budget float64 `json:"budget,omitempty"`

	// Issue is the URL of an issue at a forge. Its text follows the prompt, which
	// may then be empty, and its repository is the default.
	Issue string `json:"issue,omitempty"`
	// PullRequest has the run's work pushed and opened as a draft once it completes, and has the run follow that.
	PullRequest bool `json:"pr,omitempty"`

	// Labels are kept with the run, to find it by.
	Labels map[string]string `json:"labels,omitempty"`

	// Attempts is how many tries to make at once, up to 32. The profile's Verify
	// picks the one whose work becomes the run's. AttemptModels and AttemptAgents,
	// if set, hold those that the attempts take in turn.
	Attempts      int      `json:"attempts,omitempty"`
	AttemptModels []string `json:"attempt_models,omitempty"`
	AttemptAgents []string `json:"attempt_agents,omitempty"`

	// File is the path of a task file in YAML. The other fields override it.
	File string `json:"-"`

	// Queue names the worker that executes the run. The default is the server's own.
	Queue string `json:"queue,omitempty"`

	Profile Profile `json:"profile,omitzero"`
	// Limits replaces each of the profile's limits that it sets.
	Limits Limits `json:"limits,omitzero"`
}

// Limits stop a run that has spent enough. Zero means no limit.
type Limits struct {
	// Turns is the number of turns that the run may take.
	Turns int `json:"turns,omitempty"`
	// Tokens counts input and output, with those of discarded attempts.
	Tokens int64 `json:"tokens,omitempty"`
	// CostUSD needs a model with a price. Like Tokens, it is checked before each model call.
	CostUSD float64 `json:"cost_usd,omitempty"`
	// Time leaves out the time that the run had ended or waited for a person.
	// It cuts short the call in flight.
	Time time.Duration `json:"time,omitempty"`
}

// Or returns l, with each limit that it leaves unset taken from other.
func (l Limits) Or(other Limits) Limits {
	return Limits{cmp.Or(l.Turns, other.Turns), cmp.Or(l.Tokens, other.Tokens), cmp.Or(l.CostUSD, other.CostUSD), cmp.Or(l.Time, other.Time)}
}
