package starter

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/run"
	"github.com/belay/belay/internal/store/state"
)

// resolveHalf is [Client.resolve] for going back with only one half, or with both if only is "". The
// checkpoint that it returns is the conversation's. Its state has the files, and a word for the model.
func (c *Client) resolveHalf(ctx context.Context, point Point, only belay.Half) (at loadedPoint, _ *run.Half, err error) {
	at, err = c.resolve(ctx, point)
	if err != nil || only == "" {
		return at, nil, err
	}
	half := &run.Half{Only: belay.Half(strings.ToLower(string(only)))}
	var files run.State
	var told string
	switch half.Only {
	case belay.OnlyFiles:
		files, half.FilesTurn = at.state, at.Turn
		told = "The user has put the files back as they were at an earlier point of this conversation, and has kept the conversation."
		at, err = c.resolve(ctx, Point{Run: at.run.ID})
	case belay.OnlyConversation:
		half.FilesTurn = at.run.Turns
		told = "The user has taken the conversation back to this point, and has kept the files, which hold later work that you no longer see."
		files, err = state.Named(ctx, c.store.Objects, at.run.Head.State)
	default:
		err = belay.Invalid("--only takes %s or %s, and not %.40q", belay.OnlyFiles, belay.OnlyConversation, only)
	}
	if err != nil {
		return at, nil, err
	}
	diff, err := c.diff(ctx, at, at.state.Workspace, files.Workspace)
	changed := slices.Clone(diff.set.Ignored)
	for _, change := range diff.set.Changes {
		changed = append(changed, change.Path)
	}
	if len(changed) > 0 {
		told += fmt.Sprintf(" These are not as you last saw them, so read each again before you edit it: %s.", text.List(changed, maxListed))
	}
	at.state, half.Changed = at.state.WithFilesOf(files), len(diff.set.Changes)
	at.state.Queued = append(slices.Clip(at.state.Queued), model.Aside(told))
	return at, half, err
}
