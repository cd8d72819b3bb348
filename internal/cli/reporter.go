package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/starter"
)

// A reporter reads runs and turns from the store, and prints them.
type reporter struct {
	output
	client client
}

func (r reporter) printRun(ctx context.Context, run belay.Run) error {
	children, childrenErr := r.client.Children(ctx, run.ID)
	feedback, feedbackErr := r.client.Feedback(ctx, run.ID)
	if err := errors.Join(childrenErr, feedbackErr); err != nil {
		return err
	}
	if r.json {
		return printJSON(struct {
			belay.Run
			Children []belay.Run      `json:"children,omitempty"`
			Feedback []belay.Feedback `json:"feedback,omitempty"`
		}{run, children, feedback})
	}
	checkpoints, err := r.client.Checkpoints(ctx, run.ID)
	var named []string
	for _, c := range checkpoints {
		if c.Name != "" {
			named = append(named, fmt.Sprintf("%s (turn %d)", c.Name, c.Turn))
		}
	}
	r.out.Run(run, strings.Join(named, ", "))
	err = errors.Join(err, r.printChildren(ctx, r.out, children, run.Winner))
	r.out.Feedback(feedback)
	r.log.Suggest(unblockCommands(run)...)
	return err
}

// printChildren shows a table of children, if there are any.
func (r reporter) printChildren(ctx context.Context, screen *view.Screen, children []belay.Run, winner string) error {
	var rows []view.Child
	for _, child := range children {
		changes, err := r.changes(ctx, child.ID)
		if err != nil {
			return err
		}
		rows = append(rows, view.Child{Run: child, Changes: changes})
	}
	if len(rows) > 0 {
		screen.Children(rows, winner)
	}
	return nil
}

// changes lists all that a run has changed.
func (r reporter) changes(ctx context.Context, id string) ([]belay.FileChange, error) {
	diff, err := r.client.Diff(ctx, starter.Point{}, starter.Point{Run: id})
	if err != nil {
		return nil, err
	}
	return diff.Files(ctx)
}

func (r reporter) printTurn(ctx context.Context, point starter.Point) error {
	turn, err := r.client.Turn(ctx, point)
	if err != nil {
		return err
	}
	files, err := turn.Changes.Files(ctx)
	if err != nil {
		return err
	}
	if r.json {
		return printJSON(struct {
			starter.Turn
			Changes []belay.FileChange `json:"changes"`
		}{turn, files})
	}

	r.out.Printf(view.Bold, "run %s, turn %d", turn.Run, turn.Turn)
	if turn.Undone {
		r.out.Printf(view.Yellow, "a rewind has undone this turn")
	}
	log := view.Log{Screen: r.out, Whole: true}
	show := func(data belay.EventData) { log.Show(belay.Event{Type: data.EventType(), Data: data}) }
	for _, words := range turn.Messages {
		show(belay.Message{Text: words})
	}
	show(belay.TextDelta{Text: turn.Text})
	for _, call := range turn.Calls {
		show(call.ToolCall)
		show(belay.ToolResult{ID: call.ID, Name: call.Name, Output: call.Output, Failed: call.Failed})
	}
	r.out.Printf(view.Dim, "\n%s", turn.Usage)
	r.out.Changes(files, 0)
	return turn.Changes.WriteText(ctx, r.out.Patch())
}

// summaryFiles is how many changed files are named at the end of a run.
const summaryFiles = 15

// summarize says what came of a run, and what to type next.
func (r reporter) summarize(ctx context.Context, run belay.Run) error {
	if run.Status == belay.Waiting {
		r.log.Printf(view.Yellow, "\nwaiting: %s", run.Reason)
		r.log.Suggest(append(unblockCommands(run), [2]string{"belay logs " + run.ID + " --follow", "watch it go on"})...)
		return nil
	}
	// A person has seen the answer as it streamed, and a pipe has not.
	if run.Output != "" && (!r.out.IsTerminal() || !r.log.IsTerminal()) {
		r.out.Printf(view.Plain, "%s", strings.TrimSpace(run.Output))
	}
	files, filesErr := r.changes(ctx, run.ID)
	children, err := r.client.Children(ctx, run.ID)
	attempts := slices.DeleteFunc(children, func(child belay.Run) bool { return child.Relation != belay.Attempt })
	if err := errors.Join(filesErr, err, r.printChildren(ctx, r.log, attempts, run.Winner)); err != nil {
		return err
	}
	r.log.Changes(files, summaryFiles)
	r.log.Printf(view.Plain, "%s, %s", text.Count(run.Turns, "turn"), run.Usage)
	r.log.Verdict(run)
	if run.Hint != "" {
		r.note(run.Hint)
	}
	var next [][2]string
	if run.Status == belay.Stopped || run.Status == belay.Failed {
		next = append(next, [2]string{"belay resume " + run.ID, "go on, with a higher limit or another --model if need be"})
	}
	if len(files) > 0 && (run.PullRequest == nil || run.PullRequest.URL == "") {
		apply := "belay apply " + run.ID
		if _, err := os.Stat(run.Dir); err != nil { // it is a repository's URL
			apply += " --dir ."
		}
		next = append(next,
			[2]string{"belay diff " + run.ID, "see the changes"},
			[2]string{apply, "bring them to your directory"},
			[2]string{"belay send " + run.ID + ` "…"`, "ask for more"},
			[2]string{"belay fork " + run.ID + " --turn N", "try another way"},
		)
	}
	if len(next) > 0 {
		r.log.Printf(view.Plain, "\nNext:")
		r.log.Suggest(next...)
	}
	return nil
}
