package attempt

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/config/permit"
	"github.com/belay/belay/internal/files/changeset"
)

// KeepCall is [Files.Keep] for what the agent's own calls did, which its rules on paths bind too.
func (f *Files) KeepCall(ctx context.Context) (undone string, _ error) {
	if f.Frozen() != "" {
		return f.Keep(ctx, f.Frozen())
	}
	return f.keep(ctx, func(before string) (string, error) { return f.brokenRule(ctx, before) })
}

// brokenRule says which rule forbids a change that was made since a snapshot, or "".
func (f *Files) brokenRule(ctx context.Context, before string) (string, error) {
	s := f.a.Session
	if !slices.ContainsFunc(s.Policies, permit.Policy.NamesPaths) {
		return "", nil
	}
	set, err := f.ChangesSince(ctx, before)
	if err != nil {
		return "", err
	}
	changes, err := changeset.All(ctx, f.a.Deps.Objects, before, f.a.Out.State.Workspace)
	for _, c := range changes {
		change := permit.Change{Path: c.Path, Removed: c.New.Kind == 0}
		if i := slices.IndexFunc(set.Ignored, func(dir string) bool { return strings.HasSuffix(dir, "/") && strings.HasPrefix(c.Path, dir) }); i >= 0 {
			change.IgnoredDir = strings.TrimSuffix(set.Ignored[i], "/")
		}
		var verdict permit.Verdict
		for _, policy := range s.Policies {
			verdict = verdict.Stricter(policy.JudgeChange(change, s.Spec.Path))
		}
		switch {
		case verdict.Decision == permit.Deny:
			return fmt.Sprintf("the rule %q denies changing %q", verdict.Rule, c.Path), nil
		case verdict.Decision == permit.Ask && !f.approved():
			return fmt.Sprintf("by the rule %q, changing %q needs approval, which the tool for it asks for", verdict.Rule, c.Path), nil
		}
	}
	return "", err
}

// approved reports whether a person has approved the attempt's call.
func (f *Files) approved() bool { return f.a.Record.Answer != nil && f.a.Record.Answer.Approved }

// mayReadGuarded reports whether the call is approved, and is one that asked because of what it reads. To show it those files takes a new start of the environment.
func (f *Files) mayReadGuarded() bool {
	if !f.approved() || len(f.a.Out.Pending()) == 0 { // an outside agent's call is not at hand
		return f.approved()
	}
	call := f.a.Out.DueCall().Event()
	return slices.ContainsFunc(f.a.Session.Policies, func(p permit.Policy) bool { return p.AsksToRead(call.Name, call.Arguments, f.a.Session.Place()) })
}
