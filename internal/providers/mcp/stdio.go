package mcp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/internal/tools"
)

// maxMessage is the size limit of a program's message.
const maxMessage = 32 << 20

// A stdio is the connection to a program. Unlike the SDK's, it skips each line that is no
// message, since many servers print a banner or their log where only messages belong.
type stdio struct {
	program *tools.Program
	lines   *bufio.Scanner
	writing sync.Mutex
	// recordings holds that of each call in flight, by the id of its request.
	recordings sync.Map
}

func newStdio(program *tools.Program) *stdio {
	s := &stdio{program: program, lines: bufio.NewScanner(program.Output)}
	s.lines.Buffer(nil, maxMessage)
	return s
}

// Connect implements [sdk.Transport].
func (s *stdio) Connect(context.Context) (sdk.Connection, error) { return s, nil }

func (s *stdio) Read(context.Context) (jsonrpc.Message, error) {
	for s.lines.Scan() {
		message, err := jsonrpc.DecodeMessage(bytes.Clone(bytes.TrimPrefix(s.lines.Bytes(), []byte("\ufeff"))))
		if err != nil {
			continue
		}
		if response, ok := message.(*jsonrpc.Response); ok {
			if r, ok := s.recordings.LoadAndDelete(response.ID); ok {
				_, _ = r.(*recording).Write(s.lines.Bytes())
			}
		}
		return message, nil
	}
	if errors.Is(s.lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("it sent a message of more than %d MiB", maxMessage>>20)
	}
	return nil, io.EOF
}

func (s *stdio) Write(ctx context.Context, message jsonrpc.Message) error {
	encoded, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() && recordingIn(ctx) != nil {
		s.recordings.Store(request.ID, recordingIn(ctx))
	}
	written := make(chan error, 1)
	go func() { // a program that is stuck reads nothing
		s.writing.Lock()
		defer s.writing.Unlock()
		_, err := s.program.Input.Write(append(encoded, '\n'))
		written <- err
	}()
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *stdio) Close() error    { return errors.Join(s.program.Input.Close(), s.program.Output.Close()) }
func (*stdio) SessionID() string { return "" }
