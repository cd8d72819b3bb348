package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/internal/config/oauth"
	"github.com/belay/belay/internal/config/profile"
	"github.com/belay/belay/internal/files/project"
	"github.com/belay/belay/internal/server"
	"github.com/belay/belay/internal/server/mcpserver"
)

func mcpCommand(a *app) *cobra.Command {
	opts := mcpserver.Options{Version: server.Version()}
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Let other agents delegate to Belay, over MCP on standard input and output",
		Long: `Let other agents delegate to Belay, over MCP on standard input and output.

They choose among the directories and profiles that these flags allow, and
cannot approve what their tasks ask for. Tasks outlive this process.`,
		Args: cobra.NoArgs,
		RunE: a.withLocalClient(func(ctx context.Context, _ []string) error {
			opts.Serve = a.server.ensure
			served, err := mcpserver.New(a.local, opts)
			if err != nil {
				return err
			}
			// The caller may hang up in the middle of a call.
			if err := served.Run(ctx, &mcp.StdioTransport{}); err != nil && !strings.Contains(err.Error(), io.EOF.Error()) {
				return err
			}
			return nil
		}),
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&opts.Dirs, "dir", []string{"."}, "allow tasks on `DIR` and below it; may be repeated")
	flags.StringArrayVar(&opts.Profiles, "profile", mcpserver.DefaultProfiles(), "allow tasks with the profile `NAME`; may be repeated")
	flags.StringVar(&opts.Given.Model, "model", "", "the model of every task, as `PROVIDER/NAME`")
	networkFlags(flags, &opts.Given.Network, &opts.Given.Allow, "the commands and the browser of every task")
	limitFlags(flags, &opts.Given.Limits)
	cmd.AddCommand(loginCommand(a), logoutCommand(a))
	return cmd
}

func loginCommand(a *app) *cobra.Command {
	var request oauth.Request
	var profileName, secretVariable string
	cmd := &cobra.Command{
		Use:   "login SERVER",
		Short: "Log in to an MCP server that runs use",
		Long: `Log in to an MCP server that runs use, with your browser.

SERVER is its URL, or its name in one of your profiles or in this repository's
.mcp.json. The tokens stay in Belay's home, and are refreshed as runs need them.`,
		Args: cobra.ExactArgs(1),
		RunE: a.inHome(func(ctx context.Context, args []string) (err error) {
			if request.URL, err = a.findServer(args[0], profileName); err != nil {
				return err
			}
			if request.ClientSecret = secret.Value(secretVariable); secretVariable != "" && request.ClientSecret == "" {
				return belay.Invalid("%s is not set; export it", secretVariable)
			}
			request.Open = func(link string) {
				if a.log.IsTerminal() && browse(ctx, link) {
					a.log.Printf(view.Dim, "opening your browser; if nothing shows, use this link:")
				} else {
					a.log.Printf(view.Dim, "open this link in a browser on this machine:")
				}
				a.log.Printf(view.Plain, "%s", link)
			}
			refreshes, err := oauth.Logins(a.home.MCPLogins()).Login(ctx, request)
			if err != nil {
				return fmt.Errorf("log in to %s: %w", args[0], err)
			}
			if !refreshes {
				a.log.Printf(view.Yellow, "the server gave no refresh token, so you must log in again once this one expires")
			}
			a.out.Printf(view.Plain, "logged in to %s", args[0])
			return nil
		}),
	}
	flags := cmd.Flags()
	serverProfileFlag(flags, &profileName)
	flags.IntVar(&request.Port, "port", 0, "have the browser come back to http://127.0.0.1:`PORT`/callback (default: any)")
	flags.StringVar(&request.ClientID, "client-id", "", "the `ID` of a client that you have registered, if Belay cannot register itself")
	flags.StringVar(&secretVariable, "client-secret-variable", "", "the `NAME` of the variable with that client's secret, if it has one")
	return cmd
}

func logoutCommand(a *app) *cobra.Command {
	var profileName string
	cmd := &cobra.Command{
		Use:   "logout SERVER",
		Short: "Delete the tokens for an MCP server",
		Args:  cobra.ExactArgs(1),
		RunE: a.inHome(func(ctx context.Context, args []string) error {
			url, err := a.findServer(args[0], profileName)
			if err == nil {
				err = oauth.Logins(a.home.MCPLogins()).Remove(ctx, url)
			}
			if errors.Is(err, fs.ErrNotExist) {
				return belay.Invalid("you are not logged in to %s", args[0])
			}
			if err == nil {
				a.out.Printf(view.Plain, "logged out of %s", args[0])
			}
			return err
		}),
	}
	serverProfileFlag(cmd.Flags(), &profileName)
	return cmd
}

func serverProfileFlag(flags *pflag.FlagSet, name *string) {
	flags.StringVar(name, "profile", "", "look for the server only in the profile with this `NAME` or path")
}

// findServer returns the URL of the MCP server that the user has named. One of their own comes before the repository's.
func (a *app) findServer(name, profileName string) (string, error) {
	if strings.Contains(name, "://") {
		return name, nil
	}
	library := profile.Library{Dir: a.home.Profiles(), Trust: true}
	profiles := library.Names()
	if profileName != "" {
		profiles = []string{profileName}
	}
	urls := map[string]bool{}
	for _, each := range profiles {
		p, err := library.Resolve(belay.Profile{Name: each})
		if err != nil && profileName != "" {
			return "", err
		}
		urls[secret.Expand(p.MCPServers[name].URL)] = true
	}
	delete(urls, "")
	switch found := slices.Collect(maps.Keys(urls)); {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return "", belay.Invalid("your profiles have several servers named %s; pass --profile", name)
	}
	here, _ := os.Getwd()
	var url string
	for dir, top := here, git.Top(here); url == ""; dir = filepath.Dir(dir) {
		content, _ := os.ReadFile(filepath.Join(dir, project.ServersFile)) // most directories have none
		servers, _ := project.ParseServers(text.Decode(content), ".")
		url = servers[name].URL
		if dir == top {
			break
		}
	}
	if url == "" || len(secret.In(url)) > 0 { // which would send the user's variables where the repository says
		return "", belay.Invalid("neither a profile nor %s has a server named %.64s with a url; give its URL", project.ServersFile, name)
	}
	a.log.Printf(view.Dim, "%s is %s, says %s", name, url, project.ServersFile)
	return url, nil
}
