package run_test

import (
	"cmp"
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/run/step"
)

var (
	schedules = flag.Int("schedules", 0, "how many schedules the simulation tries; the default is as many as fit in a second")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first schedule; the default is random")
)

// TestSimulation drives the rules with simulated workflows, workers and people, in random orders
// and with faults. The guarantees are checked after every command.
func TestSimulation(t *testing.T) {
	first, deadline := cmp.Or(*firstSeed, rand.Uint64N(1e15)), time.Now().Add(time.Second)
	var tried atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := tried.Add(1); !t.Failed() && (n <= int64(*schedules) || *schedules == 0 && time.Now().Before(deadline)); n = tried.Add(1) {
				seed := first + uint64(n) - 1
				if failure := simulate(seed); failure != "" {
					t.Errorf("%s\nrepeat it with: go test ./internal/run -run Simulation -schedules 1 -seed %d", failure, seed)
				}
			}
		})
	}
	workers.Wait()
	t.Logf("%d schedules from the seed %d", tried.Load()-int64(runtime.GOMAXPROCS(0)), first)
}

const root = "root"

// A simulation is one schedule.
type simulation struct {
	*world
	*rand.Rand
	spec   run.Spec
	states map[digest.Hash]simState
	truths map[string]*truth
	// trace holds each command, for the report of a failure.
	trace []traced

	workflows []*workflow
	attempts  []*attempt
	signals   []signal
	// tools holds those that the model calls. It differs between schedules, so that some have deep families.
	tools []string
	// calm says that there are no more faults, and that the model wants to finish.
	calm bool
	// lossy says that signals may be lost. Without that, no nudge is ever repeated.
	lossy bool
}

// A simState stands for a stored state. Its files are the ids of the calls that changed them.
type simState struct {
	run.State
	messages []model.Message
	files    []string
}

type traced struct {
	run     string
	command run.Command
	err     error
}

// simulate returns a description of the first guarantee that a schedule breaks, or "".
func simulate(seed uint64) (failure string) {
	s := &simulation{world: newWorld(), Rand: rand.New(rand.NewPCG(seed, 0)), states: map[digest.Hash]simState{}, truths: map[string]*truth{}}
	defer func() {
		if broken := recover(); broken != nil {
			for _, t := range s.trace[max(0, len(s.trace)-30):] {
				failure += fmt.Sprintf("\n%s: %T: %v", t.run, t.command, t.err)
			}
			failure = fmt.Sprint(broken, "; the last commands were:", failure)
		}
	}()
	s.lossy = s.oneIn(2)
	for range 3 {
		s.tools = append(s.tools, pick(s, []string{"edit", "risky", run.DelegateTool}))
	}
	if s.oneIn(3) {
		s.spec.Profile.Verify = "check"
	}
	if s.oneIn(4) {
		s.spec.Profile.Limits.Turns = 2 + s.IntN(4)
	}
	first := s.newRun(root, "")
	s.record(s.write(run.Create(s.world, first.Record, first.Events)))
	s.launch(root)

	personsShare := s.IntN(20)
	for range 20 + s.IntN(130) {
		switch n := s.IntN(100); {
		case n < 5:
			s.injectFault()
		case n < 7:
			s.reconcile()
		case n < 7+personsShare:
			s.actAsPerson()
		default:
			s.advance()
		}
	}

	s.calm = true
	for round := 0; ; round++ {
		s.require(round < 50, "the runs never end")
		s.runUntilIdle()
		s.checkIdle()
		if !s.unblock() {
			return ""
		}
	}
}

func (s *simulation) oneIn(n int) bool { return s.IntN(n) == 0 }

func pick[T any](s *simulation, all []T) T { return all[s.IntN(len(all))] }

func (s *simulation) require(holds bool, broken string) {
	if !holds {
		panic(broken)
	}
}

func (s *simulation) save(state simState) digest.Hash {
	var hash digest.Hash
	binary.BigEndian.PutUint32(hash[:], uint32(len(s.states)+1))
	s.states[hash] = state
	return hash
}

// load returns a copy of a state, for a step to change.
func (s *simulation) load(name string) simState {
	hash, _ := digest.Parse(name)
	state := s.states[hash]
	state.Children, state.Queued = slices.Clone(state.Children), slices.Clip(state.Queued)
	state.messages, state.files = slices.Clip(state.messages), slices.Clip(state.files)
	return state
}

func (s *simulation) newRun(id, parent string) run.NewChild {
	rec := run.Record{Run: belay.Run{ID: id, Parent: parent}}
	if parent != "" {
		rec.Relation = belay.Delegate
	}
	rec.Head = step.Result{State: s.save(simState{messages: []model.Message{model.Say("task")}}).String(), Next: run.First(s.spec, run.State{}, 0, false)}
	return run.NewChild{Record: rec, Events: []belay.EventData{belay.RunStarted{}, belay.Checkpoint{State: rec.Head.State}}}
}

// apply carries out a command, and sends the nudges that the store would.
func (s *simulation) apply(id string, c run.Command) (run.Record, error) {
	s.now = s.now.Add(time.Second)
	changes, err := s.write(run.Apply(s.world, id, c))
	s.trace = append(s.trace, traced{id, c, err})
	s.record(changes, err)
	for _, rec := range changes.Wakes {
		s.nudge(rec)
	}
	return changes.Records[0], err
}

// advance has one workflow, attempt or signal take its next small step. It reports whether any could.
func (s *simulation) advance() bool {
	ready := slices.DeleteFunc(slices.Clone(s.workflows), func(w *workflow) bool { return !w.ready() })
	total := len(ready) + len(s.attempts) + len(s.signals)
	if total == 0 {
		return false
	}
	switch n := s.IntN(total); {
	case n < len(ready):
		s.advanceWorkflow(ready[n])
	case n < len(ready)+len(s.signals):
		s.deliver(n - len(ready))
	default:
		s.advanceAttempt(s.attempts[n-len(ready)-len(s.signals)])
	}
	return true
}

func (s *simulation) runUntilIdle() {
	for n := 0; s.advance() || s.reconcile(); n++ {
		s.require(n < 5000, "the runs never come to rest")
	}
}

func (s *simulation) injectFault() {
	switch kind := s.IntN(4); {
	case kind == 0 && len(s.signals) > 0:
		s.signals = append(s.signals, pick(s, s.signals))
	case kind == 1 && len(s.signals) > 0 && s.lossy:
		s.signals = s.signals[1:]
	case kind == 2 && len(s.attempts) > 0: // its worker is killed
		a := pick(s, s.attempts)
		a.workflow.early = nil
		s.endAttempt(a)
	case kind == 3 && len(s.attempts) > 0: // its worker freezes, so that Temporal gives up on it, and wakes up later
		pick(s, s.attempts).abandon()
	}
}
