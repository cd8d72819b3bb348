// Package tests drives the built binary, with a real Temporal server, real
// processes and real kills. Only the model is scripted.
package tests

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/temporal/dispatch"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/script"
	"github.com/belay/belay/starter"
)

var binary string

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		fmt.Println("skipping the end-to-end tests, because of -short")
		return
	}
	dir, err := os.MkdirTemp("", "belay-bin-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "belay")
	if output, err := exec.Command("go", "build", "-tags", "crashpoints", "-o", binary, "../cmd/belay").CombinedOutput(); err != nil { //nolint:noctx // there is no test yet
		panic(fmt.Sprintf("%v\n%s", err, output))
	}
	supervisor := exec.Command("go", "build", "-ldflags=-s", "-o", binary+"-supervisor-linux-"+runtime.GOARCH, "../cmd/belay-supervisor") //nolint:noctx // as above
	supervisor.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := supervisor.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, output))
	}
	m.Run()
}

const apiKey = "sk-test-0123456789abcdef"

// A world is a user with a home, a directory and a model service.
type world struct {
	testing.TB
	home  home.Dir
	dir   string
	env   []string
	model *scripted.Service
	url   string
}

// newWorld returns a world whose runs are not sandboxed unless they ask to be. A
// request that its service refuses fails the test, unless the test takes the refusal.
func newWorld(tb testing.TB, files testkit.Tree, script scripted.Script) *world {
	tb.Helper()
	w := &world{TB: tb, home: home.At(testkit.TempDir(tb)), dir: files.Dir(tb), model: scripted.New(script)}
	service := httptest.NewServer(w.model)
	w.url = service.URL
	w.env = slices.Concat(slices.DeleteFunc(os.Environ(), func(v string) bool {
		return regexp.MustCompile(`^(BELAY|TEMPORAL|OTEL|AWS|ANTHROPIC|AZURE|GOOGLE|OLLAMA)_`).MatchString(v) || strings.Contains(v, "_API_KEY=") || strings.Contains(v, "_BASE_URL=")
	}), testkit.GitEnv, []string{
		"BELAY_HOME=" + w.home.String(), "BELAY_MODEL=anthropic/test",
		"ANTHROPIC_API_KEY=" + apiKey, "ANTHROPIC_BASE_URL=" + w.url,
		"OPENAI_API_KEY=" + apiKey, "OPENAI_BASE_URL=" + w.url + "/v1",
	})
	w.configure("")
	tb.Cleanup(func() {
		w.try("server", "stop")
		service.CloseClientConnections()
		service.Close()
		if refusals := w.model.TakeRefusals(); refusals != nil {
			tb.Errorf("the service refused %d requests, the first with: %s", len(refusals), refusals[0])
		}
		if log, _ := os.ReadFile(w.home.Log()); tb.Failed() {
			tb.Logf("the server's log:\n%.5000s", log)
		}
	})
	return w
}

// configure replaces the config file. Unless it has environments, it gets one named remote, which is this machine by way of a command.
// The finish check is off unless it says otherwise, since few scripts answer that.
func (w *world) configure(yaml string) {
	w.Helper()
	if !strings.Contains(yaml, "environments:") {
		yaml += "environments: {remote: {command: env, dir: " + w.home.String() + "/remote}}\n"
	}
	if !strings.Contains(yaml, "check_finish:") {
		yaml += "check_finish: false\n"
	}
	yaml = testkit.WithOverlay(yaml)
	testkit.Check(w, os.WriteFile(w.home.Config(), []byte(yaml+"environment: local\n"+w.providers()), 0o600))
}

// providers adds one for the format that no variable leads to, and one that
// works in this process, which has no variables.
func (w *world) providers() string {
	return "providers:\n  responses: {format: responses, base_url: " + w.url + "/v1, key_variable: OPENAI_API_KEY}\n" +
		"  keyless: {format: anthropic, base_url: " + w.url + "}\n"
}

// profile stores a profile of the user's.
func (w *world) profile(name, yaml string) {
	w.Helper()
	testkit.Tree{name + ".yaml": yaml}.In(w, w.home.Profiles())
}

// client returns the Go client of a server that is ready.
func (w *world) client() *starter.Client {
	w.Helper()
	w.belay("server", "start")
	c, err := starter.Open(w.Context(), starter.Options{Home: w.home.String()})
	testkit.Check(w, err)
	w.Cleanup(func() { _ = c.Close() })
	return c
}

// with returns the world as seen from a shell with other variables.
func (w *world) with(variables ...string) *world {
	other := *w
	other.env = slices.Concat(w.env, variables)
	return &other
}

// An outcome is what a command printed, and how it ended.
type outcome struct {
	stdout, stderr string
	code           int
}

// A process is a command that may still be running.
type process struct {
	*exec.Cmd
	w              *world
	stdout, stderr bytes.Buffer
}

func (w *world) command(args ...string) *process {
	p := &process{Cmd: exec.Command(binary, args...), w: w} //nolint:noctx // clean-ups run commands too
	p.Dir, p.Env, p.Stdout, p.Stderr = w.dir, w.env, &p.stdout, &p.stderr
	return p
}

func (p *process) start() *process {
	p.w.Helper()
	testkit.Check(p.w, p.Start())
	p.w.Cleanup(func() { _ = p.Process.Kill() })
	return p
}

func (p *process) finish() outcome {
	p.w.Helper()
	if err := p.Wait(); !errors.As(err, new(*exec.ExitError)) {
		testkit.Check(p.w, err)
	}
	return outcome{p.stdout.String(), p.stderr.String(), p.ProcessState.ExitCode()}
}

func (w *world) try(args ...string) outcome {
	w.Helper()
	return w.command(args...).start().finish()
}

// exits runs a command that must end with the given code.
func (w *world) exits(code int, args ...string) outcome {
	w.Helper()
	o := w.try(args...)
	if o.code != code {
		w.Fatalf("belay %q: exit code %d, want %d\n%s%s", args, o.code, code, o.stdout, o.stderr)
	}
	return o
}

// belay runs a command that must succeed, and returns its standard output.
func (w *world) belay(args ...string) string {
	w.Helper()
	return w.exits(0, args...).stdout
}

// refuses runs a command that must fail as bad input, with one message.
func (w *world) refuses(want string, args ...string) {
	w.Helper()
	o := w.exits(2, args...)
	testkit.Contains(w, o.stderr, want)
	testkit.Equal(w, "standard output", o.stdout, "")
}

func decode[T any](tb testing.TB, text string) (value T) {
	tb.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		tb.Fatalf("%v in %.300q", err, text)
	}
	return value
}

func (w *world) show(id string) belay.Run {
	w.Helper()
	return decode[belay.Run](w, w.belay("show", id, "--json"))
}

// answer returns that of a run, which must complete.
func (w *world) answer(id string) string {
	w.Helper()
	return decode[belay.Run](w, w.belay("wait", id, "--json")).Output
}

// events returns a run's log, which must have no gaps.
func (w *world) events(id string) []belay.Event {
	w.Helper()
	return w.parseLog(w.belay("logs", id, "--json", "--own"))
}

func (w *world) parseLog(lines string) (events []belay.Event) {
	w.Helper()
	for line := range strings.Lines(lines) {
		events = append(events, decode[belay.Event](w, line))
		testkit.Equal(w, "seq", events[len(events)-1].Seq, int64(len(events)))
	}
	return events
}

// Short names for what is shared with the tests of packages.
var (
	obeys, echoing, counting, once       = script.Obeys, script.Echoing, script.Counting, script.Once
	delegating, family, byModel, longJob = script.Delegating, script.Family, script.ByModel, script.LongJob
	outputs, fold                        = testkit.Outputs, testkit.Fold
	eachEnvironment                      = testkit.EachEnvironment
)

func all[T belay.EventData](events []belay.Event) []T { return testkit.All[T](events) }

// await waits until the run has logged n events of a type that satisfy ok.
func await[T belay.EventData](w *world, id string, n int, ok func(T) bool) {
	w.Helper()
	testkit.Until(w, fmt.Sprintf("run %s logs %d of %T", id, n, *new(T)), func() bool {
		found := all[T](w.parseLog(w.try("logs", id, "--json", "--own").stdout))
		return len(slices.DeleteFunc(found, func(data T) bool { return ok != nil && !ok(data) })) >= n
	})
}

// files returns the files of a run.
func (w *world) files(id string, flags ...string) testkit.Tree {
	w.Helper()
	dir := testkit.TempDir(w)
	w.belay(append([]string{"export", id, dir}, flags...)...)
	return testkit.Read(w, dir)
}

// server returns the server once it is ready.
func (w *world) server() (s home.Server) {
	w.Helper()
	testkit.Until(w, "the server is ready", func() bool {
		var state home.ServerState
		s, state = w.home.Server()
		return state == home.Ready && syscall.Kill(s.PID, 0) == nil
	})
	return s
}

// crash kills the server, and returns once it is gone.
func (w *world) crash() {
	w.Helper()
	pid := w.server().PID
	testkit.Check(w, syscall.Kill(pid, syscall.SIGKILL))
	testkit.Until(w, "the server has died", func() bool {
		s, state := w.home.Server()
		return s.PID != pid || state == home.Crashed
	})
}

func (w *world) temporal() client.Client {
	w.Helper()
	c, err := dispatch.Dial(w.Context(), w.home, w.server().Temporal, zap.NewNop())
	testkit.Check(w, err)
	w.Cleanup(c.Close)
	return c
}

// asked returns the turn of each request that the model has had.
func (w *world) asked() (turns []int) {
	for _, r := range w.model.Requests() {
		turns = append(turns, r.Turn)
	}
	return turns
}

// busy starts a run, and returns once the marked process is running.
func (w *world) busy(id, mark string, flags ...string) {
	w.Helper()
	w.belay(append([]string{"run", "work", "--detach", "--id", id}, flags...)...)
	testkit.Until(w, "the command runs", func() bool { return len(testkit.Processes(w, mark)) > 0 })
}
