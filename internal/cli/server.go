package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/internal/server"
	"github.com/belay/belay/worker"
)

const otherBuild = "the server is running another build of belay, probably an older one; " +
	"run `belay server stop` and try again; open runs go on when it is back"

func serverCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "server",
		Short: "Start, stop or ask about the server",
		Long: `The server is Temporal, a worker, the web page and the API, in one process.

The first command that needs it starts it in the background, and it comes back
by itself after a crash. It reads model keys from its variables when it starts,
and takes new ones from the commands that start or resume a run.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	control := func(do func(serverControl, context.Context) error) func(*cobra.Command, []string) error {
		return a.inHome(func(ctx context.Context, _ []string) error { return do(a.server, ctx) })
	}
	var foreground bool
	start := &cobra.Command{
		Use: "start", Short: "Start the server, and return once it is ready", Args: cobra.NoArgs,
		RunE: a.inHome(func(ctx context.Context, _ []string) error {
			if foreground {
				return server.Serve(crash.In(ctx, "boot"), a.home, a.engine)
			}
			if _, err := a.server.start(ctx); err != nil {
				return err
			}
			return a.server.printStatus(ctx)
		}),
	}
	start.Flags().BoolVar(&foreground, "foreground", false, "be the server, and log to standard error")
	cmd.AddCommand(start,
		&cobra.Command{Use: "stop", Short: "Stop the server; open runs go on when it next starts", Args: cobra.NoArgs, RunE: control(serverControl.stop)},
		&cobra.Command{Use: "status", Short: "Say whether the server is ready, and where", Args: cobra.NoArgs, RunE: control(serverControl.printStatus)},
		&cobra.Command{Use: "env", Short: "Print the variables that the API and the temporal command need", Args: cobra.NoArgs, RunE: control(serverControl.printEnv)},
		installCommand(a),
		&cobra.Command{Use: "uninstall", Short: "Remove the service that install set up, and its keys", Args: cobra.NoArgs, RunE: control(serverControl.uninstall)},
		&cobra.Command{Use: "keep", Hidden: true, Args: cobra.NoArgs, RunE: a.inHome(func(ctx context.Context, _ []string) error {
			return server.Watchdog(ctx, a.home)
		})},
	)
	return cmd
}

func installCommand(a *app) *cobra.Command {
	var secrets []string
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Have the system start the server after a reboot, with this shell's keys",
		Long: `Have the system start the server after a reboot, with systemd or launchd.

This shell's model keys, and the secrets that your profiles name, are saved in a
file that only you can read. Install again to change them.`,
		Args: cobra.NoArgs,
		RunE: a.withLocalClient(func(ctx context.Context, _ []string) error { return a.server.install(ctx, a.local, secrets) }),
	}
	cmd.Flags().StringArrayVar(&secrets, "secret", nil, "also save the variable `NAME`; may be repeated")
	return cmd
}

func workerCommand(a *app) *cobra.Command {
	var opts worker.Options
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Execute the runs of a cluster, or of another queue",
		Long: `Execute the runs of the cluster that BELAY_DATABASE_URL names. Outside a cluster,
execute those of a queue of its own, beside the server.

On SIGTERM it takes no more steps, and lets those in flight finish.`,
		Args: cobra.NoArgs,
		RunE: a.inHome(func(ctx context.Context, _ []string) error {
			if err := a.server.ensure(ctx); err != nil {
				return err
			}
			return server.Work(ctx, a.home, opts)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Queue, "queue", step.Queue, "the `NAME` that tasks give to be run here")
	flags.IntVar(&opts.Concurrency, "concurrency", 32, "run at most `N` steps at once; 0 is no limit")
	flags.DurationVar(&opts.Drain, "drain", time.Minute, "when stopped, cut short the steps that take longer than `DURATION`")
	return cmd
}
