package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/lockfile"
	"github.com/belay/belay/internal/base/yamlfile"
	"github.com/belay/belay/internal/config"
)

const (
	// createTimeout leaves time to pull an image, and commandTimeout bounds the other commands.
	createTimeout  = 30 * time.Minute
	commandTimeout = 2 * time.Minute
	// destroyWait is how long a destroy waits for the key's lock and the list. It is tried again later.
	destroyWait = time.Minute
	maxPrinted  = 16 << 20
)

// validID matches what is safe to give a command as an argument.
var validID = regexp.MustCompile(`^[\w\[][\w.:@/%+=,\[\]-]{0,199}$`)

// commandMachines are the [belay.Machines] of an entry's four commands.
//
// A command that makes or destroys a machine holds a lock on its key, which outlives a worker that is killed.
// So the next worker lists the machines only once that command is done.
type commandMachines struct {
	entry config.Environment
	env   []string
	locks string
}

func (c commandMachines) Create(ctx context.Context, spec belay.MachineSpec) (string, error) {
	lock, ids, err := c.lockAndList(ctx, spec.Key)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if len(ids) > 0 {
		return ids[0], nil
	}
	variables := []string{"BELAY_KEY=" + spec.Key, "BELAY_RUN=" + spec.Run, "BELAY_IMAGE=" + spec.Image, "BELAY_MEMORY=", "BELAY_CPUS="}
	if memory := spec.Resources.Memory; memory > 0 {
		variables = append(variables, fmt.Sprint("BELAY_MEMORY=", int64(memory)))
	}
	if cpus := spec.Resources.CPUs; cpus > 0 {
		variables = append(variables, fmt.Sprint("BELAY_CPUS=", cpus))
	}
	printed, err := c.run(ctx, "create", c.entry.Create, createTimeout, lock, variables)
	id := strings.TrimSpace(printed[strings.LastIndex(printed, "\n")+1:])
	if err == nil && !validID.MatchString(id) {
		err = belay.Invalid("the command `create` must print the machine's id as its last line, and printed %.100q", id)
	}
	return id, err
}

func (c commandMachines) Running(ctx context.Context, m belay.Machine) (bool, error) {
	printed, err := c.run(ctx, "status", c.entry.Status, commandTimeout, nil, variablesOf(m))
	if err == nil {
		return strings.EqualFold(printed, "running"), nil
	}
	// Many tools fail when asked about a machine that is gone.
	if ids, listErr := c.list(ctx, m.Key); listErr == nil && len(ids) == 0 {
		return false, nil
	}
	return false, err
}

func (c commandMachines) Destroy(ctx context.Context, m belay.Machine) error {
	waiting, cancel := context.WithTimeout(ctx, destroyWait)
	defer cancel()
	lock, ids, err := c.lockAndList(waiting, m.Key)
	if err != nil {
		return err
	}
	defer lock.Close()
	for _, id := range ids {
		if _, err := c.run(ctx, "destroy", c.entry.Destroy, commandTimeout, lock, variablesOf(belay.Machine{ID: id, Key: m.Key})); err != nil {
			return err
		}
	}
	_ = os.Remove(lock.Name()) // another caller may have
	return nil
}

func (c commandMachines) lockAndList(ctx context.Context, key string) (lock *os.File, ids []string, err error) {
	if err := os.MkdirAll(c.locks, 0o700); err != nil {
		return nil, nil, err
	}
	if lock, err = lockfile.Wait(ctx, filepath.Join(c.locks, key+".lock"), lockfile.Exclusive); err != nil {
		return nil, nil, err
	}
	if ids, err = c.list(ctx, key); err != nil {
		return nil, nil, errors.Join(err, lock.Close())
	}
	return lock, ids, nil
}

// list returns the machines that have a key.
func (c commandMachines) list(ctx context.Context, key string) (ids []string, _ error) {
	printed, err := c.run(ctx, "list", c.entry.List, commandTimeout, nil, []string{"BELAY_KEY=" + key})
	for line := range strings.Lines(printed) {
		// A machine that is named by its key needs only one word.
		if fields := strings.Fields(line); slices.Contains(fields, key) && validID.MatchString(fields[0]) {
			ids = append(ids, fields[0])
		}
	}
	return ids, err
}

// run returns what a command prints. Only the outer shell has the lock, so nothing that the command leaves running keeps it.
//
// A command is never cut short but by its timeout, since a provider would go on without it. Its
// output goes to files, since it would die of a pipe to a worker that has been killed.
func (c commandMachines) run(ctx context.Context, name string, script yamlfile.Command, timeout time.Duration, lock *os.File, variables []string) (string, error) {
	stdout, stdoutErr := namelessFile()
	stderr, err := namelessFile()
	defer stdout.Close()
	defer stderr.Close()
	cmd := exec.Command("sh", "-c", `sh -c "$1" 3>&-; exit $?`, "sh", string(script)) //nolint:noctx // as above
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = "/", slices.Concat(c.env, variables), stdout, stderr, []*os.File{lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err = cmp.Or(stdoutErr, err); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", err
	}
	overdue, exited := time.AfterFunc(timeout, func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }), make(chan error, 1)
	go func() {
		err := cmd.Wait()
		if !overdue.Stop() {
			err = fmt.Errorf("it took more than %s", timeout)
		}
		exited <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err = <-exited:
	}
	if err != nil {
		words := new(lastWords)
		_, _ = io.Copy(words, io.NewSectionReader(stderr, 0, maxPrinted)) // they are only a help
		return "", commandError(fmt.Sprintf("the command `%s` failed: %v", name, words.explain(err)))
	}
	printed, err := io.ReadAll(io.NewSectionReader(stdout, 0, maxPrinted))
	return strings.TrimSpace(string(printed)), err
}

func namelessFile() (*os.File, error) {
	f, err := os.CreateTemp("", "belay-output-")
	if err != nil {
		return nil, err
	}
	return f, os.Remove(f.Name())
}

// A commandError is a provider's failure. A run waits for that to end, as for a machine that cannot be reached.
type commandError string

func (e commandError) Error() string { return string(e) }

func (commandError) Is(target error) bool { return target == belay.ErrUnreachable }
