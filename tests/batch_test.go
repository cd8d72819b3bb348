package tests

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/starter"
)

// priced has each reply cost 11 cents.
const priced = "models: {anthropic/test: {price: {input: 1000, output: 1000}}}\n"

// repositories returns some that each have their number in the file n.
func repositories(tb testing.TB, count int) (dirs []string) {
	tb.Helper()
	for i := range count {
		dirs = append(dirs, testkit.Tree{"n": fmt.Sprintln(i)}.Dir(tb))
		testkit.Shell(tb, dirs[i], "git init -qb main; git add -A; git commit -qm first")
	}
	return dirs
}

func cents(u belay.Usage) int { return int(math.Round(*u.CostUSD * 100)) }

func (w *world) schedule(name string) starter.Schedule {
	w.Helper()
	return decode[starter.Schedule](w, w.belay("schedule", "show", name, "--json"))
}

func TestScheduleFiresOnceAcrossARestart(t *testing.T) {
	t.Parallel()
	m, g, repos := newMinefield(t), testkit.NewGate(t), repositories(t, 10)
	w := newWorld(t, testkit.Tree{"task.yaml": fmt.Sprintf("prompt: cp n m; %s\nverify: grep -v 3 m\nmax_send_backs: 1\nbudget: 20\nrepos: [%s]\n", g.WaitQuietly(), strings.Join(repos, ", "))}, obeys).with(m.variable())
	w.configure(priced)
	w.belay("server", "start")
	zone, _ := time.LoadLocation("Asia/Kathmandu")
	at := time.Now().Add(10 * time.Second).In(zone)
	w.belay("schedule", "add", "nightly", "--cron", at.Format("5 4 15 * * * *"), "--time-zone", zone.String(), "-f", "task.yaml", "--trust", "--on-interrupt", "rerun")
	w.crash()
	testkit.Shell(t, repos[9], "echo later > n; git commit -qam later")
	killed := m.arm(t, "job.recorded.kill")
	w.eventually("the server is killed as it starts a run", killed)
	w.eventually("four runs are open", func() bool { return len(w.runs()) == 4 })
	w.refuses("still running", "schedule", "run", "nightly")
	g.Open(t)
	w.eventually("the firing has ended", func() bool { return !w.schedule("nightly").Running })

	runs, spent := w.runs("--label", "schedule=nightly"), 0
	var worked []string
	for _, r := range runs {
		worked, spent = append(worked, r.Dir), spent+cents(r.Usage)
	}
	testkit.Equal(t, "repositories", slices.Sorted(slices.Values(worked)), slices.Sorted(slices.Values(repos)))
	testkit.Equal(t, "firings", w.schedule("nightly").Fired, 1)
	testkit.Equal(t, "the repository as it was at the firing", w.files(runs[0].Labels["batch"] + "-10")["m"], "later\n")
	report := decode[starter.Report](t, w.belay("report", "--since", "12h", "--json"))
	testkit.Equal(t, "passed, failed, and cents", []int{len(report.Passed), len(report.Failed), cents(report.Total)}, []int{9, 1, spent})
	testkit.Equal(t, "cents, by the model's count", spent, 11*len(w.model.Requests()))
	testkit.Contains(t, w.belay("report"), "Failed (1)", "Passed (9)", repos[0]+" · failed before, passes now · 1 file +1 -0", "10 runs")
	testkit.Equal(t, "failed", w.runs("--status", "failed")[0].Dir, repos[3])
}

func TestScheduleCatchesUpOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testkit.Tree{}, obeys)
	w.belay("server", "start")
	at := time.Now().Add(15 * time.Second).Truncate(5 * time.Second).UTC()
	w.belay("schedule", "add", "often", "true", "--time-zone", "UTC", "--cron", fmt.Sprintf("%d-%d %s", at.Second(), at.Second()+3, at.Format("4 15 * * * *")))
	w.belay("server", "stop")
	time.Sleep(time.Until(at.Add(5 * time.Second))) // the night, in which it misses four times
	w.belay("server", "start")
	w.eventually("it has caught up", func() bool {
		s := w.schedule("often")
		return s.Fired+s.Skipped == 4 && !s.Running
	})
	testkit.Equal(t, "runs", len(w.runs()), 1)

	testkit.Contains(t, w.belay("schedule", "pause", "often"), "is paused")
	w.belay("schedule", "run", "often")
	w.eventually("it has fired by hand, and is listed", func() bool { return len(w.runs()) == 2 && strings.Contains(w.belay("schedule", "ls"), "paused") })
	w.refuses("there is a schedule often already", "schedule", "add", "often", "true", "--cron", "@daily")
	w.refuses("will not do for --cron", "schedule", "add", "other", "true", "--cron", "at night")
	w.refuses("not a time zone", "schedule", "add", "other", "true", "--cron", "@daily", "--time-zone", "Mars")
	w.belay("schedule", "rm", "often")
	w.refuses("there is no schedule", "schedule", "resume", "often")
}

func TestBatch(t *testing.T) {
	t.Parallel()
	repos := repositories(t, 3)
	w := newWorld(t, testkit.Tree{"repos": "\ufeff# ours\r\n" + repos[0] + "\r\n\r\n" + repos[1] + " # the second\r\n" + repos[0] + "\r\n"}, obeys)
	w.configure(priced)
	report := decode[starter.Report](t, w.belay("run", "cp n m", "--repos", "repos", "--dir", repos[2], "--id", "b", "--json"))
	testkit.Equal(t, "completed", len(report.Unchecked), 3)
	testkit.Equal(t, "the last one's files", w.files("b-3")["m"], "2\n")
	w.belay("run", "cp n m", "--repos", "repos", "--dir", repos[2], "--id", "b")
	w.belay("wait", "b", "b-1", "b-2")
	testkit.Equal(t, "runs", len(w.runs()), 3)

	// Each reply passes a run's share, and the first two leave nothing.
	report = decode[starter.Report](t, w.exits(1, "run", "cp n m", "--repos", "repos", "--dir", repos[2], "--parallel", "1", "--budget", "0.2", "--json").stdout)
	testkit.Equal(t, "completed, stopped, failed, and cents", []int{len(report.Unchecked), len(report.NeedsYou), len(report.Failed), cents(report.Total)}, []int{0, 2, 1, 22})
	testkit.Contains(t, report.Failed[0].Reason, "have spent the budget of $0.2")
	w.exits(1, "wait", "b-1", report.Failed[0].ID)

	testkit.Check(t, os.RemoveAll(filepath.Join(repos[1], ".git")))
	testkit.Contains(t, w.exits(1, "run", "true", "--repos", "repos").stdout, "Failed (1)", "it could not start: clone "+repos[1], "Completed, with no check (1)")

	w.belay("run", "sleep 1000", "--dir", repos[0], "--dir", repos[2], "--parallel", "1", "--id", "c", "--detach")
	w.eventually("the first has started", func() bool { return len(w.runs("--label", "batch=c")) > 0 })
	w.belay("cancel", "c")
	runs := w.runs("--label", "batch=c")
	testkit.Equal(t, "what is left", fmt.Sprint(len(runs), " ", runs[0].Status), "1 cancelled")
}
