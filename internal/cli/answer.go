package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/belay/belay"
)

func (a *app) answerCommands() []*cobra.Command {
	var request string
	commands := []*cobra.Command{{
		Use: "approve ID", Short: "Let the call run, or accept the plan, that a run waits on", Args: cobra.ExactArgs(1),
		RunE: a.steering("has your approval", func(ctx context.Context, args []string) (belay.Run, error) {
			return a.client.Approve(ctx, args[0], request)
		}),
	}, {
		Use: "deny ID [REASON]", Short: "Refuse what a run waits on; the model is told why", Args: onePrompt(1),
		RunE: a.steering("has your refusal", func(ctx context.Context, args []string) (belay.Run, error) {
			return a.client.Deny(ctx, args[0], request, strings.Join(args[1:], ""))
		}),
	}, {
		Use: "answer ID TEXT", Short: "Answer the question that a run waits on", Args: cobra.MatchAll(onePrompt(1), cobra.MinimumNArgs(2)),
		RunE: a.steering("has your answer", func(ctx context.Context, args []string) (belay.Run, error) {
			answer, err := readPrompt(args[1:])
			if err != nil {
				return belay.Run{}, err
			}
			return a.client.Answer(ctx, args[0], request, answer)
		}),
	}}
	for _, cmd := range commands {
		cmd.Flags().StringVar(&request, "request", "", "the `ID` of the request, so that no other is answered by mistake")
	}
	return commands
}

// waysOn returns the commands that have a waiting run go on.
func waysOn(run belay.Run) (ways [][2]string) {
	for _, r := range run.Requests {
		which := run.ID + " --request " + r.ID
		if r.Kind == belay.Question {
			ways = append(ways, [2]string{"belay answer " + which + ` "…"`, "answer"})
		} else {
			ways = append(ways, [2]string{"belay approve " + which, "say yes"})
		}
		ways = append(ways, [2]string{"belay deny " + which + ` "…"`, "say no, and why"})
	}
	if run.Reason == "paused" {
		ways = append(ways, [2]string{"belay resume " + run.ID, "have it go on"})
	}
	return ways
}

// canAsk reports whether a person is there to answer. A job in the background
// would be stopped if it read the terminal.
func (a *app) canAsk() bool {
	foreground, err := unix.IoctlGetInt(int(os.Stdin.Fd()), unix.TIOCGPGRP)
	return a.log.IsTerminal() && term.IsTerminal(int(os.Stdin.Fd())) && (err != nil || foreground == syscall.Getpgrp())
}

// typed yields the lines of standard input, and is closed at its end.
var typed = sync.OnceValue(func() <-chan string {
	lines := make(chan string, 100)
	go func() {
		defer close(lines)
		for in := bufio.NewScanner(os.Stdin); in.Scan(); {
			lines <- strings.TrimSpace(in.Text())
		}
	}()
	return lines
})

// prompt returns the next line that a person types, unless ctx or the input ends first.
func prompt(ctx context.Context, question string) (line string, ok bool) {
	fmt.Fprint(os.Stderr, question, " ")
	select {
	case line, ok = <-typed():
	case <-ctx.Done():
	}
	if !ok {
		fmt.Fprintln(os.Stderr)
	}
	return line, ok
}

func isYes(line string) bool { return strings.EqualFold(line, "y") || strings.EqualFold(line, "yes") }

// ask has the person at the terminal settle a request. It reports whether that
// is settled, which someone elsewhere may do first.
func (a *app) ask(ctx context.Context, id string, r belay.InputRequested) (settled bool, err error) {
	open, closed := context.WithCancel(ctx)
	defer closed()
	go func() {
		defer closed()
		for ; open.Err() == nil; time.Sleep(checkEvery) {
			run, err := a.client.Get(open, id)
			if err != nil || !slices.ContainsFunc(run.Requests, func(other belay.InputRequested) bool { return other.ID == r.ID }) {
				return
			}
		}
	}()

	// What was typed for an earlier request must not answer this one.
	for a.asked && len(typed()) > 0 {
		<-typed()
	}
	a.asked = true
	question := "Approve? [y]es, [n]o, or say why not:"
	if r.Kind == belay.Question {
		question = "Your answer:"
	}
	line, ok := "", true
	for ok && line == "" {
		line, ok = prompt(open, question)
	}
	switch n, _ := strconv.Atoi(line); {
	case !ok:
		return open.Err() != nil, nil
	case r.Kind == belay.Question && n >= 1 && n <= len(r.Options):
		_, err = a.client.Answer(ctx, id, r.ID, r.Options[n-1])
	case r.Kind == belay.Question:
		_, err = a.client.Answer(ctx, id, r.ID, line)
	case isYes(line):
		_, err = a.client.Approve(ctx, id, r.ID)
	case strings.EqualFold(line, "n"), strings.EqualFold(line, "no"):
		_, err = a.client.Deny(ctx, id, r.ID, "")
	default:
		_, err = a.client.Deny(ctx, id, r.ID, line)
	}
	if errors.Is(err, belay.ErrInvalid) {
		a.note(err.Error())
		return true, nil
	}
	return true, err
}
