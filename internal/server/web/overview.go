package web

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/starter"
)

const shownFamily = 200

// An overview is the whole of a run in brief.
type overview struct {
	ID     string
	Charts []chart
	changeList
}

func overviewOf(r *http.Request) (o overview, _ error) {
	ctx, whole := r.Context(), comparison{run: r.PathValue("id"), query: url.Values{}}
	checkpoints, checkpointsErr := auth.Client(ctx).Checkpoints(ctx, whole.run)
	files, err := whole.files(ctx)
	if err := cmp.Or(checkpointsErr, err); err != nil {
		return o, err
	}
	o.ID, o.Charts = whole.run, charts(checkpoints)
	o.changeList, err = whole.list(ctx, files, 0, 0)
	return o, err
}

// A family is the runs around one.
type family struct {
	belay.Run
	// Tree is nil for a run that has none.
	Tree     *familyNode
	Attempts []belay.Run
}

// A familyNode is a run, with its forks and children.
type familyNode struct {
	belay.Run
	Current  bool
	Children []*familyNode
}

func familyOf(r *http.Request) (f family, err error) {
	ctx, c := r.Context(), auth.Client(r.Context())
	if f.Run, err = c.Get(ctx, r.PathValue("id")); err != nil {
		return f, err
	}
	root := f.Run
	for parent, exists := parentOf(ctx, root); exists; parent, exists = parentOf(ctx, root) {
		root = parent
	}
	all := []*familyNode{{Run: root, Current: root.ID == f.ID}}
	for i := 0; i < len(all) && len(all) < shownFamily; i++ {
		page, err := c.List(ctx, starter.Query{Parent: all[i].ID, Limit: shownFamily})
		if err != nil {
			return f, err
		}
		for _, child := range slices.Backward(page.Runs) {
			if !child.Created.After(all[i].Created) {
				continue
			}
			node := &familyNode{Run: child, Current: child.ID == f.ID}
			all[i].Children, all = append(all[i].Children, node), append(all, node)
			if all[i].Current && child.Relation == belay.Attempt {
				f.Attempts = append(f.Attempts, child)
			}
		}
	}
	if len(all) > 1 {
		f.Tree = all[0]
	}
	return f, nil
}
