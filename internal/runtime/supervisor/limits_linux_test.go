package supervisor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/runtime/cgroup"
)

func TestLimitsHoldWithNoCgroup(t *testing.T) {
	lock, err := os.Create(filepath.Join(t.TempDir(), "lock"))
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	confined := &confinement{wanted: belay.Resources{Memory: 100 << 20, CPUs: 0.5, Processes: 100}, group: new(cgroup.Group)}
	c, err := launch(t.Context(), Launch{Dir: t.TempDir(), Env: []string{"PATH=" + os.Getenv("PATH")}}, lock, confined)
	if err != nil {
		t.Fatal(err)
	}
	defer c.close()
	for _, row := range []struct{ script, want string }{
		{"nproc; sleep 600 & echo $! >pid", "1\n"},
		{"head -c 400000000 /dev/zero | tail | sleep 20; echo survived", exceeded("100 MiB of memory", `the command that ran "tail" was killed`)},
		// Each of these has 30 MB resident, and they share it.
		{`big=$(head -c 30000000 /dev/zero | tr '\0' x); for i in 1 2 3 4 5; do (sleep 0.4; :) & done; wait; echo shared`, "shared\n"},
		{"kill -0 $(cat pid) && echo spared", "spared\n"},
	} {
		var output strings.Builder
		_, err := c.call(t.Context(), request{Op: opRun, Args: []string{"sh", "-c", row.script}}, belay.Command{Output: &output})
		if got := output.String() + strings.Join(confined.take(0), "\n"); err != nil || got != row.want {
			t.Errorf("%s: got %q and %v, want %q", row.script, got, err, row.want)
		}
	}
}
