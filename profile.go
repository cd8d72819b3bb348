package belay

import (
	"encoding/json"
	"time"
)

// A Profile is how an agent is set up. A run keeps the one that it started
// with, whatever becomes of the files that it was read from.
type Profile struct {
	// Name is the stored profile that the other fields add to: one that ships,
	// one in the home's profiles directory, or the path of a file. The default
	// is "default".
	Name string `json:"name,omitempty"`
	// Description tells people, and agents that delegate, what the profile is for.
	Description string `json:"description,omitempty"`

	// Model is PROVIDER/NAME. The default is BELAY_MODEL, then the config
	// file's model, then a model of the provider whose key is set.
	Model string `json:"model,omitempty"`
	// Fallback is a model that takes any call for which Model is unavailable.
	// The default is the config file's fallback, or none.
	Fallback string `json:"fallback,omitempty"`
	// Effort is how hard the model thinks: none, minimal, low, medium, high, xhigh
	// or max. A model gets the nearest that it has. The default is the model's own.
	Effort string `json:"effort,omitempty"`
	// Agent names an outside agent to do the work: claude, codex, gemini,
	// opencode, or one of Agents. The default is Belay's own loop.
	Agent string `json:"agent,omitempty"`
	// Agents adds agents by name, or amends those that Belay knows.
	Agents map[string]Agent `json:"agents,omitempty"`
	// OwnLogin has the agent reach its model by itself, with Network and Secrets,
	// and not through Belay's gateway.
	OwnLogin bool `json:"own_login,omitempty"`
	// System replaces Belay's system prompt.
	System string `json:"system,omitempty"`
	// Instructions are added to the system prompt.
	Instructions string `json:"instructions,omitempty"`

	// Tools names the tools that the model is offered, with * for any
	// characters. The default is all.
	Tools []string `json:"tools,omitempty"`
	// Permissions say which calls run. The default is all.
	Permissions Permissions `json:"permissions,omitzero"`
	// ReadOnly rolls back any call that changes the git repository, or a file which git does not ignore.
	ReadOnly bool `json:"read_only,omitempty"`
	// PlanFirst is ReadOnly until a person has approved a plan.
	PlanFirst bool `json:"plan_first,omitempty"`
	// MCPServers holds servers by name. The model sees their tools as NAME__TOOL.
	MCPServers map[string]MCPServer `json:"mcp_servers,omitempty"`
	// Skills holds folders with a SKILL.md, or folders of such folders.
	Skills []string `json:"skills,omitempty"`
	// Commands holds prompts by name. A task whose prompt is "/NAME words" gets
	// that one, with the words in the place of $ARGUMENTS.
	Commands map[string]string `json:"commands,omitempty"`
	// Browser offers the tools browser and report_finding, which need Chromium.
	Browser bool `json:"browser,omitempty"`
	// Delegates names the profiles that the model may delegate to, beside its own.
	Delegates []string `json:"delegates,omitempty"`
	// DelegateTime bounds a child whose profile sets no time. The default is an hour.
	DelegateTime time.Duration `json:"delegate_time,omitempty"`

	// Environment names where commands run. The default is the config file's
	// environment, then "sandbox".
	Environment string `json:"environment,omitempty"`
	// Network lets commands in the sandbox reach any public address.
	Network bool `json:"network,omitempty"`
	// Allow lets them reach hosts, each like example.com, *.example.com:443 or
	// localhost:5432. The word packages stands for the package registries.
	Allow []string `json:"allow,omitempty"`
	// Resources bound what commands may use.
	Resources Resources `json:"resources,omitzero"`
	// Services holds, by name, the commands that keep running beside the agent's.
	Services map[string]Service `json:"services,omitempty"`
	// Image is an OCI image to use as the environment's root: a name in a
	// registry, or the path of a tarball. It is pinned when the run starts.
	Image string `json:"image,omitempty"`
	// Files are added to the workspace at the start, and count as no change.
	Files []File `json:"files,omitempty"`
	// Mounts show commands more of the worker's files.
	Mounts []Mount `json:"mounts,omitempty"`
	// Env holds variables for commands. They are stored with the run.
	Env map[string]string `json:"env,omitempty"`
	// Secrets names variables of the worker's that commands get. Their values
	// are never stored, and are masked in output.
	Secrets []string `json:"secrets,omitempty"`
	// SecretHosts binds some of those to hosts, and allows the hosts. Commands get a placeholder
	// for such a secret, which becomes its value only in requests to them.
	SecretHosts map[string][]string `json:"secret_hosts,omitempty"`
	// SecretFiles names files in the run's directory, from its top, that commands
	// can read. They are never stored, and the values in them are masked in output.
	SecretFiles []string `json:"secret_files,omitempty"`
	// Setup holds commands that run once, with every public address, before turn 1.
	Setup []string `json:"setup,omitempty"`
	// OnInterrupt says what becomes of a tool call that a crash cut short. By
	// default it is rerun if its effects are confined to the workspace, and
	// reported otherwise.
	OnInterrupt InterruptPolicy `json:"on_interrupt,omitempty"`

	// OutputSchema is a JSON Schema that the final answer must match.
	OutputSchema json.RawMessage `json:"output_schema,omitempty"`
	// CheckFinish asks the model, once it has answered, whether the task is done,
	// and has it go on if it is not. The default is the config file's, or true.
	CheckFinish *bool `json:"check_finish,omitempty"`
	// RequireChange sends back an agent that stops with no file changed.
	RequireChange bool `json:"require_change,omitempty"`
	// Verify is a command that must succeed before the run completes.
	Verify string `json:"verify,omitempty"`
	// Protect holds paths or patterns, from where commands start, that Verify sees as they were
	// at the start. So does any script that it names, unless that is here with a ! before it.
	Protect []string `json:"protect,omitempty"`
	// Hooks are commands that run at set moments.
	Hooks Hooks `json:"hooks,omitzero"`
	// MaxSendBacks is how often an agent that has stopped is sent back before the
	// run fails. The default is 3, and -1 fails it at the first objection.
	MaxSendBacks int `json:"max_send_backs,omitempty"`
	// Notify is told when the run waits for a person, and when it ends. The
	// default is the config file's.
	Notify Notify `json:"notify,omitzero"`

	// Limits stop a run that has spent enough.
	Limits Limits `json:"limits,omitzero"`
	// Metadata is kept with the run, for your own use.
	Metadata map[string]string `json:"metadata,omitempty"`
	// Confidential keeps prompts, commands and paths out of Temporal.
	Confidential bool `json:"confidential,omitempty"`
}

// Permissions hold rules, each TOOL or TOOL(PATTERN). A rule with a pattern
// beats one without. Among equals, deny beats ask, which beats allow.
type Permissions struct {
	// Allow holds the rules for calls that run.
	Allow []string `json:"allow,omitempty"`
	// Ask holds the rules for calls that wait for a person.
	Ask []string `json:"ask,omitempty"`
	// Deny holds the rules for calls that are refused.
	Deny []string `json:"deny,omitempty"`
}

// An MCPServer offers tools. It has a Command or a URL.
type MCPServer struct {
	// Command is a program that speaks MCP on its standard input and output.
	Command string `json:"command,omitempty"`
	// Args are the program's arguments.
	Args []string `json:"args,omitempty"`
	// InheritEnv names variables of the worker's that the program gets, if they are set.
	InheritEnv []string `json:"inherit_env,omitempty"`
	// Env holds more variables, which win over the rest.
	Env map[string]string `json:"env,omitempty"`
	// Workspace runs the program in the run's environment, on its files. By
	// default it runs on the worker, unconfined, and sees none of them.
	Workspace bool `json:"workspace,omitempty"`

	// URL is the address of a server that speaks streamable HTTP.
	URL string `json:"url,omitempty"`
	// Headers go with every request. There and in URL, $NAME is a secret.
	Headers map[string]string `json:"headers,omitempty"`

	// Timeout bounds one call. The default is 10 minutes.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Optional has the run go on without the server if it cannot be reached. By default the run fails.
	Optional bool `json:"optional,omitempty"`
}

// A Service is a command that keeps running, such as a database. It starts
// after setup, and again whenever the environment does.
type Service struct {
	// Run is the command line.
	Run string `json:"run"`
	// Ready is a command line that succeeds once the service can be used. By default nothing waits for it.
	Ready string `json:"ready,omitempty"`
	// Timeout bounds the wait for that. The default is a minute.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// A File is added to a workspace.
type File struct {
	// Path is relative to the top of the workspace.
	Path string `json:"path"`
	// From is a file or a directory to copy.
	From string `json:"from,omitempty"`
	// Content is the file's text, in place of From.
	Content string `json:"content,omitempty"`
}

// A Mount shows commands a file or a directory of the worker's.
type Mount struct {
	// From is the path on the worker.
	From string `json:"from"`
	// To is where commands see it. The default is From.
	To string `json:"to,omitempty"`
	// Writable lets commands change it. No rollback undoes that.
	Writable bool `json:"writable,omitempty"`
}

// Hooks holds the commands for each [Moment]. Each gets an [Occasion] as JSON
// on its standard input. If it fails, its output is its feedback.
type Hooks struct {
	// Start runs before turn 1. A failure fails the run.
	Start []HookCommand `json:"start,omitempty"`
	// BeforeTool runs before a call. A failure refuses the call.
	BeforeTool []HookCommand `json:"before_tool,omitempty"`
	// AfterTool runs after a call. A failure is added to its result.
	AfterTool []HookCommand `json:"after_tool,omitempty"`
	// Finish runs when the model stops. A failure sends the agent back.
	Finish []HookCommand `json:"finish,omitempty"`
}

// A HookCommand is a hook that a shell runs.
type HookCommand struct {
	// Run is the command line.
	Run string `json:"run"`
	// Host runs it on the worker, unconfined, and not in the run's environment.
	Host bool `json:"host,omitempty"`
	// Tools names the tools that a hook around calls is for. The default is all.
	Tools []string `json:"tools,omitempty"`
	// Timeout bounds the command. The default is an hour.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Notify says whom to tell. Each gets the run as JSON.
type Notify struct {
	// Command is a command line to run on the worker.
	Command string `json:"command,omitempty"`
	// URL is a webhook to post to. In it, $NAME is a secret.
	URL string `json:"url,omitempty"`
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
