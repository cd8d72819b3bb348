package cli

import (
	"context"
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/server"
	"github.com/belay/belay/internal/server/service"
	"github.com/belay/belay/starter"
)

func (c serverControl) install(ctx context.Context, client *starter.Client, secrets []string) error {
	if c.home.InCluster() {
		return belay.Invalid("a cluster's runs do not need this machine's server; deploy/belay-worker.service is a unit for its workers")
	}
	variables, err := c.serverVariables(client, secrets)
	if err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	s := service.Of(c.home)
	warning, err := s.Install(ctx, program, variables)
	if err != nil {
		return err
	}
	if _, err := server.Stop(ctx, c.home); err != nil {
		return err
	}
	if _, err := c.start(ctx); err != nil {
		return err
	}
	c.out.Printf(view.Plain, "installed the service %s, in %s", s.Name, s.Definition)
	c.out.Printf(view.Plain, "saved %s in %s", strings.Join(slices.Sorted(maps.Keys(variables)), ", "), s.Keys)
	if warning != "" {
		c.note(warning)
	}
	return nil
}

// serverSetting matches the variables that a server reads, other than keys.
var serverSetting = regexp.MustCompile(`^(PATH|LANG|TZ|(?i:(https?|no)_proxy)|SSL_CERT_(FILE|DIR)|OTEL_\w+|BELAY_(MODEL|LISTEN|TLS_\w+|PROXY_URL))$`)

// serverVariables returns this shell's variables that a server would use.
func (c serverControl) serverVariables(client *starter.Client, secrets []string) (map[string]string, error) {
	settings, settingsErr := config.Load(c.home.Config())
	profiles, err := client.Profiles()
	if err := errors.Join(settingsErr, err); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(secrets, func(name string) bool { return secret.Value(name) == "" }); i >= 0 {
		return nil, belay.Invalid("%.40s is not set; export it", secrets[i])
	}
	for _, p := range append(profiles, belay.Profile{Notify: settings.Notify}) {
		secrets = append(secrets, secret.Names(p)...)
		for _, mcp := range p.MCPServers {
			secrets = append(secrets, mcp.InheritEnv...)
		}
	}
	for _, forge := range settings.AllForges() {
		secrets = append(secrets, forge.TokenVariable, forge.WebhookSecretVariable)
	}
	secrets = append(secrets, settings.SignIn.ClientSecretVariable)
	variables := map[string]string{}
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); value != "" && (serverSetting.MatchString(name) || settings.Reads(name) || slices.Contains(secrets, name)) {
			variables[name] = value
		}
	}
	return variables, nil
}

func (c serverControl) uninstall(ctx context.Context) error {
	s := service.Of(c.home)
	if !s.Installed() {
		c.log.Printf(view.Plain, "this home has no service")
		return nil
	}
	if err := s.Uninstall(ctx); err != nil {
		return err
	}
	c.log.Printf(view.Plain, "removed the service %s and its keys", s.Name)
	return nil
}

// mentionService says, once for each home, how a run that is left alone gets through a reboot.
func (c serverControl) mentionService() {
	if _, err := os.Stat(c.home.ServiceMentioned()); err == nil || c.isRemote || c.home.InCluster() || service.Of(c.home).Installed() {
		return
	}
	c.note("after a reboot, runs wait for your next belay command; `belay server install` has them go on by themselves")
	_ = disk.WriteCache(c.home.ServiceMentioned(), nil) // at worst it is said again
}
