package run

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hosts"
)

// A Spec is a task as it was accepted, with every default filled in.
type Spec struct {
	ResolvedProfile
	// Revision counts the times that the profile has been replaced.
	Revision int `json:"revision,omitempty"`
	// Delegates holds the profiles that children may have, by name.
	Delegates map[string]ResolvedProfile `json:"delegates,omitempty"`
	// Bounds holds what each run above a child allows.
	Bounds []Bound `json:"bounds,omitempty"`
	// Former holds the secrets of the profiles that the run has had before, which are still masked.
	Former   Bound     `json:"former,omitzero"`
	Attempts []Attempt `json:"attempts,omitempty"`

	// VerifiesFirst has the verify command also run before turn 1.
	VerifiesFirst bool `json:"verifies_first,omitempty"`
	// NotStarted marks a run that only records why its task could not be started.
	NotStarted bool `json:"not_started,omitempty"`

	// Repo is the URL that the files were cloned from, if they were.
	Repo string `json:"repo,omitempty"`
	// Origin is the URL that an uploaded checkout was cloned from.
	Origin string `json:"origin,omitempty"`
	// Commit is what was checked out at the start, if anything.
	Commit string `json:"commit,omitempty"`
	Git    Git    `json:"git,omitzero"`
	// Path is the top of the user's directory, and WorkDir is where in it
	// commands start.
	Path    string `json:"path"`
	WorkDir string `json:"work_dir"`
	// Base is the snapshot of the user's directory. Changes are measured from it.
	Base string `json:"base"`
	// Ignore holds the rules of .belayignore. They are fixed for the run: if
	// the agent could add one, files would seem to have been deleted.
	Ignore   string `json:"ignore,omitempty"`
	MaxBytes int64  `json:"max_bytes,omitempty"`

	// Withheld lists, for the model, the credentials that were left out of Base.
	Withheld string `json:"withheld,omitempty"`

	// OwnCache names the build cache of a run that may not write to the shared one, if
	// setup may put there what its forks and children need too.
	OwnCache string `json:"own_cache,omitempty"`
	// UserCache names the one that a member's runs have in place of the shared one.
	UserCache string `json:"user_cache,omitempty"`

	// Excludes holds the user's global gitignore.
	Excludes string `json:"excludes,omitempty"`

	// Root is the snapshot of the image's files, if there is an image.
	Root string `json:"root,omitempty"`
	// User is that image's USER.
	User string `json:"user,omitempty"`
	// MachineImage names what the run's machine is made from, in an environment that makes one. There is then no Root.
	MachineImage string `json:"machine_image,omitempty"`
	// Env holds the user's PATH and toolchain settings, or else the image's.
	// In a cluster it is null, which stands for the worker's.
	Env []string `json:"env"`
	// UsersEnv holds the user's where Env has an image's, for the sake of their proxy, mirrors and certificates.
	UsersEnv []string `json:"users_env,omitempty"`
	// Overview tells the model of the date and the files at the start.
	Overview string `json:"overview,omitempty"`
	// Instructions holds the repository's instructions for agents.
	Instructions string `json:"instructions,omitempty"`
}

// An Attempt says how one differs from its run.
type Attempt struct {
	Model string `json:"model,omitempty"`
	Agent string `json:"agent,omitempty"`
}

// A Bound is a parent's limit on the calls of its children.
type Bound struct {
	Tools       []string          `json:"tools,omitempty"`
	Permissions belay.Permissions `json:"permissions,omitzero"`
	// Secrets may be in the files that a child gets, and are masked for it too.
	Secrets     []string `json:"secrets,omitempty"`
	SecretFiles []string `json:"secret_files,omitempty"`
	// Allow holds the hosts that it may reach even at an address that is not public.
	Allow []string `json:"allow,omitempty"`
}

// A ResolvedProfile is a profile, with what it names stored.
type ResolvedProfile struct {
	Profile belay.Profile `json:"profile"`
	// Skills lists the profile's skills. Library is the snapshot that holds a
	// folder for each, under its name.
	Skills  []Skill `json:"skills,omitempty"`
	Library string  `json:"library,omitempty"`
}

// A Skill is a folder of instructions that the model loads when it needs them.
type Skill struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}

// Libraries returns the snapshots of all the skills that the run or a child may have.
func (s Spec) Libraries() []string {
	all := []string{s.Library}
	for _, delegate := range s.Delegates {
		all = append(all, delegate.Library)
	}
	return all
}

// Started returns the event that opens the log of a run with this spec.
func (s Spec) Started(r belay.Run) belay.RunStarted {
	p := s.Profile
	return belay.RunStarted{Task: r.Task, Dir: r.Dir, Model: p.Model, Agent: p.Agent, Environment: p.Environment, Network: p.Network, Allow: hosts.Allowed(p).Beyond(nil)}
}

// RootIn returns the snapshot of the root that commands have in a state, or "".
func (s Spec) RootIn(state State) string { return cmp.Or(state.Root, s.Root) }

// Source names where the files came from. Runs of one source share build caches.
func (s Spec) Source() string { return cmp.Or(s.Repo, s.Path) }

// AllBounds returns every limit on the run's calls, its own last.
func (s Spec) AllBounds() []Bound {
	p := s.Profile
	return append(slices.Clip(s.Bounds), Bound{p.Tools, p.Permissions, p.Secrets, p.SecretFiles, hosts.Allowed(p).Beyond(nil)})
}

// AllSecrets returns the secrets of the run, and of every run above it.
func (s Spec) AllSecrets() (names []string) {
	for _, bound := range s.AllBounds() {
		names = append(names, bound.Secrets...)
	}
	return names
}

// AllSecretFiles returns the paths of every secret file whose values may be in the run's files or conversation.
func (s Spec) AllSecretFiles() (paths []string) {
	for _, bound := range append(s.AllBounds(), s.Former) {
		for _, name := range bound.SecretFiles {
			paths = append(paths, filepath.Join(s.Path, name))
		}
	}
	return paths
}

// Frozen says why a run in a state may not change its files, or "".
func (s Spec) Frozen(state State) string {
	switch {
	case s.Profile.ReadOnly:
		return "this run is read-only"
	case s.Profile.PlanFirst && state.Planned <= s.Revision:
		return "no file may change until the user has approved a plan through approve_plan"
	}
	return ""
}
