package web

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/cas"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/server/auth"
)

// runPages makes the pages that are about one run.
type runPages struct{ temporal Temporal }

// A runHead is what each of those has at its top.
type runHead struct {
	frame
	belay.Run
	// MaySteer says that the reader may change the run.
	MaySteer bool
	// Workflow and Executions are addresses in the Temporal UI, if there is one.
	Workflow, Executions string
	// Original is the first run of a chain of forks, if this is not that.
	Original *belay.Run
}

func (p runPages) head(r *http.Request) (runHead, error) {
	ctx, c := r.Context(), auth.Client(r.Context())
	current, err := c.Get(ctx, r.PathValue("id"))
	if err != nil {
		return runHead{}, err
	}
	h := runHead{frame: frameOf(ctx, plain(current.Task)), Run: current, MaySteer: c.MayChange(ctx, current.ID)}
	if current.Status == belay.Waiting {
		h.Title = "Needs you: " + h.Title
	}
	if base := strings.TrimRight(p.temporal.URL, "/"); p.temporal.URL != "" {
		namespace := url.PathEscape(p.temporal.Namespace)
		h.Workflow, h.Executions = base+"/namespaces/"+namespace+"/workflows/"+current.ID, base+step.ExecutionsPath(namespace, current.ID)
	}
	for fork := current; fork.Relation == belay.Fork; {
		parent, exists := parentOf(ctx, fork)
		if !exists {
			break
		}
		h.Original, fork = &parent, parent
	}
	return h, nil
}

// IsPaused reports whether the run waits to be resumed, or is about to.
func (h runHead) IsPaused() bool {
	return !h.Status.Ended() && (h.Reason == "paused" || strings.HasPrefix(h.Reason, "pauses "))
}

// HasResult reports whether there is work to take.
func (h runHead) HasResult() bool {
	return h.Status.Ended() && (h.Changes == nil || h.Changes.Files > 0 || len(h.Commits) > 0)
}

// Directory is where the run's changes go by default, or "".
func (h runHead) Directory() string {
	if filepath.IsAbs(h.Dir) {
		return h.Dir
	}
	return ""
}

type runPage struct {
	runHead
	Cards    []requestCard
	Timeline timeline
	// Earlier is zero if there are no turns before these. Past says that there are some after.
	Earlier window
	Past    bool
	// Inbox holds the messages that are queued.
	Inbox []belay.Message
	// Stale says that the page which asked for news must be loaded again.
	Stale bool
}

// current returns a page with no turns yet.
func (p runPages) current(r *http.Request) (page runPage, _ window, err error) {
	ctx := r.Context()
	if page.runHead, err = p.head(r); err != nil {
		return page, window{}, err
	}
	var inboxErr error
	page.Inbox, inboxErr = auth.Client(ctx).Inbox(ctx, page.ID)
	page.Cards, err = cardsOf(ctx, page.runHead)
	if errors.Is(inboxErr, cas.ErrDamaged) { // the log is still worth reading
		inboxErr = nil
	}
	return page, window{page.ID, page.Seq, r.FormValue("undone") != ""}, cmp.Or(inboxErr, err)
}

// whole returns the turns before the event that the URL names, or else the latest.
func (p runPages) whole(r *http.Request) (runPage, error) {
	page, shown, err := p.current(r)
	if err != nil {
		return page, err
	}
	shown.Until = min(cmp.Or(number(r, "until"), page.Seq), page.Seq)
	page.Past = shown.Until < page.Seq
	page.Timeline, page.Earlier, err = shown.readWithParents(r.Context(), cmp.Or(r.FormValue("for"), page.ID))
	if !page.Past {
		page.reconcile()
	}
	return page, err
}

// news returns the turns after the event that the URL names, unless the page has
// missed too many of them, or a rewind.
func (p runPages) news(r *http.Request) (runPage, error) {
	ctx, after, seen := r.Context(), number(r, "after"), number(r, "seen")
	page, shown, err := p.current(r)
	if err != nil || after >= page.Seq {
		return page, err
	}
	const most = 3 * shownTurns
	ends, err := auth.Client(ctx).CheckpointsBefore(ctx, page.ID, page.Seq, most, shown.UndoneToo)
	page.Stale = len(ends) == most && ends[0].Seq > after
	if err != nil || page.Stale {
		return page, err
	}
	page.Timeline, err = shown.readAfter(ctx, after, ends)
	page.Stale = slices.ContainsFunc(page.Timeline, func(t *turn) bool { return t.rewoundAt > seen })
	page.reconcile()
	return page, err
}

// reconcile brings the latest turn into line with the run's record.
func (p *runPage) reconcile() {
	p.Timeline.markCalls(p.Run)
	if n := len(p.Timeline); n > 0 && p.Timeline[n-1].Checkpoint == nil {
		// A step logs the messages that it gives the model at once, and takes them from the inbox only when it commits.
		for _, i := range p.Timeline[n-1].Items {
			if at := slices.IndexFunc(p.Inbox, func(m belay.Message) bool { return i.Kind == "message" && m.Text == i.Words.String() }); at >= 0 && p.Timeline[n-1].Number > p.Turns {
				p.Inbox = slices.Delete(p.Inbox, at, at+1)
			}
		}
	}
}
