package remote_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"

	"github.com/belay/belay"
	"github.com/belay/belay/remote"
	"github.com/belay/belay/worker"
)

// shell is a connection by way of a process. A service's library would give its own.
type shell struct {
	io.ReadCloser
	io.WriteCloser
}

func (s shell) Close() error { return errors.Join(s.WriteCloser.Close(), s.ReadCloser.Close()) }

func ExampleNew() {
	pods := remote.New(remote.Options{
		Hosts: []belay.Host{{Name: "build-0", Capacity: 4}, {Name: "build-1", Capacity: 4}},
		Dial: func(_ context.Context, m belay.Machine) (io.ReadWriteCloser, error) {
			cmd := exec.Command("kubectl", "exec", "-i", m.ID, "--", "sh") //nolint:noctx // the context bounds only the dialling
			stdin, stdinErr := cmd.StdinPipe()
			stdout, stdoutErr := cmd.StdoutPipe()
			if err := errors.Join(stdinErr, stdoutErr, cmd.Start()); err != nil {
				return nil, err
			}
			go cmd.Wait() //nolint:errcheck // its streams end with it
			return shell{stdout, stdin}, nil
		},
	})
	options := worker.Options{Queue: "mine", Environments: map[string]belay.Environment{"pods": pods}}

	fmt.Println(options.Environments["pods"].Capabilities().Remote, pods.Hosts())
	// Output: true [{build-0 4} {build-1 4}]
}
