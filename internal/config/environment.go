package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/run"
)

// FindEnvironment returns what a worker has under the name of an environment.
func FindEnvironment[T any](known map[string]T, name string) (T, error) {
	env, found := known[name]
	if !found {
		return env, belay.Invalid("unknown environment %q; the known ones are %s", name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
	}
	return env, nil
}

// Environments returns those that a worker has, by name. They are the config
// file's as that is now. If that is broken, it returns the rest, and an error.
type Environments func() (map[string]belay.Environment, error)

// Find returns one of them.
func (all Environments) Find(name string) (belay.Environment, error) {
	known, err := all()
	if known[name] == nil && err != nil {
		return nil, run.WaitForFix(err.Error())
	}
	return FindEnvironment(known, name)
}

// CheckCapabilities returns an error if a profile needs more than its environment can do.
func CheckCapabilities(p belay.Profile, can belay.Capabilities) error {
	cannot := func(what string) error { return belay.Invalid("the environment %q cannot %s", p.Environment, what) }
	switch {
	case (p.Network || len(p.Setup) > 0) && !can.Network:
		return cannot("give commands the network, which --network and --setup need; choose another")
	case len(p.SecretHosts) > 0 && !can.Proxy:
		return cannot("keep a secret from commands; bind it to no hosts, or pass --environment sandbox")
	case len(p.Allow) > 0 && !can.Proxy:
		return cannot("hold commands to an allow-list; leave out --allow, or pass --environment sandbox")
	case p.Resources != belay.Resources{} && !can.Resources:
		return cannot("limit resources; leave them out, or pass --environment sandbox")
	case len(p.Mounts) > 0 && !can.Mounts:
		return cannot("have mounts; leave them out, or pass --environment sandbox")
	case p.Image != "" && !can.Images:
		return cannot("run an image; leave out --image, or pass --environment sandbox")
	}
	return nil
}
