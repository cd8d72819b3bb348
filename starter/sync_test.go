package starter_test

import (
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
	"github.com/belay/belay/internal/testkit/script"
	"github.com/belay/belay/starter"
)

func TestSyncKeepsAReviewersCommit(t *testing.T) {
	t.Parallel()
	testkit.EachEnvironment(t, func(t *testing.T, environment string) {
		var seen script.Tap
		w := inproc.New(t, testkit.Tree{"a": "one\n"}, seen.On(script.Family(nil)))
		testkit.Shell(t, w.Dir, "git init -qb main; git add -A; git commit -qm first")
		apply := func(branch string) (starter.Applied, error) {
			return w.Client.Apply(t.Context(), starter.Point{Run: "r"}, starter.ApplyOptions{Branch: branch})
		}
		w.Run(belay.Completed, belay.Task{ID: "r", Prompt: "echo two >> a; touch b", Profile: belay.Profile{Environment: environment}})
		_, err := apply("fix")
		testkit.Check(t, err)
		testkit.Shell(t, w.Dir, "git switch -q fix; echo three >> a; git commit -qam reviewer; git switch -q main; touch c; git add c; git commit -qm base")
		w.Refuses("`belay sync r` brings them in")(apply("fix"))

		for _, want := range []bool{true, false} {
			_, synced, err := w.Client.Sync(t.Context(), "r")
			testkit.Check(t, err)
			testkit.Equal(t, "synced", synced, want)
			w.Wait(belay.Completed, "r")
		}
		testkit.Contains(t, seen.Last().LastSaid(), "origin/fix and origin/main", "have been merged in")
		_, err = apply("fix")
		testkit.Check(t, err)
		testkit.Contains(t, testkit.Shell(t, w.Dir, "git log --format=%s fix; git ls-tree --name-only fix; git show fix:a"), "reviewer\n", "base\n", "a\nb\nc\none\ntwo\nthree\n")

		testkit.Shell(t, w.Dir, "git switch -q fix; git diff --quiet")
		applied, err := w.Client.Apply(t.Context(), starter.Point{Run: "r"}, starter.ApplyOptions{})
		testkit.Check(t, err)
		testkit.Equal(t, "what a checkout of the branch lacks", len(applied.Changes), 0)
	})
}
