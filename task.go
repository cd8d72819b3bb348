package belay

import "time"

// A Task is what is asked of an agent.
type Task struct {
	// ID names the run, and makes starting it idempotent: the same task with
	// the same id is one run. It has up to 100 letters, digits, dots, dashes
	// and underscores. The default is a random id.
	ID string `json:"id,omitempty"`

	// Prompt is the first message to the model: UTF-8, at most 16 MiB.
	Prompt string `json:"prompt,omitempty"`

	// Images are shown to the model with the prompt. Each is the content of a
	// PNG, JPEG, GIF or WebP file of at most 3.75 MiB, and there may be 20.
	Images [][]byte `json:"images,omitempty"`

	// Dir is the directory that the run works on a copy of. Inside a git
	// checkout the whole checkout is copied, and commands start in Dir. The
	// default is the current directory.
	Dir string `json:"dir,omitempty"`

	// Repo is the URL of a git repository to clone, in place of Dir. Ref is the
	// branch, tag or commit to check out, by default the repository's HEAD.
	Repo string `json:"repo,omitempty"`
	Ref  string `json:"ref,omitempty"`

	Profile Profile `json:"profile"`
	Limits  Limits  `json:"limits"`
}

// A Profile is how an agent is set up.
type Profile struct {
	// Name labels the profile in listings. The default is "default".
	Name string `json:"name,omitempty"`

	// Model is PROVIDER/NAME. The default is BELAY_MODEL, then the config
	// file's model, then a model of the provider whose key is set.
	Model string `json:"model,omitempty"`

	// Fallback is a model that takes any call for which Model is unavailable.
	// The default is the config file's fallback, or none.
	Fallback string `json:"fallback,omitempty"`

	// Environment names where commands run. The default is the config file's
	// environment, then "sandbox".
	Environment string `json:"environment,omitempty"`

	// Network lets commands in an isolated environment reach the network.
	Network bool `json:"network,omitempty"`

	// Image is an OCI image to use as the environment's root: a name in a
	// registry, or the path of a tarball. It is pinned when the run starts.
	Image string `json:"image,omitempty"`

	// Setup holds commands that run once, with the network, before turn 1.
	Setup []string `json:"setup,omitempty"`

	// OnInterrupt says what becomes of a tool call that a crash cut short. By
	// default it is rerun if its effects are confined to the workspace, and
	// reported otherwise.
	OnInterrupt InterruptPolicy `json:"on_interrupt,omitempty"`
}

// An InterruptPolicy says what follows the rollback of an interrupted call.
type InterruptPolicy string

// The interrupt policies.
const (
	// Rerun runs the call again.
	Rerun InterruptPolicy = "rerun"
	// Report tells the model that the call's outcome elsewhere is unknown.
	Report InterruptPolicy = "report"
)

// Limits stop a run that has spent enough. Zero means no limit.
type Limits struct {
	// Turns is the number of turns that the run may take.
	Turns int `json:"turns,omitempty"`
	// Tokens counts input and output, and CostUSD needs a model with a price.
	// Both count discarded attempts, and are checked before each model call.
	Tokens  int64   `json:"tokens,omitempty"`
	CostUSD float64 `json:"cost_usd,omitempty"`
	// Time leaves out the time that the run had ended or waited for a person.
	// It cuts short the call in flight.
	Time time.Duration `json:"time,omitempty"`
}
