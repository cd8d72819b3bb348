package profile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/base/yamlfile"
)

// A boundSecret is an item of a file's secrets that is more than a name.
type boundSecret struct {
	// Name is that of a variable of the worker's.
	Name string `json:"name"`
	// Hosts holds those that get its value, which are allowed too. Commands get only a placeholder.
	Hosts []string `json:"hosts"`
}

// decode reads a file that holds a profile, which settings finds in it.
func decode[T profileFile | taskFile](name, source string, settings func(*T) *belay.Profile) (T, error) {
	f, bound, err := yamlfile.DecodeMixed[T](name, source, "secrets", func(s boundSecret) string { return s.Name })
	p := settings(&f)
	if err == nil && p.SecretHosts != nil {
		err = belay.Invalid("%s: in a file, bind a secret under secrets, like {name: GITHUB_TOKEN, hosts: [api.github.com]}", name)
	}
	for _, s := range bound {
		bind(p, s)
	}
	return f, err
}

func bind(p *belay.Profile, s boundSecret) {
	if p.SecretHosts == nil {
		p.SecretHosts = map[string][]string{}
	}
	p.SecretHosts[s.Name] = append(p.SecretHosts[s.Name], s.Hosts...)
}

// AddSecret adds one that is written as NAME, or as NAME@HOST with commas between further hosts.
func AddSecret(p *belay.Profile, written string) {
	name, to, bound := strings.Cut(written, "@")
	p.Secrets = append(p.Secrets, name)
	if bound {
		bind(p, boundSecret{name, strings.Split(to, ",")})
	}
}

func validateHosts(p belay.Profile) error {
	if _, err := hosts.ParseList(p.Allow); err != nil {
		return fmt.Errorf("allow: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(p.SecretHosts)) {
		bound, err := hosts.ParseList(p.SecretHosts[name])
		switch {
		case !slices.Contains(p.Secrets, name):
			err = errors.New("it is bound to hosts, and is not among the secrets")
		case err == nil && len(bound) == 0:
			err = errors.New("its hosts are empty; name one, or give only its name for commands to get its value")
		case bound.HasName(hosts.Packages):
			err = errors.New("it would go to every registry; name the one that it is for")
		}
		if err != nil {
			return fmt.Errorf("the secret %s: %w", name, err)
		}
	}
	return nil
}

// narrowNetwork returns a child's allow-list and bindings, with no more than its parent's. It tells deny what it takes away.
func narrowNetwork(p, parent belay.Profile, deny func(what string, asked bool) bool) (allow []string, secretHosts map[string][]string) {
	// Where the parent has every public address, the proxy keeps the child from those of its hosts that are not.
	within := func(wanted []string, limit hosts.List, public bool) []string {
		return slices.DeleteFunc(slices.Clone(wanted), func(host string) bool {
			return deny("the host "+host, hosts.Of(host).Beyond(limit) != nil && (!public || hosts.Of(host).HasName(hosts.Localhost)))
		})
	}
	allowed := hosts.Allowed(parent)
	allow = within(p.Allow, allowed, parent.Network)
	if p.Network && !parent.Network { // it gets as much of that as there is
		allow = parent.Allow
	}
	for _, name := range p.Secrets {
		own, bindsItself := p.SecretHosts[name]
		parents, boundAbove := parent.SecretHosts[name]
		switch {
		case boundAbove && bindsItself:
			own = within(own, hosts.Of(parents...), false)
		case boundAbove:
			own = parents
		case bindsItself:
			own = within(own, allowed, parent.Network)
		default:
			continue
		}
		if secretHosts == nil {
			secretHosts = map[string][]string{}
		}
		secretHosts[name] = own
	}
	return allow, secretHosts
}
