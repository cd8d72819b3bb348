package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/starter"
)

// lsLimit is how many runs ls shows a person unless asked for all.
const lsLimit = 50

func lsCommand(a *app) *cobra.Command {
	var all, tree bool
	var query starter.Query
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "List runs, newest first",
		Args:  cobra.NoArgs,
		RunE: a.reading(func(ctx context.Context, _ []string) error {
			filtered := !reflect.ValueOf(query).IsZero()
			if !all && !a.json {
				query.Limit = lsLimit
			}
			page, err := a.client.List(ctx, query)
			return printResult(a.output, page.Runs, err, func() {
				switch {
				case len(page.Runs) == 0 && filtered:
					a.log.Printf(view.Plain, "no run matches")
					return
				case len(page.Runs) == 0:
					a.log.Printf(view.Plain, `no runs yet; start one with: belay run "your task"`)
					return
				case tree:
					page.Runs = view.Tree(page.Runs)
				}
				a.out.Runs(page.Runs)
				if page.Next != "" {
					a.note("there are older runs; --all lists them")
				}
			})
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "list every run, as --json does, and not only the newest 50")
	cmd.Flags().BoolVar(&tree, "tree", false, "put forks and children below their parents")
	queryFlags(cmd.Flags(), &query)
	return cmd
}

func logsCommand(a *app) *cobra.Command {
	var follow, own bool
	var after uint32
	var cmd *cobra.Command
	cmd = &cobra.Command{
		Use:   "logs ID",
		Short: "Show what a run and its children said and did",
		Args:  cobra.ExactArgs(1),
		RunE: a.withClient(func(ctx context.Context, args []string) error {
			run, err := a.client.Get(ctx, args[0])
			if err != nil {
				return err
			}
			a.server.sayIfDown()
			one, family := a.client.Events, a.client.FamilyEvents
			if follow {
				defer a.server.watch(ctx, false)()
				one, family = a.client.Follow, a.client.FollowFamily
			}
			show := a.eventPrinter(a.out, run.ID)
			// A number can say only how far one log has been read.
			if own || cmd.Flags().Changed("after") {
				return showAll(one(ctx, run.ID, int64(after)), show)
			}
			return showAll(family(ctx, run.ID, nil), show)
		}),
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the run has ended")
	cmd.Flags().Uint32Var(&after, "after", 0, "start after the event numbered `SEQ`; implies --own")
	cmd.Flags().BoolVar(&own, "own", false, "leave out the events of the run's children")
	return cmd
}

func waitCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "wait ID...",
		Short: "Wait until runs or batches have ended, or need a person",
		Args:  cobra.MinimumNArgs(1),
		RunE: a.withClient(func(ctx context.Context, ids []string) (code error) {
			a.anyBuild = true
			for _, id := range ids {
				err := a.wait(ctx, id)
				if _, ended := errors.AsType[exitCode](err); err != nil && !ended || errors.Is(err, exitDetached) {
					return err
				}
				if code == nil || errors.Is(err, exitFailed) {
					code = err
				}
			}
			return code
		}),
	}
}

// wait shows a run or a batch once it has ended, and returns its exit code.
func (a *app) wait(ctx context.Context, id string) error {
	if a.isBatch(ctx, id) {
		return a.awaitBatch(ctx, id)
	}
	run, err := a.client.Get(ctx, id)
	if err == nil && (!run.Status.Ended() || run.PullRequest != nil && run.PullRequest.Following) {
		err = a.client.Revive(ctx, run.ID)
	}
	if err != nil {
		return err
	}
	stop := a.server.watch(ctx, true)
	id = run.ID
	run, err = a.client.Wait(ctx, id)
	stop()
	if ctx.Err() != nil {
		return a.follower.detached(id)
	}
	if err == nil {
		err = a.reporter.printRun(ctx, run)
	}
	return cmp.Or(err, exitCodeOf(run))
}

func showCommand(a *app) *cobra.Command {
	var turn string
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show a run's status, spend and answer, or one of its turns",
		Args:  cobra.ExactArgs(1),
		RunE: a.reading(func(ctx context.Context, args []string) error {
			if turn != "" {
				return a.reporter.printTurn(ctx, starter.Point{Run: args[0], Turn: turn})
			}
			run, err := a.client.Get(ctx, args[0])
			if err != nil {
				return err
			}
			return a.reporter.printRun(ctx, run)
		}),
	}
	turnFlag(cmd.Flags(), &turn, "whose commands, results and changes to show")
	return cmd
}

func uiCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "ui [ID]",
		Short: "Open the web page, at a run or at the list",
		Long: `Open the web page, at a run or at the list.

It prints a link that signs a browser in, once and within ten minutes. On a
terminal it also opens the browser that BROWSER names, or else the desktop's.`,
		Args: cobra.MaximumNArgs(1),
		RunE: a.withClient(func(ctx context.Context, args []string) (err error) {
			path, makeLink := "/", a.server.link
			if len(args) > 0 {
				run, err := a.client.Get(ctx, args[0])
				if err != nil {
					return err
				}
				path = "/runs/" + run.ID
			}
			if a.remote != nil {
				makeLink = a.remote.Link
			}
			var link struct {
				URL string `json:"url"`
			}
			link.URL, err = makeLink(ctx, path)
			return printResult(a.output, link, err, func() {
				if a.out.IsTerminal() {
					// A link works once, so the browser gets one of its own.
					if own, err := makeLink(ctx, path); err == nil && strings.HasPrefix(own, "http") && browse(ctx, own) {
						a.log.Printf(view.Dim, "opening your browser; if nothing shows, use this link:")
					}
				}
				a.out.Printf(view.Plain, "%s", link.URL)
			})
		}),
	}
}

// browse reports whether a browser could be started.
func browse(ctx context.Context, link string) bool {
	opener := os.Getenv("BROWSER")
	if runtime.GOOS == "darwin" {
		opener = cmp.Or(opener, "open")
	} else if os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != "" {
		opener = cmp.Or(opener, "xdg-open")
	}
	return opener != "" && exec.CommandContext(context.WithoutCancel(ctx), opener, link).Start() == nil
}
