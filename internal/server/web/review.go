package web

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/belay/belay/internal/server/auth"
)

// A reviewPage shows the files of a comparison, or one of them.
type reviewPage struct {
	runHead
	changeList
	Tree *folder
	// Compared holds the parameters that say what is compared, and Whole is the address of all its files.
	Compared url.Values
	Whole    string
	// Path is set for one file, and ChangedIn then holds the turns that have changed it.
	Path      string
	ChangedIn []int
}

func (p runPages) review(r *http.Request) (page reviewPage, err error) {
	ctx, c := r.Context(), comparisonOf(r)
	if page.runHead, err = p.head(r); err != nil {
		return page, err
	}
	page.Compared, page.Whole, page.Path = c.query, c.link("review", ""), r.PathValue("path")
	page.Title = cmp.Or(plain(page.Path), "Changes") + " · " + page.Title
	files, err := c.files(ctx)
	if err != nil {
		return page, err
	}
	if page.Path == "" {
		page.changeList, err = c.list(ctx, files, int(number(r, "skip")), openLines)
		page.Tree = treeOf(page.Files)
		return page, err
	}
	file, fileErr := c.one(ctx, files, page.Path)
	page.Files, page.Total = []fileView{file}, len(files)
	page.ChangedIn, err = auth.Client(ctx).TurnsThatChanged(ctx, page.ID, page.Path)
	return page, cmp.Or(fileErr, err)
}

// A folder is a node of the tree of files, or one of its leaves.
type folder struct {
	Name     string
	Children []*folder
	File     *fileView
}

// treeOf takes files in the order of a diff, which has those of one directory together.
func treeOf(files []fileView) *folder {
	root := &folder{}
	for i, file := range files {
		at := root
		for name := range strings.SplitSeq(file.Path, "/") {
			if n := len(at.Children); n == 0 || at.Children[n-1].Name != name || at.Children[n-1].File != nil {
				at.Children = append(at.Children, &folder{Name: name})
			}
			at = at.Children[len(at.Children)-1]
		}
		at.File = &files[i]
	}
	for _, child := range root.Children {
		child.joinSingles()
	}
	return root
}

// joinSingles makes one node of a directory that has only one other in it.
func (f *folder) joinSingles() {
	for len(f.Children) == 1 && f.Children[0].File == nil {
		f.Name, f.Children = f.Name+"/"+f.Children[0].Name, f.Children[0].Children
	}
	for _, child := range f.Children {
		child.joinSingles()
	}
}
