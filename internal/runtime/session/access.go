package session

import (
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/config/permit"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/egress"
)

// Access says what the commands in a workspace get.
type Access struct {
	// Network opens every public address, whatever the profile says.
	Network bool
	// Secrets gives them the profile's secrets and secret files.
	Secrets bool
	// ReadOnly keeps them from changing anything that other runs see.
	ReadOnly bool
	// Hidden is as in [belay.WorkspaceSpec].
	Hidden []string
	// Root is the snapshot of the image, if there is one, and Installs says that they may change it.
	Root     string
	Installs bool
}

// AccessIn returns what commands get while the run is in a state. Approved says that a person
// has approved the call, which then sees the files that need that.
func (s *Settings) AccessIn(state run.State, approved bool) Access {
	access := Access{Network: s.Spec.Profile.Network, Secrets: true, ReadOnly: s.Spec.Frozen(state) != "", Root: s.Spec.RootIn(state)}
	if s.InSetup(state) {
		access.Network, access.Installs = true, access.Root+s.Spec.MachineImage != ""
		return access
	}
	for _, policy := range s.Policies {
		access.Hidden = append(access.Hidden, policy.Unreadable(s.Spec.Path, approved)...)
	}
	return access
}

// InSetup reports whether a run in a state has setup commands left to run.
func (s *Settings) InSetup(state run.State) bool { return state.SetUp < len(s.Spec.Profile.Setup) }

// Offline reports whether the profile gives commands no network at all.
func (s *Settings) Offline() bool { return s.Capabilities.Isolated && !hosts.Online(s.Spec.Profile) }

// Confined reports whether the profile keeps commands from some of the public network.
func (s *Settings) Confined() bool { return s.Capabilities.Isolated && !s.Spec.Profile.Network }

// Place says where the paths in the run's calls lead.
func (s *Session) Place() permit.Place {
	return permit.Place{Top: s.Paths().Top, WorkDir: s.Spec.WorkDir}
}

// newProxy returns the way out of a workspace with some access. The caller closes it.
func newProxy(spec run.Spec, access Access, journal *egress.Journal) *egress.Proxy {
	p := spec.Profile
	policy := egress.Policy{Public: access.Network || p.Network, Allow: hosts.Allowed(p), Env: slices.Concat(hostenv.ProxyLogins(), usersEnv(spec))}
	for _, above := range spec.Bounds {
		policy.Above = append(policy.Above, hosts.Of(above.Allow...))
	}
	for name, bound := range p.SecretHosts {
		if access.Secrets && secret.Value(name) != "" {
			policy.Secrets = append(policy.Secrets, egress.Secret{Name: name, Value: secret.Value(name), Hosts: hosts.Of(bound...)})
		}
	}
	return egress.New(policy, journal)
}

// usersEnv returns the settings of whoever started a run, or else the worker's. It is never an image's.
func usersEnv(spec run.Spec) hostenv.Env {
	switch {
	case spec.Root == "" && spec.Env != nil:
		return spec.Env
	case spec.UsersEnv != nil:
		return spec.UsersEnv
	}
	return hostenv.Capture()
}

// SecretVariables returns a profile's secrets as commands get them.
func SecretVariables(p belay.Profile) (env []string) {
	for _, name := range p.Secrets {
		if _, bound := p.SecretHosts[name]; bound {
			env = append(env, name+"="+egress.Placeholder(name))
		} else {
			env = append(env, secret.Variables([]string{name})...)
		}
	}
	return env
}
