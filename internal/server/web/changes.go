package web

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/server/auth"
	"github.com/belay/belay/starter"
)

const (
	// namedFiles is how many files one page names. It links to the next.
	namedFiles = 2000
	// One page reads this many bytes of files, of which each has up to maxCounted, to count their lines.
	countedBytes, maxCounted = 16 << 20, 4 << 20
	// A file is open from the start if it has up to shortDiff lines, until a page has openLines. Any other loads when it is opened.
	shortDiff, openLines = 400, 3000
	// maxLines is how many lines of one file are shown.
	maxLines = 20_000
)

// A comparison is what a URL asks to compare: what one turn did, or two points.
type comparison struct {
	run   string
	query url.Values
}

func comparisonOf(r *http.Request) comparison {
	query := r.URL.Query()
	maps.DeleteFunc(query, func(name string, values []string) bool {
		return strings.TrimSpace(values[0]) == "" || !slices.Contains([]string{"in", "turn", "from", "from_run"}, name)
	})
	return comparison{r.PathValue("id"), query}
}

func (c comparison) get(name string) string { return strings.TrimSpace(c.query.Get(name)) }

func (c comparison) files(ctx context.Context) ([]starter.FileDiff, error) {
	var diff *starter.Diff
	var err error
	if client := auth.Client(ctx); c.query.Has("in") {
		var turn starter.Turn
		turn, err = client.Turn(ctx, starter.Point{Run: c.run, Turn: c.get("in")})
		diff = turn.Changes
	} else {
		var from starter.Point
		if c.query.Has("from") || c.query.Has("from_run") {
			from = starter.Point{Run: cmp.Or(c.get("from_run"), c.run), Turn: c.get("from")}
		}
		diff, err = client.Diff(ctx, from, starter.Point{Run: c.run, Turn: c.get("turn")})
	}
	if err != nil {
		return nil, err
	}
	return diff.ByFile(ctx)
}

// link returns the address of a part of the run's page, for the same comparison.
func (c comparison) link(part, path string) string {
	address := url.URL{Path: strings.TrimSuffix("/runs/"+c.run+"/"+part+"/"+path, "/"), RawQuery: c.query.Encode()}
	return address.String()
}

// A fileView is one changed file on a page.
type fileView struct {
	belay.FileChange
	// Anchor is the id of its element. Link is its own page, and Part the address of its lines.
	Anchor, Link, Part string
	Counted, Open      bool
	Lines              []line
	// Cut says that it has more lines than those.
	Cut bool
}

// A changeList is the files of a comparison, or one page of them.
type changeList struct {
	Files []fileView
	Total int
	// Next is the address of the page with more, if there are any.
	Next string
}

// list names files, from the one numbered skip on. It opens those that are short, up to some lines in all.
func (c comparison) list(ctx context.Context, files []starter.FileDiff, skip, lines int) (list changeList, err error) {
	list.Total, files = len(files), files[min(skip, len(files)):]
	if len(files) > namedFiles {
		next := comparison{c.run, maps.Clone(c.query)}
		next.query.Set("skip", fmt.Sprint(skip+namedFiles))
		files, list.Next = files[:namedFiles], next.link("review", "")
	}
	bytes := int64(countedBytes)
	for _, f := range files {
		view := c.view(f)
		if f.Size() <= min(bytes, maxCounted) {
			view.FileChange, err = f.Count(ctx)
			view.Counted, bytes = true, bytes-f.Size()-4<<10
		}
		if err == nil && view.Counted && f.Size() <= 2*maxColoured && view.Added+view.Removed < min(shortDiff, lines) {
			err = view.open(ctx, f)
			lines -= len(view.Lines) + contextLines
		}
		if err != nil {
			return list, err
		}
		list.Files = append(list.Files, view)
	}
	return list, nil
}

func (c comparison) view(f starter.FileDiff) fileView {
	sum := fnv.New64a()
	sum.Write([]byte(c.get("in") + "/" + f.Path))
	return fileView{FileChange: f.FileChange, Anchor: fmt.Sprintf("file-%x", sum.Sum64()), Link: c.link("files", f.Path), Part: c.link("lines", f.Path)}
}

func (v *fileView) open(ctx context.Context, f starter.FileDiff) error {
	before, after, isText, err := f.Texts(ctx)
	v.Lines = diffLines(f.Path, before, after)
	v.Open, v.Binary, v.Cut, v.Lines = true, !isText, len(v.Lines) > maxLines, v.Lines[:min(len(v.Lines), maxLines)]
	return err
}

// one returns a file of a comparison, open.
func (c comparison) one(ctx context.Context, files []starter.FileDiff, path string) (fileView, error) {
	i := slices.IndexFunc(files, func(f starter.FileDiff) bool { return f.Path == path })
	if i < 0 {
		return fileView{}, belay.Invalid("%.300q is not among these changes", path)
	}
	view := c.view(files[i])
	counted, err := files[i].Count(ctx)
	view.FileChange, view.Counted = counted, true
	err = cmp.Or(err, view.open(ctx, files[i]))
	return view, err
}

// changesOf returns the part below a turn.
func changesOf(r *http.Request) (changeList, error) {
	c := comparisonOf(r)
	files, err := c.files(r.Context())
	if err != nil {
		return changeList{}, err
	}
	return c.list(r.Context(), files, 0, shortDiff/2)
}

func linesOfFile(r *http.Request) (fileView, error) {
	c := comparisonOf(r)
	files, err := c.files(r.Context())
	if err != nil {
		return fileView{}, err
	}
	return c.one(r.Context(), files, r.PathValue("path"))
}
