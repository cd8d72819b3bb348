package access_test

import (
	"errors"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/access"
	"github.com/belay/belay/internal/config/profile"
	"github.com/belay/belay/internal/testkit"
)

var (
	member = access.Caller{User: access.User{ID: "m", Name: "member", Role: access.Member, Secrets: []string{"GRANTED"}}}
	admin  = access.Operator("admin", "cli")
	host   = access.Host{
		Members: access.Members{Sources: []string{"/srv/code/", "https://git.example/team", "registry.example/team"}},
		Notify:  belay.Notify{Command: "tell"}, Confining: []string{"sandbox", "docker"}, Creating: []string{"docker"},
		Resources: belay.Resources{Memory: 8 << 30, Processes: 2048},
	}
)

func isForbidden(err error) bool { return errors.Is(err, access.ErrForbidden) }

func TestWhatReachesTheHost(t *testing.T) {
	for name, row := range map[string]struct {
		profile   belay.Profile
		forbidden bool
	}{
		"the sandbox, and all public hosts": {belay.Profile{Environment: "sandbox", Network: true, Setup: []string{"make"}, Allow: []string{"packages"}}, false},
		"local":                             {belay.Profile{Environment: "local"}, true},
		"a mount":                           {belay.Profile{Mounts: []belay.Mount{{From: "/"}}}, true},
		"a hook":                            {belay.Profile{Hooks: belay.Hooks{Finish: []belay.HookCommand{{Run: "x"}}}}, false},
		"a hook on the host":                {belay.Profile{Hooks: belay.Hooks{AfterTool: []belay.HookCommand{{Host: true}}}}, true},
		"the config file's notify":          {belay.Profile{Notify: host.Notify}, false},
		"another notify":                    {belay.Profile{Notify: belay.Notify{URL: "http://localhost"}}, true},
		"a server in the workspace":         {belay.Profile{MCPServers: map[string]belay.MCPServer{"a": {Workspace: true}}}, false},
		"a server on the host":              {belay.Profile{MCPServers: map[string]belay.MCPServer{"a": {Command: "x"}}}, true},
		"a server's variable":               {belay.Profile{MCPServers: map[string]belay.MCPServer{"a": {Workspace: true, InheritEnv: []string{"KEY"}}}}, true},
		"a granted secret":                  {belay.Profile{Secrets: []string{"GRANTED"}}, false},
		"another secret":                    {belay.Profile{Secrets: []string{"KEY"}}, true},
		"a secret's host":                   {belay.Profile{Secrets: []string{"GRANTED"}, SecretHosts: map[string][]string{"GRANTED": {"localhost:80"}}}, true},
		"a secret file":                     {belay.Profile{SecretFiles: []string{".env"}}, true},
		"a port of the host":                {belay.Profile{Allow: []string{"localhost:5432"}}, true},
		"a name, which may be private":      {belay.Profile{Allow: []string{"db.example"}}, true},
		"a host that an admin has granted":  {belay.Profile{Allow: []string{"granted.example"}}, false},
		"an official image":                 {belay.Profile{Image: "golang:1.26@sha256:00"}, false},
		"one that the host may have built":  {belay.Profile{Environment: "docker", Image: "internal-app"}, true},
		"less memory":                       {belay.Profile{Resources: belay.Resources{Memory: 1 << 30}}, false},
		"more processes":                    {belay.Profile{Resources: belay.Resources{Processes: 9000}}, true},
		"the team's image":                  {belay.Profile{Image: "registry.example/team/dev:1"}, false},
		"another image":                     {belay.Profile{Image: "localhost:5000/private"}, true},
		"a Dockerfile":                      {belay.Profile{Image: "/srv/code/Dockerfile"}, true},
		"a tarball":                         {belay.Profile{Image: "image.tar"}, true},
	} {
		testkit.Equal(t, name, isForbidden(member.NeedProfile(host, row.profile, []string{"granted.example"})), row.forbidden)
		testkit.Check(t, admin.NeedProfile(host, row.profile, nil))
	}
}

func TestSources(t *testing.T) {
	for source, forbidden := range map[string]bool{
		"/srv/code": false, "/srv/code/100%": false, "/srv/code.git": true, "/srv/code-secret": true, "/srv/code/../secret": true, "/etc": true,
		"https://git.example/team/a.git": false, "https://git.example/teams/a": true, "https://git.example/team/../other/a": true,
		"https://git.example/team/%2e%2e/other/a": true, "https://git.example/team/..": true, "file:///srv/code/a": true, "": true,
	} {
		testkit.Equal(t, source, isForbidden(member.NeedSource(host, source)), forbidden)
	}
}

func TestPathsOnTheServer(t *testing.T) {
	for _, task := range []belay.Task{
		{File: "task.yaml"},
		{Profile: belay.Profile{Name: "/etc/p.yaml"}},
		{Profile: belay.Profile{Delegates: []string{"./p.yml"}}},
		{Profile: belay.Profile{Skills: []string{"/home"}}},
		{Profile: belay.Profile{Files: []belay.File{{From: "/etc/shadow"}}}},
	} {
		testkit.Fails(t, member.NeedPaths(task, profile.IsPath), "only an admin")
	}
	testkit.Check(t, member.NeedPaths(belay.Task{Profile: belay.Profile{Name: "plan", Files: []belay.File{{Content: "x"}}}}, profile.IsPath))
}

func TestOwners(t *testing.T) {
	viewer := access.Caller{User: access.User{ID: "m", Role: access.Viewer}}
	var got []bool
	for _, err := range []error{member.NeedOwn("m"), admin.NeedOwn("m"), member.NeedOwn("other"), member.NeedOwn(""), viewer.NeedOwn("m"), access.Caller{}.Need(access.Viewer, "read")} {
		got = append(got, isForbidden(err))
	}
	testkit.Equal(t, "forbidden", got, []bool{false, false, true, true, true, true})
}
