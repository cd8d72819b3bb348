package apply

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/files/changeset"
	"github.com/belay/belay/internal/files/snapshot"
)

// commitOnTip returns a commit that has the tree, and that rewrites nothing. It descends from head, from
// what the run is in the middle of merging, and from the commits that Belay has made on the branch. So
// the branch leads to it, unless that has someone else's commit which the run has not taken in.
func (w branchWriter) commitOnTip(ctx context.Context, head, tree string) (string, error) {
	merging, mergingErr := w.mergeHead(ctx)
	own, err := w.lastOwnCommit(ctx, head, merging)
	if err := cmp.Or(mergingErr, err); err != nil {
		return "", err
	}
	var parents []string
	for _, commit := range []string{own, head, merging} {
		if commit != "" && !slices.ContainsFunc(parents, func(parent string) bool { return w.leadsTo(ctx, commit, parent) }) {
			parents = append(slices.DeleteFunc(parents, func(parent string) bool { return w.leadsTo(ctx, parent, commit) }), commit)
		}
	}
	if len(parents) == 1 && w.treeOf(ctx, parents[0]) == tree {
		return parents[0], nil
	}
	return w.commitTree(ctx, tree, w.Subject, parents...)
}

// leadsTo reports whether a commit descends from another, or is that one. Everything descends from "".
func (w branchWriter) leadsTo(ctx context.Context, ancestor, commit string) bool {
	_, err := w.repo.Run(ctx, "merge-base", "--is-ancestor", ancestor, commit)
	return ancestor == "" || err == nil
}

var commitID = regexp.MustCompile(`^[0-9a-f]{40,64}\b`)

// mergeHead returns the commit of a merge that the run has left unfinished, if the repository has that, or "".
func (w branchWriter) mergeHead(ctx context.Context) (string, error) {
	tree, hashErr := digest.Parse(w.req.State.Workspace)
	repo, openErr := changeset.OpenRepo(ctx, w.req.Store.Objects, tree, "")
	entry, err := repo.Lookup(ctx, "MERGE_HEAD")
	if err := cmp.Or(hashErr, openErr, err); err != nil || entry.Kind != snapshot.File || entry.Size > 4<<10 {
		return "", err
	}
	content, err := snapshot.Read(ctx, w.req.Store.Objects, entry)
	if id := commitID.Find(content); id != nil {
		return w.repo.Commit(ctx, string(id)), err
	}
	return "", err
}

// lastOwnCommit returns the newest commit of the branch's that adds to some known ones nothing but commits of Belay's, or "".
func (w branchWriter) lastOwnCommit(ctx context.Context, known ...string) (last string, _ error) {
	if w.tip == "" {
		return "", nil
	}
	args := []string{"log", "-z", "--topo-order", "--reverse", "--no-show-signature", "--format=%T %H %P%n%B", w.tip, "--not"}
	commits, err := w.repo.List(ctx, append(args, slices.DeleteFunc(known, func(commit string) bool { return commit == "" })...)...)
	foreign := map[string]bool{}
	for _, commit := range commits {
		header, message, _ := strings.Cut(commit, "\n")
		fields := strings.Fields(header)
		tree, id, parents := fields[0], fields[1], fields[2:]
		foreign[id] = !strings.HasSuffix(strings.TrimSpace(message), "\n"+w.trailers(tree)) || slices.ContainsFunc(parents, func(parent string) bool { return foreign[parent] })
		if !foreign[id] {
			last = id
		}
	}
	return last, err
}
