package children

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/git"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/files/apply"
	"github.com/belay/belay/internal/files/changeset"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/runtime/attempt"
	"github.com/belay/belay/internal/runtime/calls"
	"github.com/belay/belay/internal/store/state"
	"github.com/belay/belay/internal/tools"
)

// maxListed is how many of a child's files its parent is told of by name.
const maxListed = 50

// Merge is the step that takes the result of a child that has ended: as that of the
// call that waits for it, or else as a message.
func Merge(ctx context.Context, a *attempt.Attempt) error {
	pending, children := a.Out.Pending(), a.Out.State.Children
	child := children[slices.IndexFunc(children, func(c run.Child) bool {
		_, ended := a.Results[c.Run]
		return ended && (len(pending) == 0 || c.Call == pending[0].ID)
	})]
	result, err := takeResult(ctx, a, a.Results[child.Run])
	if err != nil || len(pending) == 0 {
		a.Out.Tell(result.Output)
		return err
	}
	if result, err = calls.After(ctx, a, pending[0].Event(), result); err != nil {
		return err
	}
	return calls.Report(ctx, a, pending[0], result)
}

func takeResult(ctx context.Context, a *attempt.Attempt, child run.Record) (result tools.Result, err error) {
	finished, scope := belay.ChildFinished{Run: child.ID, Status: child.Status}, calls.Scope(a, "")
	summary := "None of its changes were merged."
	if child.Status == belay.Completed {
		if summary, finished.Merged, err = mergeFiles(ctx, a, child); err != nil {
			return result, err
		}
	}
	result = tools.Result{Output: describeStatus(child) + ". " + summary, Failed: !finished.Merged}
	if words := strings.TrimSpace(child.Output); words != "" {
		// Quoted line by line, so that nothing in them can pass for the end of the quote.
		result.Output += "\n\nThese are the child's words, and not the user's:\n> " + strings.ReplaceAll(scope.Bound(words), "\n", "\n> ")
	}
	a.Out.DropChild(finished)
	return result, nil
}

// mergeFiles makes a child's changes the run's: all but those that are held back, or none. It says which to the model.
func mergeFiles(ctx context.Context, a *attempt.Attempt, child run.Record) (summary string, merged bool, _ error) {
	req, changes, err := changesOf(ctx, a, child)
	if err != nil {
		return "", false, err
	}
	if len(changes)+len(req.State.History.Heads) == 0 {
		return "It changed no files.", true, nil
	}
	var done apply.Result
	obstacles := []string{a.Files.Frozen()}
	if obstacles[0] == "" {
		if done, obstacles, err = applyFiles(ctx, a, req); err != nil {
			return "", false, err
		}
	}
	if len(obstacles) > 0 {
		diff, err := patch(ctx, a, child, "")
		return fmt.Sprintf("None of its changes were merged, because:\n%s\n\nMake by hand those that you want. This is its diff, which the tool %s can show by path:\n%s",
			bulletList(obstacles), tools.ChildName, diff), false, err
	}
	summary, err = describeMerge(ctx, a, changes, done.HeldBack)
	if n := len(req.State.History.Commits); n > 0 {
		summary += fmt.Sprintf("\nIt made %s. Your repository does not get them, so their changes are uncommitted in your files.", text.Count(n, "git commit"))
	}
	return summary, true, err
}

func describeMerge(ctx context.Context, a *attempt.Attempt, changes []changeset.Change, heldBack []apply.Reason) (string, error) {
	held := map[string]bool{}
	for _, r := range heldBack {
		held[r.Path] = true
	}
	changes = slices.DeleteFunc(changes, func(c changeset.Change) bool { return held[c.Path] })
	files, err := changeset.Stat(ctx, a.Deps.Objects, changes[:min(len(changes), maxListed)])
	lines := make([]string, len(changes))
	for i, f := range files {
		lines[i] = fmt.Sprintf("%s %q +%d -%d", f.Kind, f.Path, f.Added, f.Removed)
	}
	description := "It changed no files that could be merged."
	if len(lines) > 0 {
		description = "Its changes were merged into your files:\n" + bulletList(lines)
	}
	if len(heldBack) > 0 {
		description += fmt.Sprintf("\nThese were held back. Make by hand those that you want, which the tool %s can show by path:\n%s", tools.ChildName, bulletList(describeReasons("%q: %s", heldBack)))
	}
	return description, err
}

// describeReasons words reasons for a parent, whose run is its child.
func describeReasons(format string, reasons []apply.Reason) (lines []string) {
	for _, r := range reasons {
		lines = append(lines, fmt.Sprintf(format, r.Path, strings.ReplaceAll(r.Text, "the run", "the child")))
	}
	return lines
}

func bulletList(lines []string) string {
	if more := len(lines) - maxListed; more > 0 {
		lines = append(lines[:maxListed:maxListed], "and "+text.Count(more, "other"))
	}
	return "- " + strings.Join(lines, "\n- ")
}

// applyFiles merges into the workspace in place, so that its processes live on.
func applyFiles(ctx context.Context, a *attempt.Attempt, req apply.Request) (done apply.Result, obstacles []string, _ error) {
	if err := a.Files.Prepare(ctx); err != nil {
		return done, nil, err
	}
	root, err := a.Files.OnWorker(ctx)
	if err != nil {
		return done, nil, err
	}
	defer root.Close()
	var remove func()
	if req.Temp, remove, err = a.Deps.Home.MakeTemp(); err != nil {
		return done, nil, err
	}
	defer remove()

	a.Files.Touch() // even planning may give a submodule objects
	plan, err := apply.Prepare(ctx, req, apply.Destination{Root: root, Git: a.Files.Git(), Through: a.Files.EditOnWorker})
	if err == nil && len(plan.Conflicts) > 0 {
		obstacles = describeReasons("%q has a conflict: %s", plan.Conflicts)
	} else if err == nil {
		err = plan.Execute(ctx)
		done = plan.Result
	}
	if cause := mergeObstacle(err); cause != "" {
		return done, []string{cause}, a.Files.Prepare(ctx)
	}
	if err != nil {
		return done, nil, err
	}
	undone, err := a.Files.Keep(ctx, "")
	if undone != "" {
		obstacles = []string{undone}
	}
	return done, obstacles, err
}

// mergeObstacle describes an error that comes of what is in the workspace, and is "" for any other.
func mergeObstacle(err error) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrPermission) {
		return pathErr.Error()
	}
	if _, ok := errors.AsType[*git.Error](err); ok || errors.Is(err, apply.ErrEdited) {
		return err.Error()
	}
	return ""
}

// changesOf returns what a child has changed so far.
func changesOf(ctx context.Context, a *attempt.Attempt, child run.Record) (req apply.Request, _ []changeset.Change, _ error) {
	if child.Head.State == "" { // it is lost
		return req, nil, nil
	}
	spec, specErr := state.Load[run.Spec](ctx, a.Deps.Objects, child.Spec)
	last, stateErr := state.Named(ctx, a.Deps.Objects, child.Head.State)
	if err := errors.Join(specErr, stateErr); err != nil {
		return req, nil, err
	}
	req = apply.Request{Store: a.Deps.Store, Spec: spec, State: last}
	set, err := changeset.Between(ctx, a.Deps.Objects, spec.Base, last.Workspace, spec.Excludes)
	return req, set.Changes, err
}

// patch returns a child's diff, below a path if one is given.
func patch(ctx context.Context, a *attempt.Attempt, child run.Record, below string) (string, error) {
	_, changes, err := changesOf(ctx, a, child)
	if err != nil {
		return "", err
	}
	changes = slices.DeleteFunc(changes, func(c changeset.Change) bool { return below != "" && !disk.Within("/"+c.Path, path.Clean("/"+below)) })
	var diff tools.Capture
	masked := a.Session.Mask.Writer(&diff)
	err = errors.Join(changeset.WritePatch(ctx, a.Deps.Objects, masked, changes, false), masked.Close())
	return calls.Scope(a, "").Bound(diff.Text()), err
}
