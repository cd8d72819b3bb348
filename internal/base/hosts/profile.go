package hosts

import (
	"maps"
	"slices"

	"github.com/belay/belay"
)

// Allowed returns what a profile opens by name: its allow-list, and the hosts that its secrets are bound to.
func Allowed(p belay.Profile) List {
	list := Of(p.Allow...)
	for _, name := range slices.Sorted(maps.Keys(p.SecretHosts)) {
		list = append(list, Of(p.SecretHosts[name]...)...)
	}
	return list
}

// Online reports whether a profile opens anything.
func Online(p belay.Profile) bool { return p.Network || len(Allowed(p)) > 0 }

// Widened returns what one profile opens that an earlier one did not, or nil.
func Widened(before, after belay.Profile, by string) *belay.AccessGranted {
	granted := belay.AccessGranted{Hosts: Allowed(after).Beyond(Allowed(before)), Network: after.Network && !before.Network, By: by}
	if len(granted.Hosts) == 0 && !granted.Network {
		return nil
	}
	return &granted
}
