package starter_test

import (
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model/scripted"
	"github.com/belay/belay/internal/testkit"
	"github.com/belay/belay/internal/testkit/inproc"
	"github.com/belay/belay/internal/testkit/script"
	"github.com/belay/belay/starter"
)

func TestRunTakesTheRepositorysSetUp(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	var seen script.Tap
	w := inproc.New(t, testkit.Tree{
		"CLAUDE.md": "Use tabs. @style.md @.env @ignored @denied", "style.md": "Be brief.", ".cursorrules": "x",
		".env": "KEY=PRIVATE", "ignored": "PRIVATE", "denied": "PRIVATE", ".belayignore": "ignored",
		".claude/skills/lint/SKILL.md": "---\ndescription: Use when: linting.\n---\nRun the linter.", ".claude/skills/bad/SKILL.md": "None.",
		".claude/skills/own/SKILL.md": "---\ndescription: Theirs.\n---\nTheirs.", ".claude/commands/review.md": "Review $ARGUMENTS.",
	}, seen.On(scripted.Turns(scripted.Use("skill", "name", "lint"), scripted.Use("skill", "name", "own"), scripted.Say("Done."))))
	mine := testkit.Tree{"own/SKILL.md": "---\ndescription: Mine.\n---\nMine.", "link": "-> own"}.Dir(t)
	var notes []string
	c := open(t, starter.Options{Home: w.Home.String(), Note: func(note string) { notes = append(notes, note) }})
	profile := belay.Profile{
		Skills: []string{mine}, Commands: map[string]string{"fix": "Fix it."}, Permissions: belay.Permissions{Deny: []string{"read(denied)"}}, Environment: "sandbox",
	}
	run := func(prompt string) scripted.Request {
		notes = nil
		w.Wait(belay.Completed, w.Must(c.Start(t.Context(), belay.Task{Prompt: prompt, Dir: w.Dir, Profile: profile})).ID)
		return seen.Last()
	}

	last := run("/review all")
	testkit.Equal(t, "prompt", last.Prompt, "Review all.")
	testkit.Contains(t, last.System, "from CLAUDE.md:\n\nUse tabs.", "from style.md:\n\nBe brief.")
	testkit.Contains(t, string(last.Body), "lint: Use when: linting.", "Run the linter.", `own: Mine.`)
	testkit.Equal(t, "a file that is kept from the model got there", strings.Contains(string(last.Body), "PRIVATE"), false)
	testkit.Contains(t, strings.Join(notes, "\n"), "skipped the skill in .claude/skills/bad:", "/link: it is a link",
		"the agent gets 2 skills, CLAUDE.md, style.md; Belay leaves aside .cursorrules\n", "the prompt is the command in .claude/commands/review.md")

	testkit.Equal(t, "prompt", run("/fix").Prompt, "Fix it.")
	testkit.Equal(t, "prompt", run("/tmp is full").Prompt, "/tmp is full")
	testkit.Contains(t, strings.Join(notes, "\n"), "there is no command /tmp")
}
