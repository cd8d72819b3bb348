package tools

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"strings"
	"sync/atomic"

	"github.com/belay/belay"
)

// maxKept is how much of an output is kept in a file when the model gets only its ends.
const maxKept = 8 << 20

// keepScript writes its input to a file, and leaves only the 20 newest of those.
const keepScript = `mkdir -p "$0" && cd "$0" && cat >"$1" && { ls -t | tail -n +21 | xargs rm -f; test -s "$1"; }`

// A stream is one output of a command or a tool. Only one goroutine writes to it.
type stream struct {
	Capture
	// start holds the first maxKept bytes.
	start []byte
	grown atomic.Bool
}

func (s *stream) Write(p []byte) (int, error) {
	defer s.grown.Store(true)
	s.start = append(s.start, p[:min(len(p), maxKept-len(s.start))]...)
	return s.Capture.Write(p)
}

// show returns the output within a limit. If that cuts it, the text names a file that has the rest.
func (s *stream) show(ctx context.Context, scope Scope, limit int) string {
	return s.cut(limit, func() string {
		if scope.Temp == "" {
			return ""
		}
		// The same output has the same name, so that a call which repeats itself is noticed.
		sum := sha256.Sum256(s.start)
		dir, name := path.Join(scope.Temp, "belay-output"), fmt.Sprintf("%x.txt", sum[:5])
		exit, err := scope.Workspace.Run(ctx, belay.Command{Args: []string{"sh", "-c", keepScript, dir, name}, Stdin: bytes.NewReader(s.start)})
		switch {
		case err != nil || exit.Code != 0: // the ends are of use without it
			return ""
		case len(s.start) == maxKept:
			return fmt.Sprintf("; search its first %d MiB in %s", maxKept>>20, path.Join(dir, name))
		}
		return "; search all of it in " + path.Join(dir, name)
	})
}

// BoundAndKeep is [Scope.Bound] for a call that has a workspace, in which a file then holds what was cut.
func (s Scope) BoundAndKeep(ctx context.Context, output string) string {
	var whole stream
	_, _ = whole.Write([]byte(s.Mask.Hide(output)))
	return cmp.Or(whole.show(ctx, s, maxOutput), noOutput)
}

// stderrMark comes before standard error in a result, and before a line of it in progress.
const stderrMark = "[stderr]"

// A commandOutput is what a command prints.
type commandOutput struct{ stdout, stderr stream }

// show returns one stream after the other. Their order in time is not kept, since it would
// differ between runs of one command. Each has half of the room, and what the other leaves.
func (o *commandOutput) show(ctx context.Context, scope Scope) string {
	roomBeside := func(other *stream) int { return maxOutput - min(len(other.start), maxOutput/2) }
	stdout, stderr := o.stdout.show(ctx, scope, roomBeside(&o.stderr)), o.stderr.show(ctx, scope, roomBeside(&o.stdout))
	if strings.TrimSpace(stderr) == "" {
		return stdout
	}
	return endLine(stdout) + stderrMark + "\n" + stderr
}

// endLine ends a text with a newline, unless it is empty.
func endLine(s string) string {
	if s == "" || strings.HasSuffix(s, "\n") {
		return s
	}
	return s + "\n"
}

// newLine returns the last line of a stream that has grown since that was last returned, or "".
func (o *commandOutput) newLine() string {
	if o.stderr.grown.Swap(false) && o.stderr.lastLine() != "" {
		return stderrMark + " " + o.stderr.lastLine()
	}
	if o.stdout.grown.Swap(false) {
		return o.stdout.lastLine()
	}
	return ""
}
