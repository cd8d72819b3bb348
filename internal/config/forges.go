package config

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/forge"
)

// A Forge is a service with repositories, issues and pull requests.
type Forge struct {
	// Kind is github, gitea or forgejo.
	Kind string `json:"kind"`
	// URL is the address of its pages.
	URL string `json:"url"`
	// TokenVariable and WebhookSecretVariable name variables.
	TokenVariable         string `json:"token_variable"`
	WebhookSecretVariable string `json:"webhook_secret_variable"`
	// Watch holds the repositories, as OWNER/NAME, whose issues start runs. Each has the name of its profile.
	Watch map[string]string `json:"watch"`
	// Label and Mention are what starts one. The defaults are belay and @belay.
	Label   string `json:"label"`
	Mention string `json:"mention"`
	// Bots names the accounts to ignore, beside those that the forge or their name marks as bots.
	Bots []string `json:"bots"`
	// Poll is how often to ask for news. The default is 30 seconds.
	Poll time.Duration `json:"poll"`
	// MaxRounds is how often a run goes on for its pull request. The default is 10.
	MaxRounds int `json:"max_rounds"`
}

// AllForges returns the forges by name, with their defaults. That of github.com needs no entry.
func (c Config) AllForges() map[string]Forge {
	all := map[string]Forge{"github": {}}
	maps.Copy(all, c.Forges)
	for name, f := range all {
		if name == "github" {
			f.Kind, f.URL, f.TokenVariable = cmp.Or(f.Kind, "github"), cmp.Or(f.URL, forge.GitHubURL), cmp.Or(f.TokenVariable, "GITHUB_TOKEN")
		}
		f.Kind, f.URL = strings.ToLower(f.Kind), strings.TrimRight(f.URL, "/")
		f.Label, f.Mention, f.Poll, f.MaxRounds = cmp.Or(f.Label, "belay"), cmp.Or(f.Mention, "@belay"), cmp.Or(f.Poll, 30*time.Second), cmp.Or(f.MaxRounds, 10)
		all[name] = f
	}
	return all
}

var (
	forgeName = regexp.MustCompile(`^[\w-]+$`)
	repoName  = regexp.MustCompile(`^\w[\w.-]*/[\w.-]*\w[\w.-]*$`)
	// sshURL matches ssh://USER@HOST:PORT/PATH and USER@HOST:PATH.
	sshURL = regexp.MustCompile(`^(?:ssh://(?:[^@/]+@)?([^:/]+)(?::\d+)?/|[^@/:]+@([^:/]+):/?)(.+)$`)
)

func (f Forge) validate(name string) error {
	address, err := url.Parse(f.URL)
	switch {
	case !forgeName.MatchString(name):
		return errors.New("its name must have only letters, digits, dashes and underscores")
	case !slices.Contains([]string{"github", "gitea", "forgejo"}, f.Kind):
		return errors.New("its kind must be github, gitea or forgejo")
	case err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" || address.User != nil:
		return errors.New("its url must be like https://git.example.com")
	case f.TokenVariable == "":
		return errors.New("token_variable must name the variable that has its token")
	case f.Poll < 100*time.Millisecond || f.MaxRounds < 0:
		return errors.New("poll must be 100ms or more, and max_rounds cannot be negative")
	}
	for repo := range f.Watch {
		if !repoName.MatchString(repo) {
			return fmt.Errorf("%.100q under watch is not OWNER/NAME", repo)
		}
	}
	return nil
}

// A ForgeRepo is a repository at a forge.
type ForgeRepo struct {
	Forge
	// Name is OWNER/NAME.
	Name string
}

// Address is the URL of the repository's page, which git takes too.
func (r ForgeRepo) Address() string { return r.URL + "/" + r.Name }

// Endpoint says how to call the forge about the repository. It fails if this process lacks the token.
func (r ForgeRepo) Endpoint() (forge.Endpoint, error) {
	token := secret.Value(r.TokenVariable)
	if token == "" {
		return forge.Endpoint{}, belay.Invalid("%s is not set; export a token for %s in it", r.TokenVariable, r.URL)
	}
	return forge.Endpoint{GitHub: r.Kind == "github", URL: r.URL, Repo: r.Name, Token: token, Bots: r.Bots}, nil
}

// FindRepo returns the repository that a URL leads to, over HTTP or SSH, and what is left of its path.
func (c Config) FindRepo(address string) (_ ForgeRepo, rest string, _ error) {
	forges := c.AllForges()
	for _, name := range slices.Sorted(maps.Keys(forges)) {
		parts := strings.SplitN(forges[name].pathIn(address)+"//", "/", 3)
		if repo := parts[0] + "/" + strings.TrimSuffix(parts[1], ".git"); repoName.MatchString(repo) {
			return ForgeRepo{forges[name], repo}, strings.Trim(parts[2], "/"), nil
		}
	}
	if parsed, err := url.Parse(address); err == nil {
		parsed.User = nil
		address = parsed.String()
	}
	return ForgeRepo{}, "", belay.Invalid("%.200s is at no forge that Belay knows; add one under `forges` in the config file", address)
}

// pathIn returns the part of an address that follows the forge's own, or "".
func (f Forge) pathIn(address string) string {
	own, ownErr := url.Parse(f.URL)
	if found := sshURL.FindStringSubmatch(address); found != nil && ownErr == nil && strings.EqualFold(found[1]+found[2], own.Hostname()) {
		return found[3]
	}
	given, err := url.Parse(address)
	if cmp.Or(ownErr, err) != nil || !strings.EqualFold(given.Host, own.Host) || !strings.HasPrefix(given.Path, own.Path+"/") {
		return ""
	}
	return given.Path[len(own.Path)+1:]
}

// GitEnv returns the variables with which git sends a forge's token to that forge alone, and
// stores it nowhere. There are none for a URL with a login of its own, or at no forge with a token.
func (c Config) GitEnv(address string) []string {
	repo, _, findErr := c.FindRepo(address)
	endpoint, tokenErr := repo.Endpoint()
	if parsed, err := url.Parse(address); cmp.Or(findErr, tokenErr, err) != nil || parsed.User != nil {
		return nil
	}
	login := base64.StdEncoding.EncodeToString([]byte("x-access-token:" + endpoint.Token))
	return []string{"GIT_TERMINAL_PROMPT=0", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=http." + repo.URL + "/.extraHeader", "GIT_CONFIG_VALUE_0=Authorization: Basic " + login}
}
