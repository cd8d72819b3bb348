package testkit

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/belay/belay/internal/base/overlay"
)

// Missing skips a test that lacks something. In CI nothing may be missing.
func Missing(tb testing.TB, what string) {
	tb.Helper()
	if os.Getenv("CI") != "" {
		tb.Fatalf("CI lacks %s", what)
	}
	tb.Skipf("needs %s", what)
}

// Need skips a test unless the programs are on PATH.
func Need(tb testing.TB, programs ...string) {
	tb.Helper()
	recordNeed(tb)
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Missing(tb, program)
		}
	}
}

// NeedHeavy is [Need] for programs that take seconds to start, and also skips with -short.
func NeedHeavy(tb testing.TB, programs ...string) {
	tb.Helper()
	if testing.Short() {
		tb.Skipf("needs %s, which -short leaves out", programs[0])
	}
	Need(tb, programs...)
}

// NeedSandbox skips a test unless bubblewrap can run.
func NeedSandbox(tb testing.TB) {
	tb.Helper()
	Need(tb, "bwrap")
	if exec.CommandContext(tb.Context(), "bwrap", "--unshare-all", "--ro-bind", "/", "/", "true").Run() != nil {
		Missing(tb, "a bubblewrap that can run")
	}
}

// recordNeed adds the test's name to the file that TESTS_WITH_NEEDS names, if
// that is set. CI runs those tests again without the programs, to see them skip.
func recordNeed(tb testing.TB) {
	tb.Helper()
	path := os.Getenv("TESTS_WITH_NEEDS")
	if path == "" {
		return
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	Check(tb, err)
	_, err = fmt.Fprintln(f, tb.Name())
	Check(tb, errors.Join(err, f.Close()))
}

// EachEnvironment runs a test in the sandbox, in local, and in the one that a test's config file names remote, in parallel.
func EachEnvironment(t *testing.T, test func(t *testing.T, environment string)) {
	t.Helper()
	inEach(t, test, "sandbox", "local", "remote")
}

// EachEnvironmentHere is [EachEnvironment] without the remote one.
func EachEnvironmentHere(t *testing.T, test func(t *testing.T, environment string)) {
	t.Helper()
	inEach(t, test, "sandbox", "local")
}

func inEach(t *testing.T, test func(t *testing.T, environment string), environments ...string) {
	t.Helper()
	for _, environment := range environments {
		t.Run(environment, func(t *testing.T) {
			t.Parallel()
			if environment != "local" {
				NeedSandbox(t)
			}
			test(t, environment)
		})
	}
}

// NeedOverlay skips a test unless a sandbox can have an overlay.
func NeedOverlay(tb testing.TB) {
	tb.Helper()
	NeedSandbox(tb)
	if err := overlay.Check(tb.Context(), tb.TempDir()); err != nil {
		Missing(tb, "overlays ("+err.Error()+")")
	}
}

// Overlay is the setting of that name for tests.
var Overlay = flag.String("overlays", "auto", "the `SETTING` overlay of every home: auto, always or never")

// WithOverlay adds the flag's setting to a config file that has none.
func WithOverlay(yaml string) string {
	if strings.Contains(yaml, "overlay:") {
		return yaml
	}
	return yaml + "\noverlay: " + *Overlay + "\n"
}
