package starter

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/files/changeset"
	"github.com/belay/belay/internal/files/protect"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/objects"
	"github.com/belay/belay/internal/store/state"
)

// A FileDiff is the change to one file, which has not been read. So it has no counts of lines.
type FileDiff struct {
	belay.FileChange
	store  *objects.Store
	change changeset.Change
}

// ByFile returns the changes of a diff. A file that was deleted, and added with
// at least half of its lines under another name, is one change with RenamedFrom set.
func (d *Diff) ByFile(ctx context.Context) ([]FileDiff, error) {
	changes, from, err := changeset.PairRenames(ctx, d.store, d.set.Changes)
	files := make([]FileDiff, len(changes))
	for i, change := range changes {
		files[i] = FileDiff{change.Summary(), d.store, change}
		files[i].RenamedFrom = from[change.Path]
	}
	return files, wrapRun(d.run, err)
}

// Size returns the bytes on both sides together.
func (f FileDiff) Size() int64 { return f.change.Old.Size + f.change.New.Size }

// Count returns the change with its counts of lines.
func (f FileDiff) Count(ctx context.Context) (belay.FileChange, error) {
	counted, err := changeset.Stat(ctx, f.store, []changeset.Change{f.change})
	if err != nil {
		return f.FileChange, err
	}
	counted[0].RenamedFrom = f.RenamedFrom
	return counted[0], nil
}

// Texts returns the content on both sides, if both are text.
func (f FileDiff) Texts(ctx context.Context) (before, after string, isText bool, _ error) {
	return changeset.ReadTexts(ctx, f.store, f.change)
}

// TurnsThatChanged returns the turns of a run that have changed a file and have not been undone, in order.
func (c *Client) TurnsThatChanged(ctx context.Context, id, path string) ([]int, error) {
	at, err := c.resolve(ctx, Point{Run: id})
	if err != nil {
		return nil, err
	}
	checkpoints, err := c.store.Checkpoints(ctx, at.run.ID)
	turns, files := []int{}, at.spec.Base
	entry, lookErr := c.lookUp(ctx, files, path)
	for _, checkpoint := range checkpoints {
		if err := cmp.Or(err, lookErr); err != nil {
			return nil, wrapRun(at.run.ID, err)
		}
		var s run.State
		if checkpoint.Undone || checkpoint.Name != "" {
			continue
		}
		if s, err = state.Load[run.State](ctx, c.store.Objects, checkpoint.State); s.Workspace == files {
			continue
		}
		before := entry
		files = s.Workspace
		entry, lookErr = c.lookUp(ctx, files, path)
		if !changeset.Same(before, entry) && (len(turns) == 0 || turns[len(turns)-1] != checkpoint.Turn) {
			turns = append(turns, checkpoint.Turn)
		}
	}
	return turns, wrapRun(at.run.ID, cmp.Or(err, lookErr))
}

func (c *Client) lookUp(ctx context.Context, files, path string) (snapshot.Entry, error) {
	tree, err := digest.Parse(files)
	if err != nil {
		return snapshot.Entry{}, err
	}
	entry, err := snapshot.Lookup(ctx, c.store.Objects, tree, path)
	return changeset.Leaf(entry), err
}

// Overwritten returns the text that an open request's call would replace, if the call names a path and the run's files have that.
func (c *Client) Overwritten(ctx context.Context, r belay.InputRequested) (string, error) {
	rec, err := c.store.Run(ctx, r.Run)
	if err != nil {
		return "", err
	}
	var call struct{ Path string }
	at, headErr := c.head(ctx, rec)
	if err := cmp.Or(headErr, json.Unmarshal(r.Call.Arguments, &call)); err != nil {
		return "", err
	}
	entry, lookErr := c.lookUp(ctx, at.state.Workspace, protect.FromTop(at.spec, call.Path))
	before, _, _, err := changeset.ReadTexts(ctx, c.store.Objects, changeset.Change{Old: entry})
	return before, cmp.Or(lookErr, err)
}

// Inbox returns the messages that a run has been sent, and that its model has yet to get.
func (c *Client) Inbox(ctx context.Context, id string) ([]belay.Message, error) {
	rec, err := c.store.Find(ctx, id)
	if err != nil {
		return nil, err
	}
	head, headErr := state.Named(ctx, c.store.Objects, rec.Head.State)
	unread, err := c.store.Unread(ctx, rec)
	messages := []belay.Message{}
	for _, m := range append(head.Queued, unread...) {
		if !m.Aside {
			messages = append(messages, belay.Message{Text: m.Text(), By: m.By, Via: m.Via})
		}
	}
	return messages, cmp.Or(headErr, err)
}
