package doctor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/internal/cli/throwaway"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/files/workdir"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/store"
)

// A place is an environment, or one of its hosts.
type place struct {
	environment, host string
	// lacksImage says that only a run could say what to make its machine from.
	lacksImage bool
}

// places returns those of the environment that a run would use and, with all, those of every entry in the config file.
func places(settings config.Config, chosen string, all bool) (found []place) {
	names := []string{chosen}
	for _, name := range slices.Sorted(maps.Keys(settings.Environments)) {
		if name = strings.ToLower(name); all && name != chosen {
			names = append(names, name)
		}
	}
	for _, name := range names {
		entry := settings.Remotes()[name]
		for _, h := range entry.AllHosts() {
			found = append(found, place{name, h.Name, entry.UsesImage() && entry.Image == ""})
		}
	}
	return found
}

// check runs a command, as a run would.
func (at place) check(ctx context.Context, dir home.Dir, offer store.Offer) Check {
	fix := "do as that says, or pass --environment local to run commands with no confinement"
	env, err := providers.Environments(dir, nil).Find(at.environment)
	if err != nil {
		return failed(err, fix)
	}
	if env.Capabilities().Remote {
		fix = "see that it works by hand with no prompt, or correct its entry in " + dir.Config()
	}
	if err = env.Check(ctx); err == nil && at.lacksImage {
		return finding(OK, "it lists its machines; with an `image` in its entry, one would be tried too")
	} else if err == nil {
		err = throwaway.Try(ctx, dir, at.environment, at.host)
	}
	ran := strings.TrimSuffix("it ran a command on "+at.host, " on ")
	switch problem := offer.Environments[at.environment].Problem; {
	case err != nil:
		return failed(err, fix)
	case problem != "":
		return failed(errors.New("it works here, and did not for the server: "+problem), config.Restart(dir))
	case !env.Capabilities().Isolated:
		return finding(OK, "%s, with no confinement", ran)
	}
	return finding(OK, "%s", ran)
}

// checkOverlay says what a run's copy of its files costs. Either way works.
func checkOverlay(ctx context.Context, dir home.Dir, mode workdir.Mode) Check {
	const copies = "each run has a full copy, which every call scans"
	if mode == workdir.Never {
		return finding(OK, "%s, since overlay is never", copies)
	}
	if err := workdir.Check(ctx, dir.Bases()); err != nil {
		return finding(OK, "%s, since overlays do not work here (%v)", copies, err)
	}
	if mode == workdir.Always {
		return finding(OK, "runs share them through an overlay")
	}
	return finding(OK, "runs share a tree of over %d files through an overlay, and copy a smaller one", workdir.LargeTree)
}
