// Package services keeps a profile's services running in a workspace.
package services

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/secret"
	"github.com/belay/belay/internal/tools"
)

const (
	defaultTimeout = time.Minute
	// A readiness check is repeated after a delay that doubles up to maxDelay.
	firstDelay = 20 * time.Millisecond
	maxDelay   = 500 * time.Millisecond
)

// inShell runs the command line $1 as the bash tool would, with its output in the file $0.
const inShell = `exec >"$0" 2>&1; command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1"`

// A Set is the services of one run. The zero value has none running. It is for one goroutine at a time.
type Set struct {
	running map[string]*process
	// told holds the last problem that the model was told of, by service.
	told   map[string]string
	events []belay.EventData
	notes  []string
}

// A Place is where services run.
type Place struct {
	Workspace belay.Access
	// Logs is the directory for their output, as they see it.
	Logs string
	Mask secret.Mask
}

// Log returns the file that holds a service's output.
func (p Place) Log(name string) string { return path.Join(p.Logs, name+".log") }

// Start starts each service that is not running, and waits until those are ready or have failed.
// A failure is no error, since the agent may be able to mend it.
func (s *Set) Start(ctx context.Context, at Place, all map[string]belay.Service) error {
	if s.running == nil {
		s.running, s.told = map[string]*process{}, map[string]string{}
	}
	var started []*process
	var waiting sync.WaitGroup
	for _, name := range slices.Sorted(maps.Keys(all)) {
		old := s.running[name]
		switch {
		case old == nil:
		case old.failed():
			if old.problem == "" {
				s.tell(name, old.describeExit(ctx)+", and was started again")
			}
		case old.lostItsDaemon(ctx):
			s.tell(name, "was no longer ready, and was started again")
		default:
			continue
		}
		p := start(ctx, at, name, all[name])
		s.running[name], started = p, append(started, p)
		waiting.Go(func() { p.problem = p.awaitReady(ctx) })
	}
	waiting.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for _, p := range started {
		if p.problem == "" || p.problem != s.told[p.name] {
			s.events = append(s.events, belay.ServiceStarted{Name: p.name, Problem: p.problem})
		}
		if p.problem != "" {
			s.tell(p.name, p.problem)
		}
	}
	return nil
}

func (s *Set) tell(name, problem string) {
	if s.told[name] != problem {
		s.told[name], s.notes = problem, append(s.notes, "the service "+name+" "+problem)
	}
}

// Stop ends the services, and gives each a moment to shut down.
func (s *Set) Stop() {
	for _, p := range s.running {
		p.cancel()
	}
	for _, p := range s.running {
		<-p.exited
	}
	clear(s.running)
}

// Running reports whether any service has been started.
func (s *Set) Running() bool { return len(s.running) > 0 }

// TakeEvents returns what the log has yet to show.
func (s *Set) TakeEvents() (events []belay.EventData) {
	events, s.events = s.events, nil
	return events
}

// TakeNotes returns what the model has yet to hear.
func (s *Set) TakeNotes() (notes []string) {
	notes, s.notes = s.notes, nil
	return notes
}

// A process is one start of a service.
type process struct {
	belay.Service
	at     Place
	name   string
	cancel context.CancelFunc
	// problem says why it did not become ready.
	problem string

	exited chan struct{}
	code   int // set before exited is closed
}

func start(ctx context.Context, at Place, name string, service belay.Service) *process {
	p := &process{Service: service, at: at, name: name, exited: make(chan struct{})}
	ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(p.exited)
		defer p.cancel()
		exit, err := at.Workspace.Run(ctx, belay.Command{Args: []string{"sh", "-c", inShell, at.Log(name), service.Run}, Resident: true})
		p.code = exit.Code
		if err != nil {
			p.code = -1
		}
	}()
	return p
}

// failed reports whether the command has exited with an error. One that succeeds may have left a daemon.
func (p *process) failed() bool {
	select {
	case <-p.exited:
		return p.code != 0
	default:
		return false
	}
}

// lostItsDaemon reports whether a command that has succeeded was ready, and no longer is.
func (p *process) lostItsDaemon(ctx context.Context) bool {
	select {
	case <-p.exited:
	default:
		return false
	}
	if p.Ready == "" || p.problem != "" {
		return false
	}
	limited, cancel := context.WithTimeout(ctx, cmp.Or(p.Timeout, defaultTimeout))
	defer cancel()
	ready, err := p.isReady(limited)
	return err == nil && !ready
}

func (p *process) isReady(ctx context.Context) (bool, error) {
	exit, err := p.at.Workspace.Run(ctx, belay.Command{Args: []string{"sh", "-c", inShell, "/dev/null", p.Ready}})
	return exit.Code == 0, err
}

// awaitReady returns why the service is not ready, or "".
func (p *process) awaitReady(ctx context.Context) (problem string) {
	if p.Ready == "" {
		return ""
	}
	timeout := cmp.Or(p.Timeout, defaultTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for delay := firstDelay; !p.failed(); delay = min(2*delay, maxDelay) {
		ready, err := p.isReady(limited)
		if err != nil {
			return fmt.Sprintf("was not ready after %s%s", timeout, p.lastWords(ctx))
		}
		if ready {
			return ""
		}
		select {
		case <-time.After(delay):
		case <-limited.Done():
		}
	}
	return p.describeExit(ctx)
}

func (p *process) describeExit(ctx context.Context) string {
	return fmt.Sprintf("exited with status %d%s", p.code, p.lastWords(ctx))
}

func (p *process) lastWords(ctx context.Context) string {
	var output tools.Capture
	masked := p.at.Mask.Writer(&output)
	_, _ = p.at.Workspace.Run(ctx, belay.Command{Args: []string{"tail", "-n", "20", p.at.Log(p.name)}, Output: masked}) // they are only a help
	_ = masked.Close()
	if cause := tools.Cause(output.Text()); cause != "" {
		return " (" + cause + ")"
	}
	return ""
}
