package starter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/config/permit"
	"github.com/belay/belay/internal/files/project"
	"github.com/belay/belay/internal/files/source"
	"github.com/belay/belay/internal/run"
)

// How many files are named in a note, and to the model.
const (
	maxNamed       = 8
	maxListed      = 60
	maxUncommitted = 20
)

// project returns the files that a run starts with, as far as the rules of its profile and of some more let it read them.
func (c *Client) project(spec run.Spec, more ...belay.Permissions) (project.Project, error) {
	tree, err := digest.Parse(spec.Base)
	if err != nil {
		return project.Project{}, err
	}
	for _, bound := range spec.AllBounds() {
		more = append(more, bound.Permissions)
	}
	var rules permit.Policy
	for _, permissions := range more {
		policy, err := permit.New(permissions)
		if err != nil {
			return project.Project{}, err
		}
		rules = append(rules, policy...)
	}
	p := project.Project{Objects: c.store.Objects, Tree: tree, WorkDir: spec.WorkDir}
	if rules.NamesPaths() {
		p.Hidden = func(name string) bool { return rules.Hides(name, spec.Path) }
	}
	return p, nil
}

// readProject puts an overview and the repository's instructions in a spec, and says what the run has
// taken from the repository, whose MCP servers are among that.
func (c *Client) readProject(ctx context.Context, spec *run.Spec, uncommitted []source.Uncommitted, servers []string) error {
	p, err := c.project(*spec)
	if err != nil {
		return err
	}
	spec.Overview, err = overview(ctx, p, *spec, uncommitted)
	if err != nil {
		return err
	}
	instructions, err := p.Instructions(ctx)
	spec.Instructions = instructions.Text
	if err != nil || spec.Profile.Agent != "" { // such an agent reads the repository by itself
		return err
	}
	unsupported, err := p.Unsupported(ctx)
	if err != nil {
		return err
	}
	taken, left := instructions.Taken, slices.Concat(instructions.Left, unsupported)
	if len(servers) > 0 {
		taken = slices.Insert(taken, 0, text.Count(len(servers), "MCP server"))
	}
	if len(spec.Skills) > 0 {
		taken = slices.Insert(taken, 0, text.Count(len(spec.Skills), "skill"))
	}
	var parts []string
	if len(taken) > 0 {
		parts = append(parts, "the agent gets "+text.List(taken, maxNamed))
	}
	if len(left) > 0 {
		parts = append(parts, "Belay leaves aside "+text.List(left, maxNamed))
	}
	if len(parts) > 0 {
		c.opts.Note(strings.Join(parts, "; "))
	}
	return nil
}

// overview returns what the model is told of the date and the files at the start.
func overview(ctx context.Context, p project.Project, spec run.Spec, uncommitted []source.Uncommitted) (string, error) {
	names, err := p.Listing(ctx)
	told := "When the run began, on " + time.Now().Format(time.DateOnly) + ", the directory in which commands start held " + cmp.Or(text.List(names, maxListed), "nothing") + "."
	if spec.WorkDir != "." {
		told += fmt.Sprintf(" It is %q in the repository.", spec.WorkDir)
	}
	switch {
	case spec.Commit != "" && spec.Git.Branch != "":
		told += fmt.Sprintf(" Git was on the branch %q, at commit %.10s.", spec.Git.Branch, spec.Commit)
	case spec.Commit != "":
		told += fmt.Sprintf(" Git was on no branch, at commit %.10s.", spec.Commit)
	}
	changed, changedErr := listUncommitted(ctx, p, uncommitted)
	if len(changed) > 0 {
		told += " The user had not committed their work on " + text.List(changed, maxUncommitted) + "."
	}
	return told, cmp.Or(err, changedErr)
}

// listUncommitted returns the paths that the model may know of, in quotes.
func listUncommitted(ctx context.Context, p project.Project, all []source.Uncommitted) (names []string, _ error) {
	for _, change := range all {
		if len(names) < maxUncommitted { // the rest are only counted
			if named, err := p.MayName(ctx, change.Path, change.Deleted); err != nil {
				return nil, err
			} else if !named {
				continue
			}
		}
		names = append(names, strconv.Quote(change.Path))
	}
	return names, nil
}

// storeSkills stores the repository's skills and a profile's own, and says which it skips.
func (c *Client) storeSkills(ctx context.Context, spec run.Spec, resolved *run.ResolvedProfile, note func(string)) error {
	p, err := c.project(spec, resolved.Profile.Permissions)
	var skills project.Skills
	if err == nil && resolved.Profile.Agent == "" {
		skills, err = p.Skills(ctx)
	}
	if err != nil {
		return err
	}
	for _, folder := range resolved.Profile.Skills {
		if err := source.AddSkills(ctx, c.store.Objects, &skills, folder); err != nil {
			return err
		}
	}
	resolved.Skills, resolved.Library, err = skills.Store(ctx, c.store.Objects)
	for _, skipped := range skills.Skipped {
		note(skipped)
	}
	return err
}

// expandCommand returns what the model is asked, for a prompt that may name a command.
func (c *Client) expandCommand(ctx context.Context, spec run.Spec, prompt string) (string, error) {
	call, ok := project.ParseCall(prompt)
	if !ok {
		return prompt, nil
	}
	if command, ok := spec.Profile.Commands[call.Name]; ok {
		return call.Expand(command)
	}
	p, err := c.project(spec)
	if err != nil {
		return "", err
	}
	command, from, err := p.Command(ctx, call.Name)
	switch {
	case err != nil:
		return "", err
	case from == "":
		c.opts.Note(fmt.Sprintf("there is no command /%.64s in the profile or the repository, so the prompt goes to the model as it is", call.Name))
		return prompt, nil
	}
	c.opts.Note("the prompt is the command in " + from)
	return call.Expand(command)
}
