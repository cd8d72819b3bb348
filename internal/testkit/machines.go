package testkit

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/belay/belay/internal/base/lockfile"
)

// Machines is a provider whose machines are directories. Like many real ones, it makes another each time that it is asked.
type Machines string

// NewMachines returns one that has none.
func NewMachines(tb testing.TB) Machines {
	tb.Helper()
	return Machines(Tree{"all/.keep": ""}.In(tb, TempDir(tb)))
}

// Entry returns the keys of its environment, for a mapping in YAML's flow style. If it has the
// file slow-create or slow-destroy, that command renames the file to busy, and takes a second.
func (m Machines) Entry() string {
	slowly := "if mv slow-%s busy 2>/dev/null; then sleep 1; fi"
	return fmt.Sprintf(`command: 'cd %[1]s/all/$BELAY_MACHINE && XDG_CACHE_HOME=$PWD',
    create: 'cd %[1]s; %[2]s; d=$(mktemp -d all/mXXXXXX); echo $BELAY_KEY >$d/key; echo $BELAY_RUN >>made; basename $d',
    status: 'test -e %[1]s/all/$BELAY_MACHINE/key && echo running',
    list: 'cd %[1]s/all; for d in m*; do [ ! -e $d/key ] || echo $d $(cat $d/key); done',
    destroy: 'cd %[1]s; %[3]s; rm -rf all/$BELAY_MACHINE'`, m, fmt.Sprintf(slowly, "create"), fmt.Sprintf(slowly, "destroy"))
}

// Live returns the directories of those that exist.
func (m Machines) Live() []string {
	dirs, _ := filepath.Glob(string(m) + "/all/m*")
	return dirs
}

// Made returns the run of each that was ever made.
func (m Machines) Made() []string {
	runs, _ := os.ReadFile(string(m) + "/made")
	return strings.Fields(string(runs))
}

// PodmanImage returns the name of a new image with some of this machine's programs, and the user dev. Changes are like USER=dev.
func PodmanImage(tb testing.TB, changes ...string) string {
	tb.Helper()
	NeedHeavy(tb, "podman", "runc")
	_, here, _, _ := runtime.Caller(0)
	Check(tb, os.Setenv("CONTAINERS_CONF", filepath.Join(here, "../containers.conf"))) //nolint:usetesting // tests in parallel all set the same
	root := Tree{"etc/passwd": "root:x:0:0::/root:/bin/sh\ndev:x:1234:1234::/home/dev:/bin/sh\n", "home/dev/greeting": "hello\n", "opt/old": ""}.Dir(tb)
	programs := "sh bash cat chmod chown cksum cut echo env head id ln ls mkdir mkfifo readlink rm seq setsid sleep stty touch tr uname wc tee"
	image := podmanImagePrefix + strings.ToLower(rand.Text())
	keepPodmanImages(tb)
	Shell(tb, root, `mkdir -p bin root; mkdir -m 1777 tmp; chmod 755 .; cp $(type -P `+programs+`) bin
		cp --parents $(ldd bin/* | grep -o '/[^ ]* (' | tr -d '(' | sort -u) .
		tar -cf ../root.tar --owner=0 --group=0 --exclude=./home/dev .; tar -rf ../root.tar --owner=1234 --group=1234 ./home/dev
		podman import -q -c `+strings.Join(append(changes, "ENV=PATH=/bin"), " -c ")+" ../root.tar "+image)
	if exec.CommandContext(tb.Context(), "podman", "run", "--rm", "--network", "none", image, "sh", "-c", ":").Run() != nil {
		Missing(tb, "a podman that can run containers")
	}
	return image
}

const podmanImagePrefix = "localhost/belay-test-"

// keepPodmanImages has the last test that uses any remove them all. Podman fails to list or build images while one is being removed.
func keepPodmanImages(tb testing.TB) {
	tb.Helper()
	lockPath := filepath.Join(os.TempDir(), fmt.Sprint("belay-test-podman-", os.Getuid()))
	using, err := lockfile.Wait(tb.Context(), lockPath, lockfile.Shared)
	Check(tb, err)
	tb.Cleanup(func() {
		Check(tb, using.Close())
		if alone, err := lockfile.Try(lockPath, lockfile.Exclusive); err == nil {
			defer alone.Close()
			remove := "podman images --format '{{.Repository}}' | grep ^" + podmanImagePrefix + " | xargs podman rmi --force"
			_ = exec.Command("sh", "-c", remove).Run() //nolint:noctx // the test's context has ended
		}
	})
}
