package tools

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/belay/belay/internal/base/text"
)

// The model gets this much from each end of a command's output. The end gets
// more, since that is where programs say what went wrong.
const (
	headSize  = 8 << 10
	tailSize  = 24 << 10
	maxOutput = headSize + tailSize
)

// MaxProgress is the length of a line of progress, in characters.
const MaxProgress = 160

// A Capture keeps the two ends of an output of any length.
type Capture struct {
	mu         sync.Mutex
	head, tail []byte // head is the first bytes and tail the last; they may overlap
	total      int64
}

func (c *Capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.total += int64(len(p))
	c.head = append(c.head, p[:min(len(p), headSize-len(c.head))]...)
	// The tail grows to twice what is needed, so that trimming it is rare.
	c.tail = append(c.tail, last(p, maxOutput)...)
	if len(c.tail) > 2*maxOutput {
		c.tail = append(c.tail[:0], last(c.tail, maxOutput)...)
	}
	return len(p), nil
}

func last[S string | []byte](s S, n int) S { return s[max(0, len(s)-n):] }

// Text returns the output as valid, printable and bounded text.
func (c *Capture) Text() string { return c.cut(maxOutput, func() string { return "" }) }

// cut is [Capture.Text] within a lower limit. If it leaves something out, it adds what remark returns.
func (c *Capture) cut(limit int, remark func() string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.total <= int64(limit) {
		// Replacing bad bytes can make the text longer.
		if whole := text.Plain(string(c.tail)); len(whole) <= limit {
			return whole
		}
	}
	headLimit := limit * headSize / maxOutput
	head, tail := text.Plain(string(c.head)), text.Plain(string(last(c.tail, limit-headLimit)))
	return fmt.Sprintf("%s\n[the middle of %d bytes of output is left out%s]\n%s",
		strings.ToValidUTF8(head[:min(len(head), headLimit)], ""), c.total, remark(), strings.ToValidUTF8(last(tail, limit-headLimit), ""))
}

// lastLine returns the last line that is not blank.
func (c *Capture) lastLine() string {
	c.mu.Lock()
	tail := string(last(c.tail, headSize))
	c.mu.Unlock()
	tail = strings.TrimSpace(text.Plain(tail))
	return text.Line(tail[strings.LastIndexByte(tail, '\n')+1:], MaxProgress)
}

// stackFrame finds the frames of a stack trace from Node, Java, Rust, Python or Go.
var stackFrame = regexp.MustCompile(`(?m)^(` +
	`[ \t]+at .*(\)|:\d+)( \{)?` + // Node and Java, and where a frame of Rust's is
	`|[Ss]tack backtrace:(\n +(\d+:|at) .*)*` +
	`| +File ".*", line \d+.*(\n    .*)*` +
	`|.+\n\t.*\.(go|s):\d+.*` +
	`)$`)

// Cause returns on one line why a program failed, given what it printed. Some
// programs give the cause first and some last. So Cause drops stack traces, and
// keeps both ends of the rest, short enough for the reason of a failed run.
func Cause(output string) string {
	const headLimit, tailLimit = 400, 250
	line := strings.Join(strings.Fields(stackFrame.ReplaceAllString(text.Plain(output), "")), " ")
	if len(line) <= headLimit+tailLimit {
		return line
	}
	// Only whole words are kept, since part of a secret would escape the mask.
	head := line[:max(0, strings.LastIndexByte(line[:headLimit], ' '))]
	_, tail, _ := strings.Cut(last(line, tailLimit), " ")
	return strings.TrimSpace(head + " … " + tail)
}

// End returns the end of a text on one line.
func End(s string) string { return text.Line(strings.ToValidUTF8(last(s, 400), ""), 400) }

// Bound returns any output as the model may see it.
func (s Scope) Bound(output string) string {
	var c Capture
	_, _ = c.Write([]byte(s.Mask.Hide(output)))
	return cmp.Or(c.Text(), noOutput)
}

const noOutput = "[no output]"
