package runtime_test

import (
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
	"github.com/belay/belay/internal/testkit/script"
)

func TestRuleOnAPathHoldsForEveryTool(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "git")
	testkit.EachEnvironment(t, func(t *testing.T, environment string) {
		files := testkit.Tree{".env": "PRIVATE", "api/.env": "PRIVATE", "vault/a/key": "PRIVATE", "a": "1\n", "local": "1\n", "link": "-> .env", ".gitignore": "local\ndeps/\n"}
		w := inproc.New(t, files, script.Obeys)
		testkit.Shell(t, w.Dir, "git init -q; git add .; git commit -qm first")
		const denied = `rolled back, because the rule "edit(a)" denies changing "a"`
		rules := belay.Permissions{Deny: []string{"read(.env)", "read(/vault/**)", "edit(a)", "write(local)"}}
		run := tryAll(t, w, belay.Profile{Environment: environment, Permissions: rules},
			try{"cat .env", "exit status 1"},
			try{"cat .e* link api/.env vault/a/key; grep -r PRIVATE .", "exit status"},
			try{"sed -i s/1/2/ a; touch with", denied},
			try{"touch b; mv b a", denied},
			try{"rm a", denied},
			try{"sed -i s/1/2/ local", `the rule "write(local)" denies changing "local"`},
			try{"mkdir -p deps/x; touch deps/x/a new; git add -A; git commit -qm new; git show --format= --name-status; git status -s", "A\tnew\n"},
			try{"test ! -e api || mv api moved; cat */.env", "exit status 1"},
		)
		outputs := testkit.Outputs(w.Events(run.ID))
		testkit.Equal(t, "what was committed", outputs[6], "A\tnew\n")
		testkit.Equal(t, "a command read them", strings.Contains(strings.Join(outputs, ""), "PRIVATE"), false)
		kept := w.Files(run.ID)
		for name, content := range files {
			testkit.Equal(t, name, kept[name], content)
		}
	})
}

func TestPathThatNeedsApprovalNeedsItForEveryTool(t *testing.T) {
	t.Parallel()
	testkit.EachEnvironment(t, func(t *testing.T, environment string) {
		w := inproc.New(t, testkit.Tree{"notes": "PRIVATE\n", "a": "1\n"}, script.Obeys)
		p := belay.Profile{Environment: environment, Permissions: belay.Permissions{Ask: []string{"read(notes)", "edit(a)"}}}
		run := w.Run(belay.Waiting, belay.Task{ID: "r", Prompt: "sed -i s/1/2/ a ;; grep -rs PRIVATE . ;; cat notes ;; grep -rs PRIVATE .", Profile: p})
		testkit.Equal(t, "the request", run.Reason, "needs approval: bash: cat notes")
		w.Must(w.Client.Approve(t.Context(), "r", ""))
		w.Wait(belay.Completed, "r")
		for i, want := range []string{`changing "a" needs approval`, "exit status", "PRIVATE", "exit status"} {
			testkit.Contains(t, testkit.Outputs(w.Events("r"))[i], want)
		}
	})
}

func TestApprovalOfAnotherCommandShowsNoFile(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{"notes": "PRIVATE\n"}, script.Obeys)
	p := belay.Profile{Permissions: belay.Permissions{Ask: []string{"read(notes)", "bash(grep *)"}}}
	w.Run(belay.Waiting, belay.Task{ID: "r", Prompt: "sleep 600 & echo $! >pid ;; grep -rs PRIVATE . ;; kill $(cat pid) && echo spared", Profile: p})
	w.Must(w.Client.Approve(t.Context(), "r", ""))
	w.Wait(belay.Completed, "r")
	testkit.Equal(t, "results", testkit.Outputs(w.Events("r"))[1:], []string{"[exit status 1]", "spared\n"})
}

func TestRuleThatCanNeverMatchEndsTheRunAtOnce(t *testing.T) {
	t.Parallel()
	w := inproc.New(t, testkit.Tree{}, script.Obeys)
	run := w.Run(belay.Failed, belay.Task{Profile: belay.Profile{Permissions: belay.Permissions{Deny: []string{"delegate(profil=x)"}}}})
	testkit.Contains(t, run.Reason, `names the argument "profil", and the arguments are background, profile, task`)
	testkit.Equal(t, "calls of the model", len(w.Asked()), 0)
}
