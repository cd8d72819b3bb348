package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/cli/throwaway"
	"github.com/belay/belay/internal/files/archive"
	"github.com/belay/belay/internal/run/step"
	"github.com/belay/belay/starter"
)

// These run in the environment, with a path as $1.
const (
	// copyIn reads an archive whose one entry is named $2, and copies that as cp would.
	// It first makes the directories on the way, which with a final slash is all of them.
	copyIn = `temp=$(mktemp -d) && tar -xf - -C "$temp" && mkdir -p -- "$(dirname -- "$1x")" && cp -RP -- "$temp/$2" "$1"; code=$?; rm -rf "$temp"; exit $code`
	// copyOut writes an archive with one entry.
	copyOut = `ls -d -- "$1" >/dev/null && cd -- "$(dirname -- "$1")" && exec tar -cf - "./$(basename -- "$1")"`
)

func copyCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "cp SOURCE TARGET",
		Short: "Copy a file or a directory into a run, or out of it",
		Long: `Copy a file or a directory into a run, or out of it.

ID:PATH names a run's file, from where its commands start. What is copied in
becomes a step of the run, and the model is told. That needs a run that is open.`,
		Example: `  belay cp notes.md ID:docs/
  belay cp ID:/tmp/db.log .`,
		Args: cobra.ExactArgs(2),
		RunE: a.withLocalClient(func(ctx context.Context, args []string) error {
			from, to := parseLocation(args[0]), parseLocation(args[1])
			switch {
			case (from.run == "") == (to.run == ""):
				return belay.Invalid("one of the two must be in a run, written as ID:PATH, and the other on this machine")
			case to.run != "":
				return copyIntoRun(ctx, a, from.path, to)
			}
			return copyOutOfRun(ctx, a, from, to.path)
		}),
	}
}

// A location is a path in a run, or with no run on this machine.
type location struct{ run, path string }

func parseLocation(written string) location {
	if id, rest, found := strings.Cut(written, ":"); found && step.ValidName(id) {
		return location{id, cmp.Or(rest, ".")}
	}
	return location{path: written}
}

func copyIntoRun(ctx context.Context, a *app, source string, to location) error {
	source, _ = filepath.Abs(source) // it fails only without a current directory
	if _, err := os.Stat(source); err != nil {
		return belay.Invalid("%w", err)
	}
	name := filepath.Base(source)
	// Packed first, so that a file which cannot be read copies nothing.
	packed, err := os.CreateTemp("", "belay-cp-")
	if err != nil {
		return err
	}
	defer packed.Close()
	if err := cmp.Or(os.Remove(packed.Name()), archive.Write(packed, source)); err != nil {
		return err
	}
	command := belay.Command{Args: []string{"sh", "-c", copyIn, "cp", to.path, name}, Stdin: io.NewSectionReader(packed, 0, 1<<62)}
	return checkCopy(command, func(command belay.Command) (int, error) {
		return a.local.Exec(ctx, to.run, starter.LiveCommand{Command: command, What: "copied " + name + " to " + to.path})
	})
}

func copyOutOfRun(ctx context.Context, a *app, from location, target string) error {
	run, err := a.local.Get(ctx, from.run)
	if err != nil {
		return err
	}
	packed, output := io.Pipe()
	unpacked := make(chan error)
	go func() {
		err := archive.Extract(packed, target, path.Base(from.path))
		_, _ = io.Copy(io.Discard, packed)
		unpacked <- err
	}()
	err = checkCopy(belay.Command{Args: []string{"sh", "-c", copyOut, "cp", from.path}, Output: output}, func(command belay.Command) (int, error) {
		if !run.Status.Ended() {
			return a.local.Exec(ctx, run.ID, starter.LiveCommand{Command: command, OnlyReads: true})
		}
		at, err := a.local.Resolve(ctx, starter.Point{Run: run.ID})
		if err != nil {
			return 0, err
		}
		return throwaway.Run(ctx, a.home, at.Run, at.State, throwaway.Access{}, command, a.note)
	})
	return cmp.Or(errors.Join(err, output.Close()), <-unpacked)
}

// checkCopy runs a command, and returns what it says on standard error if it fails.
func checkCopy(command belay.Command, run func(belay.Command) (code int, _ error)) error {
	var stderr strings.Builder
	command.Stderr = &stderr
	code, err := run(command)
	if err == nil && code != 0 {
		err = belay.Invalid("copy: %s", text.Line(stderr.String(), 400))
	}
	return err
}
