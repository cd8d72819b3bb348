package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/cli/demo"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/server"
	"github.com/belay/belay/starter"
)

func demoCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch a run survive kill -9; needs no key and no network",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := os.MkdirTemp("", "belay-demo-")
			if err != nil {
				return err
			}
			defer disk.RemoveAll(dir) //nolint:errcheck // it is in the temporary directory
			project, err := demo.Start(cmd.Context(), filepath.Join(dir, "project"))
			if err != nil {
				return err
			}
			defer project.Close()
			// The demo has a home and a server of its own, since it kills the server.
			err = errors.Join(os.Unsetenv(home.DatabaseVariable), os.Unsetenv("BELAY_LISTEN"))
			for name, value := range project.Variables() {
				err = errors.Join(err, os.Setenv(name, value))
			}
			if err := errors.Join(err, os.Setenv(home.Variable, filepath.Join(dir, "home"))); err != nil {
				return err
			}
			return a.withLocalClient(func(ctx context.Context, _ []string) error { return runDemo(ctx, a, project.Task()) })(cmd, args)
		},
	}
}

func runDemo(ctx context.Context, a *app, task belay.Task) error {
	defer server.Stop(context.WithoutCancel(ctx), a.home) //nolint:errcheck // it also stops when its home goes
	screen := a.out
	if a.json {
		screen = a.log
	}
	screen.Printf(view.Plain, "%s\n", demo.Introduction)
	run, err := a.local.Start(ctx, task)
	if err != nil {
		return err
	}

	show, killed := a.eventPrinter(screen, run.ID), false
	run, err = a.follower.followAndAsk(ctx, run.ID, func(event belay.Event) error {
		if err := show(event); err != nil || killed || !demo.ShouldKill(event) {
			return err
		}
		killed = true
		s, state := a.home.Server()
		if state != home.Ready {
			return errors.New("the demo's server is gone before its time")
		}
		screen.Printf(view.Bold+";"+view.Red, "✖ kill -9 %d: the server dies with the command half done", s.PID)
		return syscall.Kill(s.PID, syscall.SIGKILL)
	})
	if err != nil {
		return err
	}
	diff, err := a.local.Diff(ctx, starter.Point{}, starter.Point{Run: run.ID})
	if err != nil {
		return err
	}
	screen.Printf(view.Plain, "")
	if err := diff.WriteText(ctx, screen.Patch()); err != nil {
		return err
	}
	if run.Status == belay.Completed && killed {
		screen.Printf(view.Plain, "\n%s", demo.Conclusion)
	}
	return exitCodeOf(run)
}
