package tests

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/forges"
)

func TestMemberCannotReachTheHost(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{"out": "-> /etc"}, echoing(scripted.UseJSON("request_access", `{"hosts": ["localhost:5432"], "reason": "why not"}`))).with("GRANTED=granted-value", "KEPT=kept-value").shared("")
	w.profile("hooked", "hooks: {finish: [{run: id, host: true}]}")
	w.profile("mounted", "mounts: [{from: /srv}]")
	w.profile("parent", "delegates: [hooked]")
	member := w.as("member", "member", "--secrets", "GRANTED")
	for settings, want := range map[string]string{
		`"environment": "local"`: "the environment local", `"profile": "hooked"`: "a hook on the host", `"profile": "mounted"`: "mounts", `"profile": "/etc/p.yaml"`: "a file on the server",
		`"secrets": ["KEPT"]`: "the secret KEPT", `"allow": ["localhost:22"]`: "allow localhost:22", `"queue": "other"`: "a queue", `"image": "/etc/Dockerfile"`: "the image",
		`"labels": {"schedule": "nightly"}`: "the label schedule", `"resources": {"processes": 99999}`: "than the default",
		`"dir": "/etc"`: "work on /etc", `"dir": "` + w.dir + `/out"`: "work on /etc", `"repo": "file:///etc"`: "work on file:", `"issue": "https://github.com/a/b/issues/1"`: "work on https:",
	} {
		testkit.Contains(t, member.call(403, "POST /v1/runs", `{"prompt": "work", `+settings+`}`), "only an admin", want)
	}

	testkit.Shell(t, w.dir, `echo 'gitdir: /etc' > link; git init -q outer; cd outer
		git config -f .gitmodules submodule.s.path s; git config -f .gitmodules submodule.s.url https://private.invalid/s
		git update-index --add --cacheinfo 160000,1111111111111111111111111111111111111111,s; git add .gitmodules; git commit -qm first`)
	testkit.Contains(t, member.call(400, "POST /v1/runs", `{"prompt": "work", "repo": "`+w.dir+`/link"}`), "not a directory")
	testkit.Contains(t, member.call(403, "POST /v1/runs", `{"prompt": "work", "repo": "`+w.dir+`/outer"}`), "a submodule of", "work on https://private.invalid/s")

	member.run(201, "POST /v1/runs", `{"id": "r", "prompt": "work", "secrets": ["GRANTED"], "dir": "`+w.dir+`"}`)
	approval := fmt.Sprintf(`{"request": %q}`, member.run(200, "GET /v1/runs/r?wait=100", "").Requests[0].ID)
	testkit.Contains(t, member.call(403, "POST /v1/runs/r/approve", approval), "allow localhost:5432")
	for _, change := range []string{`{"environment": "local"}`, `{"profile": "hooked"}`, `{"allow": ["10.0.0.1"]}`} {
		member.call(403, "POST /v1/runs/r/resume", change)
		member.call(403, "POST /v1/runs/r/fork", change)
	}
	w.api().call(200, "POST /v1/runs/r/approve", approval)
	w.belay("wait", "r")
	member.call(403, "POST /v1/runs/r/apply", `{"dir": "/tmp", "branch": "fix"}`)
	member.call(200, "POST /v1/runs/r/send", `{"text": "what an admin has granted stays"}`)
	w.belay("wait", "r")
	w.belay("user", "set", "member", "--secrets", "")
	testkit.Contains(t, member.call(403, "POST /v1/runs/r/send", `{"text": "more"}`), "the secret GRANTED")

	w.belay("run", "work", "--id", "unconfined", "--environment", "local")
	testkit.Contains(t, member.call(403, "POST /v1/runs/unconfined/fork", `{}`), "the environment local")
	w.belay("user", "rm", "member")
	w.as("member", "member").call(403, "DELETE /v1/runs/r", "") // someone else with the same name
}

func TestLogSaysWhoAndHow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, echoing(scripted.Bash("true"), scripted.Bash("true"))).shared("")
	member, boss := w.as("member", "member"), w.as("boss", "admin")
	member.run(201, "POST /v1/runs", `{"id": "r", "prompt": "work", "permissions": {"ask": ["bash"]}}`)
	w.until("r", belay.Waiting)
	laptop := w.laptop(boss)
	laptop.belay("send", "r", "hurry")
	laptop.belay("approve", "r")
	await[belay.InputRequested](w, "r", 2, nil)
	member.call(200, "POST /v1/runs/r/cancel", "")
	w.until("r", belay.Cancelled)

	events := w.events("r")
	received, finished := all[belay.InputReceived](events)[0], all[belay.RunFinished](events)[0]
	testkit.Equal(t, "messages", all[belay.Message](events), []belay.Message{{Text: "work", By: "member", Via: "api"}, {Text: "hurry", By: "boss", Via: "cli"}})
	testkit.Equal(t, "the approval and the cancel", []string{received.By, received.Via, finished.By, finished.Via}, []string{"boss", "cli", "member", "api"})
	testkit.Equal(t, "the member's runs", []int{len(w.runs("--owner", "member")), len(w.runs("--owner", "boss"))}, []int{1, 0})
}

func TestRevokedTokenEndsItsStreams(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, hangs)
	w.belay("run", "work", "--id", "r", "--detach")
	for _, revoke := range []string{"token", "rm"} {
		user := w.as("user-"+revoke, "viewer")
		testkit.Equal(t, "files with the token", testkit.Shell(t, w.home.String(), "grep -rlF "+user.token+" . || true"), "")
		stream, err := user.send("GET /v1/runs/r/events", "")
		testkit.Check(t, err)
		following := w.laptop(user).command("logs", "r", "--follow").start()
		w.belay("user", revoke, "user-"+revoke)
		user.call(401, "GET /v1/runs", "")
		_, _ = io.Copy(io.Discard, stream.Body) // which returns only once the server has ended it
		testkit.Check(t, stream.Body.Close())
		testkit.Contains(t, following.finish().stderr, "may have been revoked")
	}
}

func hangs(scripted.Request) scripted.Reply { return hanging() }

func TestBudgetHoldsAcrossRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, counting("echo %d")).shared(priced)
	member := w.as("member", "member", "--budget", "0.5")
	testkit.Contains(t, member.call(400, "POST /v1/runs", `{"prompt": "work", "model": "openai/unpriced"}`), "is unknown, so the budget")
	member.run(201, "POST /v1/runs", `{"id": "a", "prompt": "work", "limits": {"turns": 2}}`)
	w.until("a", belay.Stopped)
	member.call(204, "DELETE /v1/runs/a", "")
	member.run(201, "POST /v1/runs", `{"id": "b", "prompt": "work"}`)
	stopped := w.until("b", belay.Stopped)
	testkit.Equal(t, "how it ends", fmt.Sprint(stopped.Turns, ": ", stopped.Reason), "3: its owner has spent this month's budget of $0.5")
	testkit.Contains(t, member.call(400, "POST /v1/runs/b/resume", `{}`), "an admin can raise it")
	testkit.Contains(t, w.belay("user", "set", "member", "--budget", "0.6"), "$0.55 of $0.6")
	member.call(200, "POST /v1/runs/b/resume", `{}`)
	w.until("b", belay.Stopped)
	w.belay("user", "rm", "member")
	w.belay("resume", "b")
	testkit.Contains(t, w.until("b", belay.Stopped).Reason, "its owner is no longer a user")
}

// laptop returns another home, with no model, that works with a server as some user.
func (w *world) laptop(as program) *world {
	other := w.with("BELAY_URL="+as.url, "BELAY_TOKEN="+as.token, "BELAY_MODEL=", "ANTHROPIC_API_KEY=", "BELAY_HOME="+testkit.TempDir(w))
	other.home = home.At(strings.TrimPrefix(other.env[len(other.env)-1], "BELAY_HOME="))
	return other
}

// countingProxy returns the address of a proxy for a server, and the bytes that it has been sent.
func countingProxy(tb testing.TB, target string) (string, *atomic.Int64) {
	tb.Helper()
	to, err := url.Parse(target)
	testkit.Check(tb, err)
	sent, forward := new(atomic.Int64), httputil.NewSingleHostReverseProxy(to)
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent.Add(r.ContentLength)
		forward.ServeHTTP(w, r)
	}))
	tb.Cleanup(proxy.Close)
	return proxy.URL, sent
}

func TestLaptopDrivesASharedServer(t *testing.T) {
	t.Parallel()
	g := testkit.NewGate(t)
	box := newWorld(t, testkit.Tree{}, obeys).pinned().shared("")
	box.profile("gated", testkit.Mounts(g))
	member := box.as("member", "member")
	var sent *atomic.Int64
	member.url, sent = countingProxy(t, member.url)
	w := box.laptop(member)
	w.dir = testkit.Tree{"sub/a": "one\ntwo\nthree\nfour\nfive\n", "task.yaml": "prompt: test -e ../large && test ! -e ../.env && touch found\nverify: test -e found"}.Dir(t)
	testkit.Shell(t, w.dir, "head -c 3000000 /dev/urandom > large; git init -qb main; git add -A; git commit -qm first; echo TOKEN=ghp_0123456789 > .env")
	top := w.dir
	w.dir += "/sub"

	ran := w.exits(0, "run", "sed -i s/one/ONE/ a; git commit -qam upper; touch new", "--id", "r")
	testkit.Contains(t, ran.stderr, "left out, as they hold credentials: .env", "sed -i", "modified  sub/a")
	first := sent.Swap(0)
	testkit.Shell(t, w.dir, "sed -i s/five/mine/ a")
	w.belay("run", "-f", "../task.yaml", "--id", "second")
	if again := sent.Load(); first < 3e6 || again > 50e3 {
		t.Errorf("the first run sent %d bytes, and the second %d", first, again)
	}
	testkit.Contains(t, w.exits(0, "run", "-f", "../task.yaml", "--id", "second").stderr, "was started before")
	testkit.Contains(t, w.belay("diff", "r")+w.belay("show", "r", "--turn", "1")+w.belay("ls"), "+ONE", "turn 1", "second")

	w.belay("apply", "r")
	testkit.Equal(t, "merged", testkit.Read(t, w.dir), testkit.Tree{"a": "ONE\ntwo\nthree\nfour\nmine\n", "new": ""})
	w.belay("apply", "r", "--undo")
	testkit.Equal(t, "undone", testkit.Read(t, w.dir), testkit.Tree{"a": "one\ntwo\nthree\nfour\nmine\n"})
	w.belay("apply", "r", "--branch", "fix")
	testkit.Equal(t, "the branch", testkit.Shell(t, top, "git log --format=%s fix"), "Add what the run left uncommitted\nupper\nfirst\n")
	w.belay("fork", "r", "touch forked", "--id", "f")
	testkit.Equal(t, "the fork's file", w.files("f")["sub/forked"], "")
	box.laptop(member).refuses("pass --dir", "apply", "r")
	w.refuses("only an admin can ask for mounts", "run", "true", "--profile", "gated")
	testkit.Shell(t, top, "printf 'prompt: x\\nprofile: gated' > gated.yaml")
	w.refuses("cannot grant itself a profile of the server's", "run", "-f", "../gated.yaml")
	w.refuses("only an admin can ask for mounts", "run", "-f", "../gated.yaml", "--trust")
	w.refuses("only on the server's own machine", "gc")
	w.with("BELAY_URL=http://belay.example").refuses("in the clear", "ls")
	if _, state := w.home.Server(); state != home.Stopped {
		t.Error("the laptop has started a server")
	}

	w = box.laptop(box.as("boss", "admin"))
	attached := w.command("run", g.Wait(), "--id", "long", "--profile", "gated").start()
	await[belay.ToolProgress](box, "long", 1, nil)
	box.crash()
	g.Open(t)
	ended := attached.finish()
	testkit.Equal(t, "how it ends across a kill", ended.code, 0)
	testkit.Contains(t, ended.stderr, "trying again", "completed")
}

func TestLaptopOpensAPullRequest(t *testing.T) {
	t.Parallel()
	repo := forges.StartGitHub(t, teamFiles).Repo
	box := newTeam(t, repo, "")
	w := box.laptop(box.as("boss", "admin"))
	repo.In("main", "git remote set-url origin "+repo.Address()+"; cp -a . "+w.dir)
	testkit.Contains(t, w.exits(0, "run", "run: echo fixed >> log", "--pr", "--id", "r").stderr, "/pull/1 (open)")
	testkit.Equal(t, "the branch", repo.In("belay/r", "cat log"), "fixed")
}

func TestMemberCannotPublishAWorkflow(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	repo := forges.StartGitHub(t, teamFiles).Repo
	w := newTeam(t, repo, "poll: 200ms\nmembers: {sources: ["+repo.Address()+"]}")
	member := w.as("member", "member")
	member.call(201, "POST /v1/runs", `{"id": "r", "repo": "`+repo.Address()+`", "environment": "sandbox", "prompt": "run: mkdir -p .github/workflows; touch .github/workflows/x.yml"}`)
	w.belay("wait", "r")
	testkit.Contains(t, member.call(403, "POST /v1/runs/r/publish", "{}"), "only an admin can publish a change to .github/workflows/x.yml")
	member.call(200, "POST /v1/runs/r/send", `{"text": "run: rm -r .github/workflows/x.yml; echo fixed > log"}`)
	w.belay("wait", "r")
	testkit.Contains(t, member.call(200, "POST /v1/runs/r/publish", "{}"), "/pull/1")
}

func TestSignInAtAnOpenIDProvider(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "chromium")
	provider := forges.StartProvider(t)
	certificate := home.At(t.TempDir()).Credential()
	testkit.Check(t, certificate.Make(t.Context()))
	for name, variables := range map[string]func(port string) []string{
		"on loopback": func(string) []string { return nil },
		"with TLS": func(string) []string {
			return []string{"BELAY_TLS_CERT=" + certificate.Cert(), "BELAY_TLS_KEY=" + certificate.Key()}
		},
		"behind a proxy": func(port string) []string {
			proxy := httptest.NewTLSServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: "127.0.0.1:" + port}) }})
			t.Cleanup(proxy.Close)
			return []string{"BELAY_PROXY_URL=" + proxy.URL}
		},
	} {
		t.Run(name, func(t *testing.T) {
			port := testkit.FreePort(t)
			w := newWorld(t, testkit.Tree{}, obeys).with(append(variables(port), "BELAY_LISTEN=127.0.0.1:"+port)...)
			w.belay("run", "true", "--id", "r")
			address := w.server().URL
			id, secret := provider.Register(t, address+"/login/openid/callback")
			w.belay("server", "stop")
			w = w.with("CLIENT_SECRET=" + secret)
			w.configure(fmt.Sprintf("sign_in: {issuer: %q, client_id: %s, client_secret_variable: CLIENT_SECRET}\n", provider.Issuer, id))
			w.belay("server", "start")

			tab := w.newTab()
			tab.open(address + "/runs/r")
			tab.shoot("sign-in")
			tab.click("#provider")
			tab.keys("#user_name", forges.Maintainer)
			tab.keys("#password", testkit.GiteaPassword+"\r")
			tab.click("#authorize-app")
			tab.shows("no user has the identity " + forges.Maintainer + "@example.com")
			w.belay("user", "add", "known", "--role", "viewer", "--identity", "Maintainer@example.com")
			tab.click("#provider")
			tab.shows("known, viewer", "saw 1 messages")
			testkit.Equal(t, "what a viewer can press", tab.value(`[...document.querySelectorAll("button")].filter(b => b.checkVisibility()).map(b => b.innerText)`), "Sign out")

			tab.click("#sign-out")
			tab.shows("Sign in with your account")
			tab.open(address + "/login/openid/callback?code=stolen&state=guessed")
			tab.shows("was begun in another browser")
		})
	}
}
