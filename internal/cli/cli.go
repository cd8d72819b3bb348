// Package cli is the belay command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/crash"
	"github.com/belay/belay/internal/cli/view"
	"github.com/belay/belay/internal/config/home"
	"github.com/belay/belay/internal/server"
	"github.com/belay/belay/internal/server/rpc"
	"github.com/belay/belay/starter"
)

// An exitCode is an error that has been reported already.
type exitCode int

// The exit codes other than 0.
const (
	exitFailed   exitCode = 1
	exitUsage    exitCode = 2
	exitHalted   exitCode = 3 // stopped at a limit, or waiting for a person
	exitDetached exitCode = 130
)

func (c exitCode) Error() string { return fmt.Sprint("exit status ", int(c)) }

// exitCodeOf returns the exit code for a run that has ended or is waiting.
func exitCodeOf(run belay.Run) error {
	switch run.Status {
	case belay.Completed:
		if pull := run.PullRequest; pull != nil && pull.URL == "" && run.Changes != nil && run.Changes.Files > 0 {
			return exitHalted
		}
		return nil
	case belay.Failed, belay.Cancelled:
		return exitFailed
	default:
		return exitHalted
	}
}

// An app holds what the commands of one invocation depend on.
type app struct {
	output
	engine server.Engine
	// parsed says that the command line was understood.
	parsed bool
	// anyBuild says that the command works with a server of any build.
	anyBuild bool
	trust    bool

	// inHome sets these.
	home   home.Dir
	server serverControl

	// withClient sets these.
	client client
	users  userManager
	// One of these two is the client.
	local    *starter.Client
	remote   *rpc.Client
	prompter *prompter
	reporter reporter
	follower follower
}

// Main runs the command line of this process, and returns its exit code.
func Main(engine server.Engine) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second Ctrl-C ends the process. A second SIGTERM must not: a server gets
	// one from whoever stops it, and one from its watchdog.
	context.AfterFunc(ctx, func() { signal.Reset(os.Interrupt) })

	a := &app{engine: engine, output: output{out: view.NewScreen(os.Stdout), log: view.NewScreen(os.Stderr)}}
	cmd, err := a.root().ExecuteContextC(ctx)
	a.out.EndLine()
	a.log.EndLine()

	if code, reported := errors.AsType[exitCode](err); reported || err == nil {
		return int(code)
	}
	if ctx.Err() != nil {
		return int(exitDetached)
	}
	if meant := meantCommands[firstWord(os.Args[1:])]; meant != nil && !a.parsed {
		a.log.Printf(view.Plain, "belay: there is no such command; you may mean one of these:")
		a.log.Suggest(meant...)
		return int(exitUsage)
	}
	a.log.Printf(view.Plain, "belay: %s", strings.TrimSpace(err.Error()))
	switch {
	case !a.parsed:
		a.log.Printf(view.Dim, "usage: %s (--help says more)", cmd.UseLine())
		return int(exitUsage)
	case errors.Is(err, belay.ErrInvalid):
		return int(exitUsage)
	}
	return int(exitFailed)
}

// meantCommands holds, for a word that people try and that is no command, those that they may want.
var meantCommands = map[string][][2]string{
	"stop":   {{"belay cancel ID", "end a run"}, {"belay pause ID", "hold a run until you resume it"}, {"belay server stop", "stop the server"}},
	"status": {{"belay ls", "list the runs"}, {"belay show ID", "see one run"}, {"belay server status", "see whether the server is ready"}},
	"start":  {{`belay run "…"`, "start a run"}, {"belay resume ID", "have a run go on"}, {"belay server start", "start the server"}},
}

// firstWord returns the first argument that is not a flag, or "".
func firstWord(args []string) string {
	for _, arg := range args {
		if !strings.HasPrefix(arg, "-") {
			return arg
		}
	}
	return ""
}

func (a *app) root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "belay",
		Short: "Belay carries an AI agent's task to its end, through any crash.",
		Example: `  belay demo
  belay run "make the tests pass"`,
		Version:           server.Version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.validateFlags,
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON, for programs")
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Start and steer:", []*cobra.Command{runCommand(a), sendCommand(a), retryCommand(a), pauseCommand(a), resumeCommand(a), cancelCommand(a), scheduleCommand(a), mcpCommand(a), demoCommand(a)}},
		{"Answer:", answerCommands(a)},
		{"Watch:", []*cobra.Command{lsCommand(a), reportCommand(a), showCommand(a), logsCommand(a), waitCommand(a), uiCommand(a)}},
		{"Go back:", []*cobra.Command{forkCommand(a), rewindCommand(a), checkpointCommand(a)}},
		{"Take the result:", []*cobra.Command{diffCommand(a), applyCommand(a), publishCommand(a), syncCommand(a), exportCommand(a)}},
		{"Look inside:", []*cobra.Command{execCommand(a), copyCommand(a), forwardCommand(a)}},
		{"Look after Belay:", []*cobra.Command{doctorCommand(a), envCommand(a), modelsCommand(a), profilesCommand(a), serverCommand(a), userCommand(a), workerCommand(a), rmCommand(a), gcCommand(a), duCommand(a), checkCommand(a), versionCommand(a)}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	return root
}

// validateFlags does the checks that cobra leaves until after this hook.
func (a *app) validateFlags(cmd *cobra.Command, _ []string) error {
	err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
	a.parsed = err == nil
	cmd.SetContext(crash.In(cmd.Context(), cmd.Name()))
	return err
}

func versionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			version := struct {
				Version string `json:"version"`
				Build   string `json:"build"`
				Go      string `json:"go"`
			}{server.Version(), server.Build(), runtime.Version()}
			return printResult(a.output, version, nil, func() {
				a.out.Printf(view.Plain, "belay %s, build %s, %s %s/%s", version.Version, version.Build, version.Go, runtime.GOOS, runtime.GOARCH)
			})
		},
	}
}
