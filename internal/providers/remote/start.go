package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/text"
	"github.com/belay/belay/internal/providers/remote/protocol"
)

// The lines by which the shell on a machine answers.
const (
	systemLine  = "belay-system "
	missingLine = "belay-missing"
	refusedLine = "belay-refused "
)

const (
	// answerTimeout is how long a machine may take over a line, or over a piece of the program.
	answerTimeout = time.Minute
	// maxNoise bounds the lines that a login may print.
	maxNoise = 1000
)

// launchScript runs the program, after it has read that from its input if need be. It is one
// command, so the shell has read all of it before it answers, and reads nothing after it.
const launchScript = `{ d=%[1]s; p=%[2]s; e=$(mkdir -p -m 700 "$d" 2>&1) && cd "$d" && [ -w . ] || { echo "` + refusedLine + `$d $e"; exit 1; }; ` +
	`[ -x $p ] && exec ./$p %[4]s; echo ` + missingLine + `; ` +
	`t=$p.%[5]s; head -c %[3]d >$t && chmod 755 $t && exec ./$t ` + protocol.Install + ` $p %[4]s; exit 1; }` + "\n"

var errGone = errors.New("its supervisor has ended")

// A shell is a connection to a machine.
type shell struct {
	*bufio.Reader
	io.WriteCloser
	// patience closes the connection, unless it is reset in time.
	patience *time.Timer
}

// start runs the program on a machine, and returns the connection once it is ready. The arguments need no quotes.
func (e Environment) start(ctx context.Context, m belay.Machine, args ...string) (io.ReadWriteCloser, error) {
	conn, err := e.Dial(ctx, m)
	if err != nil {
		return nil, unreachable(err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	sh := shell{bufio.NewReaderSize(conn, 64<<10), conn, time.AfterFunc(answerTimeout, func() { cancel(errors.New("it does not answer")) })}
	defer sh.patience.Stop()
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = sh.launch(ctx, e.Dir, strings.Join(args, " "))
	if !keep() {
		return nil, unreachable(context.Cause(ctx))
	}
	if err == nil {
		return sh, nil
	}
	if last := conn.Close(); last != nil && !errors.Is(err, errGone) && !errors.Is(err, belay.ErrInvalid) {
		err = last // what the command said is of more use than a broken pipe
	}
	return nil, unreachable(err)
}

func (sh shell) launch(ctx context.Context, dir, args string) error {
	system, err := sh.ask([]byte("echo; echo " + systemLine + "$(uname -s -m)\n"))
	if err != nil {
		return err
	}
	arch := map[string]string{"Linux x86_64": "amd64", "Linux aarch64": "arm64"}[strings.TrimPrefix(system, systemLine)]
	if arch == "" {
		return belay.Invalid("the machine is %.50q, and must be Linux on x86_64 or aarch64", strings.TrimPrefix(system, systemLine))
	}
	sh.patience.Stop()
	p, err := programFor(ctx, arch)
	if err != nil {
		return err
	}
	answer, err := sh.ask(fmt.Appendf(nil, launchScript, shellDir(dir), p.name, len(p.content), args, text.NewID()))
	if answer == missingLine {
		answer, err = sh.ask(p.content)
	}
	switch why, refused := strings.CutPrefix(answer, refusedLine); {
	case err != nil, answer == protocol.Ready:
		return err
	case answer == protocol.Gone:
		return errGone
	case refused:
		return belay.Invalid("Belay cannot write to its directory there (%s); give the environment another `dir`", text.Line(why, 300))
	}
	return belay.Invalid("belay-supervisor-linux-%s is of another release than belay; replace it", arch)
}

// shellDir returns a directory as one word for the shell.
func shellDir(dir string) string {
	if dir == "" {
		return `"${XDG_CACHE_HOME:-$HOME/.cache}/belay"`
	}
	if below, ok := strings.CutPrefix(dir, "~/"); ok {
		return `"$HOME"/` + text.ShellWord(below)
	}
	return text.ShellWord(dir)
}

// ask sends some input, and returns the next line that is meant for Belay.
func (sh shell) ask(input []byte) (string, error) {
	for piece := range slices.Chunk(input, 64<<10) {
		sh.patience.Reset(answerTimeout)
		if _, err := sh.Write(piece); err != nil {
			return "", err
		}
	}
	for range maxNoise {
		line, err := sh.ReadSlice('\n')
		switch answer := strings.TrimSuffix(string(line), "\n"); {
		case err != nil:
			return "", err
		case !strings.HasPrefix(answer, "belay-"):
		case strings.HasSuffix(answer, "\r"):
			return "", belay.Invalid("the command gives its program a terminal, which changes bytes; leave out its -t")
		default:
			return answer, nil
		}
	}
	return "", errors.New("it prints too much before it answers")
}

// unreachable makes an error match [belay.ErrUnreachable], unless trying again cannot help.
func unreachable(err error) error {
	switch {
	case errors.Is(err, belay.ErrInvalid), errors.Is(err, belay.ErrUnreachable):
		return err
	case errors.Is(err, errGone):
		return fmt.Errorf("%w: %w", belay.ErrUnreachable, err)
	}
	return fmt.Errorf("%w: %s", belay.ErrUnreachable, err.Error()) // which must not pass for an error about a path
}
