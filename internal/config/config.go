// Package config reads the user's settings, and knows the model services.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/hosts"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/base/yamlfile"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/model/catalog"
)

// Config is the content of the config file. Every key is optional.
type Config struct {
	// Model is used when neither the task nor BELAY_MODEL names one.
	Model string `json:"model"`
	// Fallback is used when the task names none.
	Fallback string `json:"fallback"`
	// Environment is used when the task names none. The default is "sandbox".
	Environment string `json:"environment"`
	// MaxWorkspace limits the size of a run's files. The default is 10 GiB.
	MaxWorkspace belay.Size `json:"max_workspace"`
	// CacheSize is the budget for the caches of a home. The default is [DefaultCacheSize].
	CacheSize belay.Size `json:"cache_size"`
	// Overlay says when a sandbox's files are an overlay on a shared copy: auto, always or never. The default is auto, for large trees.
	Overlay string `json:"overlay"`
	// Keep is how long a run stays after it has ended. The default is for ever.
	Keep Age `json:"keep"`
	// StallTimeout is how long a service may send nothing at all. The default is 3 minutes.
	StallTimeout time.Duration `json:"stall_timeout"`
	// ContentTimeout is how long it may send nothing but keep-alives. The default is 30 minutes.
	ContentTimeout time.Duration `json:"content_timeout"`
	// MaxRepeats is how often a call may give the same result, with nothing new
	// in between, before the run stops. The default is 10, and -1 is no limit.
	MaxRepeats int `json:"max_repeats"`
	// Linger is how long a run's background processes live on while it waits for
	// an answer. The default is 2 minutes.
	Linger time.Duration `json:"linger"`
	// CheckFinish is used when the task does not say. The default is true.
	CheckFinish *bool `json:"check_finish"`
	// Notify is used when the task has none.
	Notify belay.Notify `json:"notify"`

	// Members says what users with that role may work on, and SignIn how users sign in beside their tokens.
	Members access.Members `json:"members"`
	SignIn  SignIn         `json:"sign_in"`

	// Environments adds other machines by name, or changes the presets docker and podman.
	Environments map[string]Environment `json:"environments"`
	// Forges adds services like GitHub by name, or changes the one named github.
	Forges map[string]Forge `json:"forges"`
	// Providers adds model services by name, or changes presets.
	Providers map[string]Provider `json:"providers"`
	// Models adds to or corrects what is known of models, by PROVIDER/NAME.
	Models map[string]catalog.Facts `json:"models"`
}

// SignIn names an OpenID provider, and the client that Belay is there.
type SignIn struct {
	Issuer   string `json:"issuer"`
	ClientID string `json:"client_id"`
	// ClientSecretVariable names the variable with the client's secret, if it has one.
	ClientSecretVariable string `json:"client_secret_variable"`
}

// DefaultCacheSize is 10 GiB.
const DefaultCacheSize belay.Size = 10 << 30

// An Age is a length of time, written like "90d" or "12h".
type Age time.Duration

// UnmarshalText parses an age.
func (a *Age) UnmarshalText(written []byte) error {
	s := strings.ToLower(strings.ReplaceAll(string(written), " ", ""))
	age, err := time.ParseDuration(s)
	if days, ok := strings.CutSuffix(s, "d"); ok {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		age = time.Duration(n) * 24 * time.Hour
	}
	if err != nil || age < 0 {
		return fmt.Errorf("%q is not an age like 30d or 12h", written)
	}
	*a = Age(age)
	return nil
}

// DefaultLinger is the default of [Config.Linger].
const DefaultLinger = 2 * time.Minute

// Load reads the config file at path, which need not exist.
func Load(path string) (Config, error) {
	source, err := yamlfile.Source(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Config{}, nil
	}
	if err != nil {
		return Config{}, err
	}
	c, err := yamlfile.Decode[Config](path, source)
	if err != nil {
		return Config{}, err
	}
	if err := c.validate(); err != nil {
		return Config{}, belay.Invalid("%s: %w", path, err)
	}
	return c, nil
}

func (c Config) validate() error {
	if c.MaxRepeats < -1 || c.MaxRepeats == 1 {
		return errors.New("max_repeats must be 2 or more, or -1")
	}
	if !slices.Contains([]string{"", "auto", "always", "never"}, strings.ToLower(c.Overlay)) {
		return errors.New("overlay must be auto, always or never")
	}
	if _, err := hosts.ParseList(c.Members.Allow); err != nil {
		return fmt.Errorf("members: %w", err)
	}
	if c.SignIn != (SignIn{}) && (c.SignIn.Issuer == "" || c.SignIn.ClientID == "") {
		return errors.New("sign_in needs an issuer and a client_id")
	}
	named := map[string]bool{}
	for name := range c.Environments {
		if named[strings.ToLower(name)] {
			return fmt.Errorf("the environment %q is there twice, in different cases", name)
		}
		named[strings.ToLower(name)] = true
	}
	for name, e := range c.Remotes() {
		if err := e.validate(name); err != nil {
			return fmt.Errorf("environment %q: %w", name, err)
		}
	}
	for name, f := range c.AllForges() {
		if err := f.validate(name); err != nil {
			return fmt.Errorf("forge %q: %w", name, err)
		}
	}
	for name, p := range c.Providers {
		if err := p.validate(name); err != nil {
			return fmt.Errorf("provider %q: %w", name, err)
		}
	}
	for id, facts := range c.Models {
		if _, err := c.Lookup(id); err != nil {
			return err
		}
		if !facts.Valid() {
			return fmt.Errorf("model %q has a negative number", id)
		}
		for _, level := range facts.Efforts {
			if err := catalog.CheckEffort(strings.ToLower(level)); err != nil {
				return fmt.Errorf("model %q: %w", id, err)
			}
		}
	}
	return nil
}

// Timeouts returns the timeouts of a model call on the given try of its step, from 1. A
// service that is only slow to begin gets longer on later tries.
func (c Config) Timeouts(try int) model.Timeouts {
	stall := cmp.Or(c.StallTimeout, 3*time.Minute) << min(try-1, 2)
	return model.Timeouts{Stall: stall, Content: cmp.Or(c.ContentTimeout, max(stall, 30*time.Minute))}
}

var environmentLine = regexp.MustCompile(`(?m)^environment:.*\n?`)

// RememberEnvironment sets the default environment in the config file at path,
// and keeps the rest of the file as the user wrote it.
func RememberEnvironment(path, name string) error {
	written, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	rest := strings.TrimRight(environmentLine.ReplaceAllString(text.Decode(written), ""), "\n")
	return disk.WriteFile(path, []byte(strings.TrimLeft(rest+"\nenvironment: "+name+"\n", "\n")))
}
