package web

import (
	"cmp"
	"context"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strconv"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/starter"
)

// shownTurns is how many turns are rendered at a time, so that a long run opens as quickly as a short one.
const shownTurns = 12

// A window is a stretch of a run's log.
type window struct {
	Run string
	// Until is its last event.
	Until int64
	// UndoneToo shows the turns that a rewind has undone, which are otherwise folded into one.
	UndoneToo bool
}

// Query is the part of a URL that names the window.
func (w window) Query() template.URL {
	query := url.Values{}
	if w.Until > 0 {
		query.Set("until", strconv.FormatInt(w.Until, 10))
	}
	if w.UndoneToo {
		query.Set("undone", "1")
	}
	return template.URL(query.Encode()) //nolint:gosec // it has only numbers
}

// read returns up to n of the window's last turns, and the window before those, which is zero if there is none.
func (w window) read(ctx context.Context, n int) (_ timeline, earlier window, _ error) {
	ends, err := auth.Client(ctx).CheckpointsBefore(ctx, w.Run, w.Until, n+2, w.UndoneToo)
	if err != nil {
		return nil, window{}, err
	}
	from := starter.Checkpoint{Turn: -1}
	if len(ends) == n+2 {
		from, ends = ends[1], ends[1:]
	}
	turns, err := w.readAfter(ctx, from.Seq, ends)
	if len(turns) > 1 && turns[0].Number <= from.Turn {
		turns = turns[1:] // only its end
	}
	if from.Turn >= 0 && len(turns) > 0 {
		earlier = window{w.Run, turns[0].After, w.UndoneToo}
	}
	return turns, earlier, err
}

// readAfter returns the turns after an event. Ends holds the window's checkpoints from there on.
func (w window) readAfter(ctx context.Context, after int64, ends []starter.Checkpoint) (turns timeline, _ error) {
	folds, err := w.folds(ctx, ends)
	for after < w.Until && err == nil {
		after, err = w.readToFold(ctx, &turns, after, folds)
	}
	for _, end := range ends {
		for _, t := range turns {
			t.Undone = t.Undone || end.Undone && end.Turn == t.Number
		}
	}
	return turns, err
}

// A fold is the undone turns that follow one which stands.
type fold struct{ standing, last starter.Checkpoint }

func (w window) folds(ctx context.Context, ends []starter.Checkpoint) (folds []fold, _ error) {
	for i, end := range ends {
		before := w.Until
		if i+1 < len(ends) {
			before = ends[i+1].Seq - 1
		}
		if w.UndoneToo || i+1 < len(ends) && ends[i+1].Turn <= end.Turn+1 {
			continue
		}
		last, err := auth.Client(ctx).CheckpointsBefore(ctx, w.Run, before, 1, true)
		if err != nil {
			return nil, err
		}
		if len(last) > 0 && last[0].Undone && last[0].Turn > end.Turn {
			folds = append(folds, fold{end, last[0]})
		}
	}
	return folds, nil
}

// readToFold adds events to a timeline as far as the first fold, and returns the event to go on after.
func (w window) readToFold(ctx context.Context, turns *timeline, after int64, folds []fold) (int64, error) {
	for e, err := range auth.Client(ctx).Events(ctx, w.Run, after) {
		if err != nil || e.Seq > w.Until {
			return w.Until, err
		}
		for _, f := range folds {
			if e.Turn > f.standing.Turn && e.Seq > f.standing.Seq && e.Seq <= f.last.Seq {
				*turns = append(*turns, &turn{Run: w.Run, Number: f.last.Turn, FoldedFrom: e.Turn, After: e.Seq - 1, Began: e.Time, Undone: true})
				return f.last.Seq, nil
			}
		}
		*turns = turns.add(e)
	}
	return w.Until, nil
}

// parentOf returns the run that another came from, unless that has been removed.
func parentOf(ctx context.Context, r belay.Run) (_ belay.Run, exists bool) {
	if r.Parent == "" {
		return belay.Run{}, false
	}
	parent, err := auth.Client(ctx).Get(ctx, r.Parent)
	return parent, err == nil && parent.ID == r.Parent && parent.Created.Before(r.Created)
}

// beforeFork returns the window of its parent's that a fork goes on from, or the zero one.
func beforeFork(ctx context.Context, r belay.Run, turn int) window {
	parent, exists := parentOf(ctx, r)
	if !exists || r.Relation != belay.Fork {
		return window{}
	}
	at, err := auth.Client(ctx).Resolve(ctx, starter.Point{Run: parent.ID, Turn: strconv.Itoa(turn)})
	if err != nil {
		return window{}
	}
	return window{parent.ID, at.Seq, at.Undone}
}

// readWithParents is [window.read], and goes on into the runs that were forked from. Own is the run whose page this is.
func (w window) readWithParents(ctx context.Context, own string) (all timeline, earlier window, _ error) {
	for earlier = w; earlier.Run != "" && len(all) < shownTurns; {
		r, runErr := auth.Client(ctx).Get(ctx, earlier.Run)
		turns, before, err := earlier.read(ctx, shownTurns-len(all))
		if err := cmp.Or(runErr, err); err != nil || len(turns) == 0 {
			return all, window{}, err
		}
		for _, t := range turns {
			t.Inherited = r.ID != own
		}
		all, earlier = append(turns, all...), before
		if before.Run != "" {
			break
		}
		earlier = beforeFork(ctx, r, turns[0].Number)
	}
	return all, earlier, nil
}

// goToTurn gives a turn an address that lasts, however long its run grows.
func goToTurn(w http.ResponseWriter, r *http.Request) {
	ctx, c := r.Context(), auth.Client(r.Context())
	current, err := c.Get(ctx, r.PathValue("id"))
	at, missing := c.Resolve(ctx, starter.Point{Run: current.ID, Turn: r.PathValue("turn")})
	number, _ := strconv.Atoi(r.PathValue("turn"))
	shown := window{current.ID, current.Seq, at.Undone}
	switch {
	case err != nil || missing != nil && (number < current.Turns || number > current.Turns+1): // the latest may have yet to end
		showError(w, r, cmp.Or(err, missing))
		return
	case missing == nil:
		number = at.Turn
	}
	if number <= current.Turns-shownTurns+1 {
		later, _ := c.Resolve(ctx, starter.Point{Run: current.ID, Turn: strconv.Itoa(number + shownTurns/2)})
		shown.Until = cmp.Or(later.Seq, at.Seq)
	}
	if shown.Until == current.Seq {
		shown.Until = 0 // so that the page follows the run
	}
	http.Redirect(w, r, fmt.Sprintf("/runs/%s?%s#turn-%d", current.ID, shown.Query(), number), http.StatusSeeOther)
}
