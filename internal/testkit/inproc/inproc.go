// Package inproc runs tasks inside the test's process, with no binary and no Temporal.
//
// The client, the store, the runtime and the environments are the real ones.
// The model is scripted, and a plain loop stands in for each run's workflow.
package inproc

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"net/http/httptest"
	"os"
	"regexp"
	goruntime "runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/config/oauth"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/providers/mcp"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/runtime"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/runtime/modelcall"
	"github.com/belay/belay/internal/runtime/session"
	"github.com/belay/belay/internal/runtime/telemetry"
	"github.com/belay/belay/internal/runtime/visits"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/starter"
)

// APIKey is the key of every model service.
const APIKey = "sk-test-0123456789abcdef"

// The client's types, for the tests of packages that lie below it.
type (
	// ApplyOptions is [starter.ApplyOptions].
	ApplyOptions = starter.ApplyOptions
	// Changes is [starter.Changes].
	Changes = starter.Changes
	// Message is [starter.Message].
	Message = starter.Message
	// Point is [starter.Point].
	Point = starter.Point
	// RewindOptions is [starter.RewindOptions].
	RewindOptions = starter.RewindOptions
)

// Main is the TestMain of a package that uses [New]. It replaces the user's variables with the tests' own.
func Main(m *testing.M) {
	users := regexp.MustCompile(`^(BELAY|TEMPORAL|OTEL|AWS|ANTHROPIC|AZURE|GOOGLE|OLLAMA)_|_API_KEY$|_BASE_URL$`)
	// These tests often wait for a command or a delay, so more can run at once than there are cores.
	err := flag.Set("test.parallel", strconv.Itoa(2*goruntime.GOMAXPROCS(0)))
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); users.MatchString(name) {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	for _, variable := range append([]string{"ANTHROPIC_API_KEY=" + APIKey, "OPENAI_API_KEY=" + APIKey, "OPENROUTER_API_KEY=" + APIKey}, testkit.GitEnv...) {
		name, value, _ := strings.Cut(variable, "=")
		err = errors.Join(err, os.Setenv(name, value))
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

// A World is a user with a home, a directory, a model service and a worker.
type World struct {
	Client *starter.Client
	Model  *scripted.Service
	Home   home.Dir
	// Dir is the user's directory.
	Dir string

	tb  testing.TB
	url string
}

// Options change a world's worker.
type Options struct {
	// Patient has it wait out the delay before a step's next try. By default it tries again at once.
	Patient bool
	// Environments are offered beside "local", which is the default, and "sandbox".
	Environments map[string]belay.Environment
}

// New returns a world whose default model is anthropic/test. A request that its
// service refuses fails the test, unless the test takes the refusal.
func New(tb testing.TB, files testkit.Tree, script scripted.Script) *World {
	tb.Helper()
	return Options{}.New(tb, files, script)
}

// New is [New] with the options.
func (o Options) New(tb testing.TB, files testkit.Tree, script scripted.Script) *World {
	tb.Helper()
	dir, err := home.Open(testkit.TempDir(tb))
	testkit.Check(tb, err)
	w := &World{Model: scripted.New(script), Home: dir, Dir: files.Dir(tb), tb: tb}
	service := httptest.NewServer(w.Model)
	tb.Cleanup(func() {
		service.CloseClientConnections()
		service.Close()
		if refusals := w.Model.TakeRefusals(); refusals != nil {
			tb.Errorf("the service refused %d requests, the first with: %s", len(refusals), refusals[0])
		}
	})
	w.url = service.URL
	w.Configure("")

	s := testkit.StoreIn(tb, dir.Store().Dir)
	serveWorkflows(tb, dir, s, o.newRuntime(tb, dir, s), o.Patient)
	w.Client, err = starter.Open(tb.Context(), starter.Options{Home: dir.String(), User: "tester"})
	testkit.Check(tb, err)
	tb.Cleanup(func() { testkit.Check(tb, w.Client.Close()) })
	return w
}

// newRuntime wires a runtime as package worker does, and publishes what it offers.
func (o Options) newRuntime(tb testing.TB, dir home.Dir, s *store.Store) *runtime.Runtime {
	tb.Helper()
	environments := providers.Environments(dir, o.Environments)
	traces, err := telemetry.New(tb.Context(), s, nil, zap.NewNop())
	testkit.Check(tb, err)
	r, err := runtime.New(attempt.Deps{
		Opener: session.NewOpener(dir, s, environments),
		Models: modelcall.New(providers.Dial), Connect: mcp.Client{Logins: oauth.Logins(dir.MCPLogins())}.Open, StartAgent: providers.StartAgent, Telemetry: traces, Log: zap.NewNop(),
	}, nil, func(context.Context, run.Record) error { return nil })
	testkit.Check(tb, err)
	tb.Cleanup(r.Close)
	stopVisits, err := visits.Serve(dir.WorkerSocket(step.Queue), r)
	testkit.Check(tb, err)
	tb.Cleanup(stopVisits)

	settings, err := config.Load(dir.Config())
	testkit.Check(tb, err)
	offer := store.Offer{Environments: map[string]store.EnvironmentOffer{}, Tools: r.Tools(), Variables: settings.Fingerprints()}
	all, err := environments()
	testkit.Check(tb, err)
	for name, environment := range all {
		_, configured := settings.Remotes()[name]
		offer.Environments[name] = store.EnvironmentOffer{Capabilities: environment.Capabilities(), Configured: configured}
	}
	testkit.Check(tb, s.Queues.SetOffer(tb.Context(), step.Queue, offer))
	return r
}

// Configure replaces the config file. The providers anthropic, openai, responses,
// openrouter and ollama always lead to the world's service. Unless it has
// environments, it gets one named remote, which is this machine by way of a command.
func (w *World) Configure(yaml string) {
	w.tb.Helper()
	if !strings.Contains(yaml, "environments:") {
		yaml += "\nenvironments: {remote: {command: env, dir: " + w.Home.String() + "/remote}}\n"
	}
	testkit.Check(w.tb, os.WriteFile(w.Home.Config(), []byte(testkit.WithOverlay(yaml)+strings.ReplaceAll(`
model: anthropic/test
check_finish: false
environment: local
providers:
  anthropic: {base_url: URL}
  openai: {base_url: URL/v1}
  openrouter: {base_url: URL/v1}
  ollama: {base_url: URL/v1}
  responses: {format: responses, base_url: URL/v1, key_variable: OPENAI_API_KEY}
`, "URL", w.url)), 0o600))
}

// Profile stores a profile of the user's.
func (w *World) Profile(name, yaml string) {
	w.tb.Helper()
	testkit.Tree{name + ".yaml": yaml}.In(w.tb, w.Home.Profiles())
}

// Try starts a task. Its default prompt is "work", and its default directory the world's.
func (w *World) Try(task belay.Task) (belay.Run, error) {
	task.Prompt, task.Dir = cmp.Or(task.Prompt, "work"), cmp.Or(task.Dir, w.Dir)
	return w.Client.Start(w.tb.Context(), task)
}

// Start is [World.Try] for a task that must be accepted.
func (w *World) Start(task belay.Task) belay.Run {
	w.tb.Helper()
	return w.Must(w.Try(task))
}

// Run is [World.Start] and then [World.Wait].
func (w *World) Run(want belay.Status, task belay.Task) belay.Run {
	w.tb.Helper()
	return w.Wait(want, w.Start(task).ID)
}

// Wait returns a run once it has ended or needs a person. It must then have the wanted status.
func (w *World) Wait(want belay.Status, id string) belay.Run {
	w.tb.Helper()
	ctx, cancel := context.WithTimeout(w.tb.Context(), 2*time.Minute)
	defer cancel()
	r, err := w.Client.Wait(ctx, id)
	if err != nil {
		r = w.Get(id)
	}
	if r.Status != want || err != nil {
		w.tb.Fatalf("run %s is %s (%s), want %s; error: %v", id, r.Status, r.Reason, want, err)
	}
	return r
}

// Must returns the result of a call to the client, which must have succeeded.
func (w *World) Must(r belay.Run, err error) belay.Run {
	w.tb.Helper()
	testkit.Check(w.tb, err)
	return r
}

// Refuses returns a check that a call to the client has failed as bad input, saying want.
func (w *World) Refuses(want string) func(any, error) {
	return func(_ any, err error) {
		w.tb.Helper()
		testkit.Fails(w.tb, err, want)
		testkit.Equal(w.tb, "it is bad input: "+err.Error(), errors.Is(err, belay.ErrInvalid), true)
	}
}

// Send gives a run a message.
func (w *World) Send(id string, m Message) {
	w.tb.Helper()
	w.Must(w.Client.Send(w.tb.Context(), id, m))
}

// Resume has a run go on.
func (w *World) Resume(id string, changes Changes) {
	w.tb.Helper()
	w.Must(w.Client.Resume(w.tb.Context(), id, changes))
}

// Fork forks a run, and then is [World.Wait] for the fork.
func (w *World) Fork(want belay.Status, from Point, changes Changes) belay.Run {
	w.tb.Helper()
	return w.Wait(want, w.Must(w.Client.Fork(w.tb.Context(), from, "", changes)).ID)
}

// Get returns a run as it is.
func (w *World) Get(id string) belay.Run {
	w.tb.Helper()
	return w.Must(w.Client.Get(w.tb.Context(), id))
}

// Children returns a run's delegates and attempts, oldest first.
func (w *World) Children(id string) []belay.Run {
	w.tb.Helper()
	children, err := w.Client.Children(w.tb.Context(), id)
	testkit.Check(w.tb, err)
	return children
}

// Events returns a run's log, which must have no gaps.
func (w *World) Events(id string) (events []belay.Event) {
	w.tb.Helper()
	for event, err := range w.Client.Events(w.tb.Context(), id, 0) {
		testkit.Check(w.tb, err)
		events = append(events, event)
		if event.Seq != int64(len(events)) {
			w.tb.Fatalf("event %d of run %s has the number %d", len(events), id, event.Seq)
		}
	}
	return events
}

// Files returns the latest files of a run.
func (w *World) Files(id string) testkit.Tree {
	w.tb.Helper()
	return w.FilesAt(Point{Run: id})
}

// FilesAt returns the files of a checkpoint.
func (w *World) FilesAt(point Point) testkit.Tree {
	w.tb.Helper()
	dir := testkit.TempDir(w.tb)
	testkit.Check(w.tb, w.Client.Export(w.tb.Context(), point, dir))
	return testkit.Read(w.tb, dir)
}

// Asked returns the turn of each request that the model has had.
func (w *World) Asked() (turns []int) {
	for _, r := range w.Model.Requests() {
		turns = append(turns, r.Turn)
	}
	return turns
}
