package starter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config"
	"github.com/belay/belay/internal/config/profile"
	"github.com/belay/belay/internal/run"
)

const maxNotes = 16 << 10

// Children returns a run's delegates and attempts, oldest first.
func (c *Client) Children(ctx context.Context, id string) ([]belay.Run, error) {
	rec, err := c.store.Find(ctx, id)
	if err != nil {
		return nil, err
	}
	stored, err := c.store.Children(ctx, rec)
	var children []belay.Run
	for _, child := range stored {
		children = append(children, c.describe(child))
	}
	return children, err
}

// AddFeedback appends to what has been said of a run. It sets the time.
func (c *Client) AddFeedback(ctx context.Context, id string, f belay.Feedback) error {
	switch {
	case !slices.Contains([]string{"delegation", "artifact", "outcome"}, f.On):
		return belay.Invalid("feedback is on a delegation, an artifact or an outcome, and not on %.40q", f.On)
	case f.Rating < 1 || f.Rating > 5:
		return belay.Invalid("the rating must be from 1 to 5")
	case len(f.Notes)+len(f.Ref) > maxNotes || !utf8.ValidString(f.Notes+f.Ref):
		return belay.Invalid("notes must be UTF-8 text of at most %d KiB", maxNotes>>10)
	}
	rec, err := c.findOwn(ctx, id)
	if err != nil {
		return err
	}
	return c.store.AddFeedback(ctx, rec.ID, f)
}

// Feedback returns what has been said of a run, oldest first.
func (c *Client) Feedback(ctx context.Context, id string) ([]belay.Feedback, error) {
	rec, err := c.store.Find(ctx, id)
	if err != nil {
		return nil, err
	}
	return c.store.Feedback(ctx, rec.ID)
}

// storeSkillsAndDelegates stores the skills of a spec's profile, and the
// profiles that its children may have. The caller keeps gc from running.
func (c *Client) storeSkillsAndDelegates(ctx context.Context, queue string, spec *run.Spec) error {
	noted := map[string]bool{}
	noteOnce := func(note string) {
		if !noted[note] {
			c.opts.Note(note)
		}
		noted[note] = true
	}
	if err := c.storeSkills(ctx, *spec, &spec.ResolvedProfile, noteOnce); err != nil {
		return err
	}
	delegates, err := c.library().Delegates(spec.Profile)
	settings, configErr := config.Load(c.home.Config())
	if err := errors.Join(err, configErr); err != nil {
		return err
	}
	spec.Delegates = map[string]run.ResolvedProfile{}
	for _, name := range slices.Sorted(maps.Keys(delegates)) {
		resolved := run.ResolvedProfile{Profile: delegates[name]}
		narrowed, withheld := profile.Narrow(resolved.Profile, spec.Profile)
		if len(withheld) > 0 {
			c.opts.Note(fmt.Sprintf("a child never has more than its parent, so one with the profile %s goes without %s", name, strings.Join(withheld, ", ")))
		}
		narrowed.Limits.CostUSD = max(narrowed.Limits.CostUSD, spec.Profile.Limits.CostUSD)            // its model then needs a price too
		narrowed.Tools, narrowed.Permissions, narrowed.Hooks = nil, belay.Permissions{}, belay.Hooks{} // they may name what it goes without
		if err = c.admit(ctx, settings, queue, narrowed); err == nil {
			err = c.storeSkills(ctx, *spec, &resolved, noteOnce)
		}
		if err != nil {
			return fmt.Errorf("the profile %s, under delegates: %w", name, err)
		}
		spec.Delegates[name] = resolved
	}
	return nil
}

// admitAttempts returns how each attempt differs, or nil if the run works itself.
func (c *Client) admitAttempts(ctx context.Context, settings config.Config, task belay.Task, p belay.Profile) (attempts []run.Attempt, err error) {
	varied := max(len(task.AttemptModels), len(task.AttemptAgents))
	if task.Attempts < 2 && varied == 0 {
		return nil, nil
	}
	nth := func(choices []string, n int, usual string) string {
		if len(choices) == 0 {
			return usual
		}
		return choices[n%len(choices)]
	}
	for n := range max(task.Attempts, varied) {
		own := p
		own.Model, own.Agent = nth(task.AttemptModels, n, p.Model), strings.ToLower(nth(task.AttemptAgents, n, p.Agent))
		if own, err = settings.Complete(own); err == nil {
			err = c.admit(ctx, settings, task.Queue, own)
		}
		if err != nil {
			return nil, err
		}
		attempts = append(attempts, run.Attempt{Model: own.Model, Agent: own.Agent})
	}
	return attempts, nil
}
