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

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/belay/belay"
)

// A prompter puts a run's requests to the person at the terminal.
type prompter struct {
	output
	client client
	// asked says that an earlier request has been put.
	asked bool
}

// canAsk reports whether a person is there to answer. A job in the background
// would be stopped if it read the terminal.
func (p *prompter) canAsk() bool {
	foreground, err := unix.IoctlGetInt(int(os.Stdin.Fd()), unix.TIOCGPGRP)
	return p.log.IsTerminal() && term.IsTerminal(int(os.Stdin.Fd())) && (err != nil || foreground == syscall.Getpgrp())
}

// stdinLines yields the lines of standard input, and is closed at its end.
var stdinLines = sync.OnceValue(func() <-chan string {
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
	case line, ok = <-stdinLines():
	case <-ctx.Done():
	}
	if !ok {
		fmt.Fprintln(os.Stderr)
	}
	return line, ok
}

func isYes(line string) bool { return strings.EqualFold(line, "y") || strings.EqualFold(line, "yes") }

// ask asks the person at the terminal to answer a request. It reports whether the
// request has been answered, which someone elsewhere may do first.
func (p *prompter) ask(ctx context.Context, id string, r belay.InputRequested) (answered bool, err error) {
	open, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		for open.Err() == nil {
			run, err := p.client.Get(open, id)
			if err != nil || !slices.ContainsFunc(run.Requests, func(other belay.InputRequested) bool { return other.ID == r.ID }) {
				return
			}
			time.Sleep(pollEvery)
		}
	}()

	// What was typed for an earlier request must not answer this one.
	for p.asked && len(stdinLines()) > 0 {
		<-stdinLines()
	}
	p.asked = true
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
		_, err = p.client.Answer(ctx, id, r.ID, r.Options[n-1])
	case r.Kind == belay.Question:
		_, err = p.client.Answer(ctx, id, r.ID, line)
	case isYes(line):
		_, err = p.client.Approve(ctx, id, r.ID)
	case strings.EqualFold(line, "n"), strings.EqualFold(line, "no"):
		_, err = p.client.Deny(ctx, id, r.ID, "")
	default:
		_, err = p.client.Deny(ctx, id, r.ID, line)
	}
	if errors.Is(err, belay.ErrInvalid) {
		p.note(err.Error())
		return true, nil
	}
	return true, err
}
