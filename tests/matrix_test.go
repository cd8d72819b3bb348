package tests

import (
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/testkit"
)

var (
	wholeMatrix = flag.Bool("matrix", false, "run every case of the crash matrix, and not a sample")
	matrixSeed  = flag.Uint64("seed", 1, "the first seed of the random kills")
)

// A minefield is the directory through which a test arms crash points.
type minefield string

func newMinefield(tb testing.TB) minefield {
	tb.Helper()
	return minefield(tb.TempDir())
}

func (m minefield) variable() string { return "BELAY_CRASH=" + string(m) }

// arm has the next process to reach a point do something like "tool.acted.kill",
// and returns the function that says whether one has.
func (m minefield) arm(tb testing.TB, action string) (fired func() bool) {
	tb.Helper()
	path := filepath.Join(string(m), action)
	testkit.Check(tb, os.WriteFile(path, nil, 0o600))
	return func() bool {
		_, err := os.Stat(path)
		return err != nil
	}
}

func (m minefield) reached() (points []string) {
	entries, _ := os.ReadDir(string(m))
	for _, entry := range entries {
		if point, ok := strings.CutSuffix(entry.Name(), ".reached"); ok {
			points = append(points, point)
		}
	}
	return points
}

func isFrozen(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Contains(string(status), ") T ")
}

func scenarioWorld(tb testing.TB) *world {
	tb.Helper()
	testkit.NeedSandbox(tb)
	return newWorld(tb, scenarioFiles(), scenarioModel)
}

// calm plays a scenario undisturbed, and returns the points that it reaches.
func (s scenario) calm(t *testing.T) (aftermath, []string) {
	t.Helper()
	m := newMinefield(t)
	w := scenarioWorld(t).with(m.variable())
	defer w.belay("server", "stop")
	s.play(user{w})
	points := m.reached() // before the checker reaches more
	return w.aftermath(), points
}

// TestMatrixPoints kills whichever process reaches a point, in the first scenario that does.
func TestMatrixPoints(t *testing.T) {
	t.Parallel()
	type played struct {
		scenario
		calm aftermath
	}
	reaching := map[string][]played{}
	for _, s := range scenarios {
		calm, points := s.calm(t)
		for _, point := range points {
			reaching[point] = append(reaching[point], played{s, calm})
		}
	}
	covered := slices.Sorted(maps.Keys(reaching))
	for _, point := range covered {
		if !*wholeMatrix && crc32.ChecksumIEEE([]byte(point))%6 != 0 {
			continue
		}
		t.Run(point, func(t *testing.T) {
			t.Parallel()
			// A quick step streams only if the machine is slow, so a scenario may have reached a point by chance.
			for _, s := range reaching[point] {
				m := newMinefield(t)
				w, fired := scenarioWorld(t).with(m.variable()), m.arm(t, point+".kill")
				s.play(user{w})
				killed := fired()
				s.calm.check(w)
				if killed {
					return
				}
			}
			if kind, streams := strings.CutSuffix(point, ".streaming"); !streams || kind == string(step.Model) {
				t.Fatal("no process was killed")
			}
		})
	}
	for _, kind := range step.Kinds() {
		for _, boundary := range []string{"taken", "begun", "committing", "committed"} {
			testkit.Contains(t, strings.Join(covered, " ")+" ", string(kind)+"."+boundary+" ")
		}
	}
	t.Logf("%d points: %s", len(covered), slices.Sorted(slices.Values(covered)))
}

// TestMatrixRandomKills kills the server four times in a scenario, which is one short of what a call may survive.
func TestMatrixRandomKills(t *testing.T) {
	t.Parallel()
	for i, s := range scenarios[:6] {
		if i > 0 && !*wholeMatrix {
			break
		}
		calm, _ := s.calm(t)
		for seed := *matrixSeed; seed < *matrixSeed+map[bool]uint64{false: 2, true: 5}[*wholeMatrix]; seed++ {
			t.Run(fmt.Sprint(s.name, "-", seed), func(t *testing.T) {
				t.Parallel()
				w := scenarioWorld(t)
				w.belay("server", "start")
				played, over := context.WithCancel(t.Context())
				var killer sync.WaitGroup
				killer.Go(func() {
					for random, kills, last := rand.New(rand.NewPCG(seed, uint64(i))), 0, 0; kills < 4 && played.Err() == nil; time.Sleep(time.Millisecond) {
						if server, state := w.home.Server(); state == home.Ready && server.PID != last {
							time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
							_ = syscall.Kill(server.PID, syscall.SIGKILL)
							kills, last = kills+1, server.PID
						}
					}
				})
				defer killer.Wait()
				defer over()
				s.play(user{w})
				over()
				killer.Wait()
				calm.check(w)
			})
		}
	}
}

// A fault befalls a cluster whose one worker is frozen at a point.
type fault struct {
	name, point string
	// sampled says that it runs without -matrix.
	sampled bool
	befall  func(f *fleet, frozen member)
}

func (m member) wake() { testkit.Check(m.world, m.Process.Signal(syscall.SIGCONT)) }

func faults() (all []fault) {
	outage := func(of func(*fleet) *testkit.Service) func(*fleet, member) {
		return func(f *fleet, frozen member) {
			of(f).Kill()
			frozen.wake()
			time.Sleep(3 * time.Second) // the length of the outage
			of(f).Start()
		}
	}
	for _, point := range []string{"model.streaming", "tool.acted", "tool.worked", "tool.committing", "tool.committed"} {
		all = append(all,
			fault{"worker-lost", point, point == "tool.acted", func(f *fleet, frozen member) {
				frozen.lose()
				f.up("worker-2")
			}},
			fault{"worker-frozen", point, point == "tool.worked", func(f *fleet, frozen member) {
				second := f.up("worker-2")
				testkit.Until(f, "the second worker has the run", func() bool { return second.has(f.show("r")) })
				frozen.wake()
			}},
			fault{"postgres-restarted", point, point == "tool.committing", outage(func(f *fleet) *testkit.Service { return f.postgres.Service })},
			fault{"s3-restarted", point, point == "tool.acted", outage(func(f *fleet) *testkit.Service { return f.s3 })},
			fault{"temporal-restarted", point, point == "tool.committed", outage(func(f *fleet) *testkit.Service { return f.temporal })},
		)
	}
	return all
}

// TestMatrixCluster has a Temporal with default settings.
func TestMatrixCluster(t *testing.T) {
	t.Parallel()
	s := scenario{play: func(u user) { u.run(0, "cluster") }}
	calm, _ := s.calm(t)
	for _, fault := range faults() {
		if !fault.sampled && !*wholeMatrix {
			continue
		}
		t.Run(fault.name+"-at-"+fault.point, func(t *testing.T) {
			t.Parallel()
			f, m := scenarioWorld(t).fleet(), newMinefield(t)
			worker, frozen := f.up("worker-1", m.variable()), m.arm(t, fault.point+".freeze")
			f.belay("run", "cluster", "--id", "r", "--detach", "--environment", "sandbox")
			viewer := f.with("PGAPPNAME=viewer").command("wait", "r").start()
			testkit.Until(t, "the viewer has the store open", func() bool { // or an outage would rightly keep it from starting
				return f.postgres.Exec("postgres", `SELECT 1 / count(*) FROM pg_stat_activity WHERE application_name = 'viewer' AND query LIKE 'LISTEN%'`) == nil
			})
			testkit.Until(t, "the worker is frozen", func() bool { return frozen() && isFrozen(worker.Process.Pid) })
			fault.befall(f, worker)
			ended := viewer.finish()
			testkit.Equal(t, "how a viewer ends, after "+ended.stderr, ended.code, 0)
			calm.check(f.world)
		})
	}
}

func TestMatrixFullDisk(t *testing.T) {
	t.Parallel()
	s := scenario{play: func(u user) { u.run(0, "cluster") }}
	calm, _ := s.calm(t)
	for _, point := range []string{"tool.acted", "tool.begun", "tool.committing", "model.streaming"}[:map[bool]int{false: 1, true: 4}[*wholeMatrix]] {
		t.Run(point, func(t *testing.T) {
			m := newMinefield(t)
			w, frozen := scenarioWorld(t).onSmallDisk().with(m.variable()), m.arm(t, point+".freeze")
			w.belay("run", "cluster", "--id", "r", "--detach", "--environment", "sandbox")
			testkit.Until(t, "the server is frozen", frozen)
			testkit.Shell(t, w.home.String(), "cat /dev/zero > filler || true")
			testkit.Check(t, syscall.Kill(w.server().PID, syscall.SIGCONT))
			time.Sleep(3 * time.Second) // the length of the outage
			testkit.Contains(t, w.show("r").Reason, "the disk is full")
			testkit.Shell(t, w.home.String(), "rm filler")
			w.until("r", belay.Completed)
			calm.check(w)
		})
	}
}
