// Package providers gathers the stock environments and model clients. Each
// outside system has a package below this one, and this one has the conformance
// suites that those of a kind must all pass.
package providers

import (
	"context"
	"maps"
	"os"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/agent"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/files/workdir"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/providers/acp"
	"github.com/belay/belay/internal/providers/anthropic"
	"github.com/belay/belay/internal/providers/command"
	"github.com/belay/belay/internal/providers/local"
	"github.com/belay/belay/internal/providers/ollama"
	"github.com/belay/belay/internal/providers/openai"
	"github.com/belay/belay/internal/providers/remote"
	"github.com/belay/belay/internal/providers/sandbox"
	"github.com/belay/belay/internal/store"
)

// Environments returns the built-in ones and those of the config file. One in more joins or replaces them, or as nil removes one.
func Environments(dir home.Dir, more map[string]belay.Environment) config.Environments {
	return func() (map[string]belay.Environment, error) {
		all := map[string]belay.Environment{"sandbox": sandbox.Environment{Hidden: dir.String()}, "local": local.Environment{}}
		settings, err := config.Load(dir.Config())
		if err == nil {
			env := settings.WithoutKeys(os.Environ())
			for name, entry := range settings.Remotes() {
				e := remote.FromConfig(entry, env, dir.MachineLocks())
				e.Overlay = workdir.ModeOf(settings.Overlay)
				all[name] = configured{e}
			}
		}
		maps.Copy(all, more)
		maps.DeleteFunc(all, func(_ string, env belay.Environment) bool { return env == nil })
		return all, err
	}
}

// configured marks an environment of the config file's.
type configured struct{ remote.Environment }

// Offer describes a worker's environments to those who start runs. It does
// not check one that is remote, which may take long, and may come right by itself.
func Offer(ctx context.Context, environments config.Environments) map[string]store.EnvironmentOffer {
	offers := map[string]store.EnvironmentOffer{}
	all, _ := environments() // whatever needs a broken file reports it
	for name, env := range all {
		offer := store.EnvironmentOffer{Capabilities: env.Capabilities()}
		_, offer.Configured = env.(configured)
		if !offer.Remote {
			if err := env.Check(ctx); err != nil {
				offer.Problem = err.Error()
			}
		}
		offers[name] = offer
	}
	return offers
}

// StartAgent is the [agent.Starter] of every protocol.
func StartAgent(ctx context.Context, launch agent.Launch) (agent.Session, error) {
	if launch.Protocol == agent.Command {
		return command.Start(ctx, launch)
	}
	return acp.Start(ctx, launch)
}

// Dial returns the client for a wire format.
func Dial(ctx context.Context, format config.Format, endpoint model.Endpoint) (client model.Client, err error) {
	switch format {
	case config.Messages:
		client, err = anthropic.New(ctx, endpoint)
	case config.Responses:
		client = openai.NewResponses(endpoint)
	default:
		client = openai.NewChat(endpoint)
	}
	if endpoint.Platform == model.Ollama {
		client = ollama.New(client, endpoint)
	}
	return client, err
}
