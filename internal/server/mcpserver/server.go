// Package mcpserver serves delegation to other agents, over MCP.
//
// It keeps nothing: a task is a run, so any later server knows the same tasks.
package mcpserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/files/source"
	"github.com/belay/belay/starter"
)

// A run's metadata says that it came through MCP, and what it was allowed.
const (
	viaKey, viaValue       = "belay.via", "mcp"
	profileKey, networkKey = "belay.profile", "belay.network"
	allowKey               = "belay.allow"
)

const auditProfile = "ui-audit"

// DefaultProfiles returns those that tasks may have unless the user names others.
func DefaultProfiles() []string { return []string{"default", "read-only", auditProfile} }

// Options are what the user allows the calling agent.
type Options struct {
	// Dirs holds the directories that tasks may work on or below. The first is the default.
	// With none, a task may work on any, and must name it.
	Dirs []string
	// Profiles holds the names of those that tasks may have. The first is the default.
	Profiles []string
	// Given is added to the profile of every task.
	Given   belay.Profile
	Version string
	// Serve returns once the server is ready, so that a task which is asked about is making progress.
	Serve func(context.Context) error

	schemas *mcp.SchemaCache
}

type server struct {
	Options
	client *starter.Client
}

// New returns the server, for any transport.
func New(client *starter.Client, opts Options) (*mcp.Server, error) {
	s := &server{opts, client}
	s.Dirs = nil
	for _, dir := range opts.Dirs {
		resolved, err := source.Resolve(dir)
		if err != nil {
			return nil, err
		}
		s.Dirs = append(s.Dirs, resolved)
	}
	var offered []string
	for _, name := range s.Profiles {
		p, err := client.Profile(name)
		if err != nil {
			return nil, err
		}
		offered = append(offered, fmt.Sprintf("- %s: %s", name, p.Description))
	}

	served := mcp.NewServer(&mcp.Implementation{Name: "belay", Version: opts.Version}, &mcp.ServerOptions{
		SchemaCache:  opts.schemas,
		Instructions: "Belay runs long tasks for you, each by another agent on its own copy of a directory. A task outlives you and this server.",
	})
	reads, harmless := &mcp.ToolAnnotations{ReadOnlyHint: true}, &mcp.ToolAnnotations{DestructiveHint: new(false)}
	mcp.AddTool(served, &mcp.Tool{Name: "delegate", Annotations: harmless, Description: "Hand a task to another agent, and get its id at once. " +
		"It works on a copy of the directory as it is now, and gives you an answer and a patch through delegation_status.\n" +
		"The directories are " + cmp.Or(strings.Join(s.Dirs, ", "), "any that you name") + ". The profiles are:\n" + strings.Join(offered, "\n")}, s.delegate)
	mcp.AddTool(served, &mcp.Tool{Name: "delegation_status", Annotations: reads, Description: "Say how far a task has come, and at its end give the answer and the patch. " +
		"The status is pending, running, waiting (for a person or an answer), completed, stopped (at a limit), failed or cancelled."}, s.status)
	mcp.AddTool(served, &mcp.Tool{Name: "delegation_send", Annotations: harmless, Description: "Answer a task's question, or give it a message. " +
		"A task that has ended goes on with it. Only the user can give approvals."}, s.send)
	mcp.AddTool(served, &mcp.Tool{Name: "delegation_cancel", Annotations: &mcp.ToolAnnotations{IdempotentHint: true}, Description: "End a task, and all that it started."}, s.cancel)
	mcp.AddTool(served, &mcp.Tool{Name: "delegation_history", Annotations: reads, Description: "List the tasks that were delegated here, newest first."}, s.history)
	mcp.AddTool(served, &mcp.Tool{Name: "delegate_feedback", Annotations: harmless, Description: "Rate a delegation, one of its artifacts or its outcome. " +
		"Each rating is kept beside the earlier ones, for the user to see."}, s.feedback)
	if slices.Contains(s.Profiles, auditProfile) {
		mcp.AddTool(served, &mcp.Tool{Name: "delegate_ui_audit", Annotations: harmless, Description: "Have another agent audit a web page in a real browser. " +
			"Its result has one Markdown finding for each problem, with a screenshot and a suggested fix. " +
			"Unless the user has allowed tasks its host, it serves the page itself from its copy of the directory."}, s.audit)
	}
	return served, nil
}

// dir returns the directory that the caller names, if the user allows it.
func (s *server) dir(named string) (string, error) {
	if len(s.Dirs) == 0 {
		if !filepath.IsAbs(named) {
			return "", errors.New("give dir, as an absolute path on Belay's machine")
		}
		return source.Resolve(named)
	}
	if !filepath.IsAbs(named) {
		named = filepath.Join(s.Dirs[0], named)
	}
	if dir, err := source.Resolve(named); err == nil && s.allows(dir) {
		return dir, nil
	}
	return "", fmt.Errorf("%q is not a directory that tasks may use; those are %s, and what is below them", named, strings.Join(s.Dirs, ", "))
}

func (s *server) allows(dir string) bool {
	return len(s.Dirs) == 0 || slices.ContainsFunc(s.Dirs, func(allowed string) bool { return disk.Within(dir, allowed) })
}

// owns reports whether a run is the caller's business.
func (s *server) owns(run belay.Run) bool {
	return run.Metadata[viaKey] == viaValue && run.Relation != belay.Fork && s.allows(run.Dir)
}

// tasks returns what has been delegated here, newest first.
func (s *server) tasks(ctx context.Context) ([]belay.Run, error) {
	page, err := s.client.List(ctx, starter.Query{})
	return slices.DeleteFunc(page.Runs, func(run belay.Run) bool { return !s.owns(run) || run.IsChild() }), err
}

// find returns a task, or one of its children.
func (s *server) find(ctx context.Context, id string) (belay.Run, error) {
	run, err := s.client.Get(ctx, id)
	if err == nil && s.owns(run) || err != nil && !errors.Is(err, belay.ErrInvalid) {
		return run, err
	}
	tasks, err := s.tasks(ctx)
	var ids []string
	for _, task := range tasks[:min(len(tasks), defaultHistory)] {
		ids = append(ids, task.ID)
	}
	return run, cmp.Or(err, fmt.Errorf("there is no task %.100q; the latest are: %s", id, cmp.Or(strings.Join(ids, ", "), "none")))
}
