package runtime

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/attempt"
)

// mergeEdits merges the commits that the run's edits bring, if any, and returns what the model is told.
// Git runs in the environment, since the agent may have changed its settings.
func mergeEdits(ctx context.Context, a *attempt.Attempt) (told string, _ error) {
	for _, edit := range a.Record.Edits {
		if edit.Merge == nil {
			continue
		}
		a.Files.RefreshGit(ctx)
		repo := a.Files.Git()
		err := merge(ctx, repo, *edit.Merge)
		var names []string
		for _, branch := range edit.Merge.Branches {
			names = append(names, "origin/"+branch.Name)
		}
		told = "There are new commits on " + strings.Join(names, " and ") + ". Your work so far has been committed"
		_, refused := errors.AsType[*git.Error](err)
		_, noGit := errors.AsType[*fs.PathError](err)
		switch conflicts, _ := repo.List(ctx, "diff", "--name-only", "-z", "--diff-filter=U"); {
		case err == nil:
			told += ", and they have been merged in. Check that the two fit together."
		case len(conflicts) > 0:
			told += fmt.Sprintf(", and the merge has conflicts in: %s. Resolve them so that what both sides meant is kept, and commit. "+
				"Do not abort the merge. Then merge any of those branches that is left.", text.List(conflicts, maxNamed))
		case refused || noGit:
			told += fmt.Sprintf(", but the merge failed: %s. Merge them yourself, and keep what both sides meant.", text.Line(err.Error(), 1000))
		default:
			return "", err
		}
	}
	return a.Session.Mask.Hide(told), nil
}

func merge(ctx context.Context, repo git.Dir, m run.Merge) error {
	commands := [][]string{{"reset", "--quiet", m.Onto, "--"}}
	for _, branch := range m.Branches {
		commands = append(commands, []string{"update-ref", "refs/remotes/origin/" + branch.Name, branch.Commit})
	}
	for _, branch := range m.Branches {
		commands = append(commands, []string{"merge", "--quiet", "--ff", "--no-edit", "--message", "Merge " + branch.Name, branch.Commit})
	}
	for _, args := range commands {
		if _, err := repo.Run(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}
