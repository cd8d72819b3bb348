package runtime_test

import (
	"os"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
	"github.com/belay/belay/internal/testkit/script"
)

// Each of these stops by itself, at 400 MB or 255 processes.
const (
	hog   = `head -c 400000000 /dev/zero | tail | sleep 20 && echo survived`
	storm = `f() { if [ $1 -gt 0 ]; then f $(($1 - 1)) & f $(($1 - 1)) & wait; else exec sleep 20; fi; }; f 7; echo survived`
)

func TestRunawayEndsOnlyItsOwnCommand(t *testing.T) {
	t.Parallel()
	testkit.EachEnvironment(t, func(t *testing.T, environment string) {
		w, gate := inproc.New(t, testkit.Tree{}, script.Obeys), testkit.NewGate(t)
		w.Profile("other", "environment: sandbox\n"+testkit.Mounts(gate))
		other := belay.Profile{Name: "other"}
		if environment == "local" {
			other = belay.Profile{}
		}
		w.Start(belay.Task{ID: "other", Prompt: gate.Wait() + "; touch done", Profile: other})
		tryAll(t, w, belay.Profile{Environment: environment, Resources: belay.Resources{Memory: 100 << 20, Processes: 40}},
			try{"sleep 600 & echo $! >pid", "no output"},
			try{hog, "went over their limit of 100 MiB of memory"},
			try{storm, "[exit status 137]\n[the run's processes went over their limit of 40 processes, so the command that ran"},
			try{"for i in $(seq 60); do sleep 20 & done", "limit of 40 processes"},
			try{"kill -0 $(cat pid) && echo spared", "spared"},
		)
		gate.Open(t)
		w.Wait(belay.Completed, "other")
		testkit.Equal(t, "the other run's files", w.Files("other"), testkit.Tree{"done": ""})
	})
}

func TestCommandsAreTheFirstToGoWhenMemoryRunsOut(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/proc/self/oom_score_adj"); err != nil {
		testkit.Missing(t, "Linux")
	}
	tryAll(t, inproc.New(t, testkit.Tree{}, script.Obeys), belay.Profile{Environment: "local"},
		try{"until grep 1000 /proc/$$/oom_score_adj; do sleep 0.01; done", "1000"})
}
