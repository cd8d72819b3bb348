package project_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/files/project"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/objects"
	"github.com/belay/belay/internal/testkit"
)

// open stores a tree, in which the model may read no file that is named private.
func open(t *testing.T, files testkit.Tree, workDir string) (project.Project, *objects.Store) {
	t.Helper()
	store := testkit.Objects(t)
	taken, err := snapshot.Open(store, files.Dir(t), snapshot.Options{}).Snapshot(t.Context())
	testkit.Check(t, err)
	tree, err := digest.Parse(taken)
	testkit.Check(t, err)
	return project.Project{Objects: store, Tree: tree, WorkDir: workDir, Hidden: func(name string) bool { return strings.HasSuffix(name, "private") }}, store
}

func TestWhichInstructionsAreTaken(t *testing.T) {
	outside := testkit.Tree{"key": "k"}.Dir(t)
	for name, c := range map[string]struct {
		files       testkit.Tree
		taken, left string
	}{
		"from the top down":     {testkit.Tree{"AGENTS.md": "a", "sub/claude.md": "b", "other/AGENTS.md": "c", "sub/deep/AGENTS.md": "d"}, "AGENTS.md sub/claude.md", ""},
		"all of Claude's":       {testkit.Tree{"CLAUDE.md": "a", ".claude/CLAUDE.md": "b", "CLAUDE.local.md": "c"}, "CLAUDE.md .claude/CLAUDE.md CLAUDE.local.md", ""},
		"both":                  {testkit.Tree{"AGENTS.md": "a", "CLAUDE.md": "b"}, "AGENTS.md", "CLAUDE.md"},
		"an empty AGENTS.md":    {testkit.Tree{"AGENTS.md": "\ufeff\r\n", "CLAUDE.md": "b"}, "CLAUDE.md", ""},
		"one links to another":  {testkit.Tree{"AGENTS.md": "a", "CLAUDE.md": "-> AGENTS.md"}, "AGENTS.md", ""},
		"imports":               {testkit.Tree{"CLAUDE.md": "@docs/a.md\nSee @README, (@b\\ c.md#top).", "docs/a.md": "@./d.md @../CLAUDE.md", "docs/d.md": "d", "README": "r", "b c.md": "b"}, "CLAUDE.md docs/a.md docs/d.md README b c.md", ""},
		"imports of a link":     {testkit.Tree{"CLAUDE.md": "-> docs/a.md", "docs/a.md": "@b", "docs/b": "b", "b": "wrong"}, "CLAUDE.md docs/b", ""},
		"no imports":            {testkit.Tree{"CLAUDE.md": "me@a `x @a` @sub @nobody <!-- @a -->\n```\n@a\n```\n~~~\n@a", "a": "a"}, "CLAUDE.md", ""},
		"imports that lead out": {testkit.Tree{"CLAUDE.md": "@../key @" + outside + "/key @link @loop @/key", "link": "-> " + outside + "/key", "loop": "-> loop", "key": "k"}, "CLAUDE.md", ""},
		"hidden imports":        {testkit.Tree{"CLAUDE.md": "@private @PRIVATE @link", "private": "p", "link": "-> private"}, "CLAUDE.md", ""},
		"imports too deep":      {testkit.Tree{"CLAUDE.md": "@1", "1": "@2", "2": "@3", "3": "@4", "4": "@5", "5": "@6", "6": "x"}, "CLAUDE.md 1 2 3 4 5", "6"},
		"imports too large":     {testkit.Tree{"CLAUDE.md": "@a @b @c", "a": strings.Repeat("a", 600_000), "b": strings.Repeat("b", 600_000), "c": "\x00"}, "CLAUDE.md a", "b c"},
	} {
		c.files["sub/"] = ""
		p, _ := open(t, c.files, "sub")
		got, err := p.Instructions(t.Context())
		testkit.Check(t, err)
		testkit.Equal(t, name+": taken", strings.Join(got.Taken, " "), c.taken)
		testkit.Equal(t, name+": left", strings.Join(got.Left, " "), c.left)
	}
}

func TestInstructionsAsPeopleSaveThem(t *testing.T) {
	p, _ := open(t, testkit.Tree{"Claude.md": "\ufeff@Style.md\r\n\r\n", "style.md": "\xff\xfea\x00\r\x00\n\x00b\x00"}, ".")
	got, err := p.Instructions(t.Context())
	testkit.Check(t, err)
	testkit.Equal(t, "text", got.Text, "The project's instructions, from Claude.md:\n\n@Style.md\n\nThe project's instructions, from style.md:\n\na\nb")

	p, _ = open(t, testkit.Tree{"AGENTS.md": strings.Repeat("a", 1<<20+1)}, ".")
	_, err = p.Instructions(t.Context())
	testkit.Fails(t, err, "AGENTS.md is larger than the limit of 1 MiB")
}

func TestFrontMatterAsItIsPublished(t *testing.T) {
	for _, head := range []string{
		"---\nname: pdf\ndescription: Use when: a file is #1.\n---\n",
		"\ufeff\r\n--- \r\nName: pdf\r\n\r\nDescription: Use when: a file is #1.\r\n---\r\n",
		"---\nargument-hint: [a] [b]\nname: \"pdf\"\ndescription: 'Use when: a file is #1.' # why\nmetadata:\n  name: other\n---",
		"---\ndescription: >-\n  Use when: a file\n  is #1.\n# a comment\nname: PDF tools\n---\n",
		"---\ndescription: |\n  Use when:\n  a file is #1.\n---\n",
		"---\ndescription:\n  Use when: a file\n  is #1.\nallowed-tools: Bash(git *), *\n---\n",
	} {
		p, _ := open(t, testkit.Tree{".claude/skills/pdf/SKILL.md": head}, ".")
		skills, err := p.Skills(t.Context())
		testkit.Check(t, err)
		testkit.Equal(t, "skipped", skills.Skipped, nil)
		testkit.Equal(t, head, skills.List[0].Skill, run.Skill{Name: "pdf", Description: "Use when: a file is #1."})
	}
}

func skill(description string) string { return "---\ndescription: " + description + "\n---\nDo it." }

func TestSkillsAsTheyAreInstalled(t *testing.T) {
	p, store := open(t, testkit.Tree{
		".agents/skills/both/SKILL.md": skill("Both"), ".agents/skills/both/run.sh": "true", ".claude/skills/both": "-> ../../.agents/skills/both",
		".github/skills": "-> ../shared", "shared/lower/skill.md": skill("Lower"), "shared/README.md": "Not a skill.",
		".codex/skills/linked/SKILL.md": "-> ../../../docs/linked.md", "docs/linked.md": skill("Linked"),
		".claude/skills/near/SKILL.md": skill("Far"), "sub/.claude/skills/near/SKILL.md": skill("Near"),
		".claude/skills/deploy/SKILL.md": skill("Deploys\ndisable-model-invocation: true"),
		".claude/skills/bare/SKILL.md":   "Do it.", ".claude/skills/bad name/SKILL.md": skill("Bad"), ".claude/skills/out": "-> /usr/share",
		".claude/skills/large/SKILL.md": skill(strings.Repeat("a", 1<<20)), ".claude/skills/keys/SKILL.md": skill("Keys"), ".claude/skills/keys/in/private": "p",
	}, "sub")
	skills, err := p.Skills(t.Context())
	testkit.Check(t, err)
	testkit.Equal(t, "skipped", skills.Skipped, []string{
		"skipped the skill in .claude/skills/bad name: its name must have up to 64 letters, digits, dots, dashes and underscores",
		"skipped the skill in .claude/skills/bare: SKILL.md must begin with a description between two lines of ---",
		"skipped the skill in .claude/skills/keys: read .claude/skills/keys/in/private: a rule forbids it",
		"skipped the skill in .claude/skills/large: read .claude/skills/large/SKILL.md: it is larger than the limit of 1 MiB",
		"skipped the skill in .claude/skills/out: the run has no SKILL.md there",
	})
	_, library, err := skills.Store(t.Context(), store)
	testkit.Check(t, err)
	dir := t.TempDir()
	testkit.Check(t, snapshot.Open(store, dir, snapshot.Options{}).Restore(t.Context(), library))
	testkit.Equal(t, "library", testkit.Read(t, dir), testkit.Tree{
		"both/SKILL.md": skill("Both"), "both/run.sh": "true", "lower/SKILL.md": skill("Lower"), "lower/skill.md": skill("Lower"),
		"linked/SKILL.md": skill("Linked"), "near/SKILL.md": skill("Near"),
	})
}

func TestTooManySkillsDoNotStopARun(t *testing.T) {
	files := testkit.Tree{}
	for i := range 202 {
		files[fmt.Sprintf(".claude/skills/s%03d/SKILL.md", i)] = skill("One")
	}
	p, store := open(t, files, ".")
	skills, err := p.Skills(t.Context())
	testkit.Check(t, err)
	stored, _, err := skills.Store(t.Context(), store)
	testkit.Check(t, err)
	testkit.Equal(t, "skills", len(stored), 200)
	testkit.Equal(t, "skipped", skills.Skipped, []string{"skipped 2 skills from s000 on, since a run can have 200"})
}

func TestCommands(t *testing.T) {
	p, _ := open(t, testkit.Tree{
		".claude/commands/review.md":     "\ufeff---\r\nargument-hint: [a] [b]\r\n---\r\n\r\nReview $ARGUMENTS, and only $ARGUMENTS.\r\n",
		".claude/commands/git/Sync.md":   "---\n---\nSync.\n\n---\n",
		".claude/skills/deploy/SKILL.md": skill("Deploys"),
	}, ".")
	for prompt, want := range map[string]string{
		"/review a $ARGUMENTS\n": "Review a $ARGUMENTS, and only a $ARGUMENTS.",
		" /git:sync":             "Sync.\n\n---",
		"/git:sync\nmain":        "Sync.\n\n---\n\nArguments: main",
		"/deploy":                "Do it.\n\n[the skill's files are in .claude/skills/deploy, from the top of the repository]",
	} {
		call, _ := project.ParseCall(prompt)
		command, _, err := p.Command(t.Context(), call.Name)
		testkit.Check(t, err)
		got, err := call.Expand(command)
		testkit.Check(t, err)
		testkit.Equal(t, prompt, got, want)
	}
	for _, prompt := range []string{"/usr/bin/env fails", "see /review", "/../review", "/review.md is wrong"} {
		_, ok := project.ParseCall(prompt)
		testkit.Equal(t, prompt+" is a call", ok, false)
	}
	_, err := project.Call{Name: "a", Arguments: strings.Repeat("a", 2000)}.Expand(strings.Repeat("$ARGUMENTS", 1000))
	testkit.Fails(t, err, "more than 1 MiB")
	_, err = project.Call{Name: "a"}.Expand("\n")
	testkit.Fails(t, err, "/a has no text")
}
