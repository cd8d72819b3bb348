package remote

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/base/lockfile"
)

// A program is a build of the command belay-supervisor.
type program struct {
	// name is its file's on a machine, and has its hash.
	name    string
	content []byte
}

// programs holds one for each processor that has been asked for.
var programs struct {
	sync.Mutex
	byArch map[string]program
}

// programFor returns the program from beside this one, where a release has it. Whoever installed from source has Go build it.
func programFor(ctx context.Context, arch string) (program, error) {
	programs.Lock()
	defer programs.Unlock()
	if found, ok := programs.byArch[arch]; ok {
		return found, nil
	}
	name := "belay-supervisor-linux-" + arch
	self, _ := os.Executable()
	self, _ = filepath.EvalSymlinks(self)
	content, err := os.ReadFile(filepath.Join(filepath.Dir(self), name))
	if err != nil {
		content, err = build(context.WithoutCancel(ctx), name, arch)
	}
	if err != nil {
		return program{}, belay.Invalid("%s is not beside %s, and could not be built (%w); copy it there from the release's archive", name, self, err)
	}
	if programs.byArch == nil {
		programs.byArch = map[string]program{}
	}
	programs.byArch[arch] = program{fmt.Sprintf("supervisor-%.20s", digest.Of(content)), content}
	return programs.byArch[arch], nil
}

// build builds the program from the source that this one was built from.
func build(ctx context.Context, name, arch string) ([]byte, error) {
	_, here, _, _ := runtime.Caller(0)
	source := filepath.Join(here, "../../../../cmd/belay-supervisor")
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	output := filepath.Join(cache, "belay", fmt.Sprintf("%.12s", digest.Of([]byte(source))), name)
	if err := os.MkdirAll(filepath.Dir(output), 0o700); err != nil {
		return nil, err
	}
	lock, err := lockfile.Wait(ctx, output+".lock", lockfile.Exclusive)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s", "-o", output, ".")
	cmd.Dir, cmd.Env = source, append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch, "GOFLAGS=", "GOWORK=off")
	if printed, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %.500s", err, bytes.TrimSpace(printed))
	}
	return os.ReadFile(output)
}
