// Package demo is a small project with a bug, and a scripted model that fixes it.
package demo

import (
	"context"
	"embed"
	"io/fs"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
)

// What the demo says before and after the run.
const (
	Introduction = `The model in this demo is scripted: it needs no key and no network. The rest is
real. While a command is running, the demo kills its own server with kill -9.`

	Conclusion = `The last command started twice, and CHANGES.md has its line once: the files were
rolled back before it ran again. Now try a real task, in a repository of yours:

  export ANTHROPIC_API_KEY=...    # or OPENAI_API_KEY
  belay run "make the tests pass"`
)

//go:embed project
var files embed.FS

// killMarker is what the last command prints once it has half changed the files.
const killMarker = "noted the fix; running the slow tests"

func script() scripted.Script {
	turns := scripted.Turns(
		scripted.Bash("bash test.sh").Saying("I'll run the tests to see what fails."),
		scripted.Use("read", "path", "average.sh").Saying("The averages are too low. Let me read the code."),
		scripted.Use("edit", "path", "average.sh", "old", `"${@:2}"`, "new", `"$@"`).Saying("The loop skips its first argument."),
		scripted.Bash(`echo "- Count the first number too." >> CHANGES.md; echo "`+killMarker+`"; sleep 3; bash test.sh`).
			Saying("Now I'll note the fix and test again."),
		scripted.Say("The loop in average.sh skipped the first number. I fixed it, and all three tests pass."),
	)
	return func(r scripted.Request) scripted.Reply {
		reply := turns(r)
		reply.Pace = 40 * time.Millisecond
		return reply
	}
}

// ShouldKill reports whether an event marks the moment to kill the server.
func ShouldKill(event belay.Event) bool {
	progress, ok := event.Data.(belay.ToolProgress)
	return ok && progress.Line == killMarker
}

// A Project is the demo's files on disk, with its model on a local port.
type Project struct {
	dir    string
	url    string
	server *http.Server
}

// Start writes the project into dir, and starts the model.
func Start(ctx context.Context, dir string) (*Project, error) {
	project, err := fs.Sub(files, "project")
	if err != nil {
		return nil, err
	}
	if err := os.CopyFS(dir, project); err != nil {
		return nil, err
	}
	// This marks the top of the project, even if dir lies in some checkout.
	if err := os.Mkdir(dir+"/.git", 0o700); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Project{dir, "http://" + listener.Addr().String(), &http.Server{Handler: scripted.New(script()), ReadHeaderTimeout: time.Minute}}
	go p.server.Serve(listener) //nolint:errcheck // it returns when closed
	return p, nil
}

// Variables returns the environment variables that lead a server to the model.
func (p *Project) Variables() map[string]string {
	return map[string]string{"ANTHROPIC_BASE_URL": p.url, "ANTHROPIC_API_KEY": "none"}
}

// Task returns the task. It does without the sandbox, so that it runs anywhere,
// and its commands are known to be safe to repeat.
func (p *Project) Task() belay.Task {
	return belay.Task{
		ID: "demo", Prompt: "make the tests pass", Dir: p.dir,
		Profile: belay.Profile{Model: "anthropic/scripted", Environment: "local", OnInterrupt: belay.Rerun, CheckFinish: new(false)},
	}
}

// Close stops the model.
func (p *Project) Close() error { return p.server.Close() }
