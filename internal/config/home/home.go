// Package home knows the layout of BELAY_HOME, where all state lives.
package home

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
	"github.com/belay/belay/internal/base/lockfile"
	"github.com/belay/belay/internal/store"
)

// The environment variables that choose the home, and that make a process a part of a cluster.
const (
	Variable         = "BELAY_HOME"
	DatabaseVariable = "BELAY_DATABASE_URL"
	BucketVariable   = "BELAY_S3_URL"
)

// A Dir is a home, with the cluster that it belongs to. Whether there is one is decided once, by [Open].
type Dir struct {
	// path is absolute, and has no symbolic links in it.
	path string
	// database and bucket are the URLs of a cluster's store.
	database, bucket string
}

// At returns the home of one machine at a path that needs no resolving.
func At(path string) Dir { return Dir{path: path} }

// Open returns the home at path, creating it if needed. An empty path means
// BELAY_HOME, or else the platform's usual place.
func Open(path string) (Dir, error) {
	path, err := locate(cmp.Or(path, os.Getenv(Variable)))
	if err == nil {
		err = os.MkdirAll(path, 0o700)
	}
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return Dir{}, fmt.Errorf("open Belay's home: %w; set %s to a directory that you can write to", err, Variable)
	}
	return Dir{path, strings.TrimSpace(os.Getenv(DatabaseVariable)), strings.TrimSpace(os.Getenv(BucketVariable))}, nil
}

func locate(path string) (string, error) {
	if path != "" {
		return filepath.Abs(path)
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "belay"), nil
	}
	user, err := os.UserHomeDir()
	if runtime.GOOS == "darwin" {
		return filepath.Join(user, "Library", "Application Support", "belay"), err
	}
	return filepath.Join(user, ".local", "state", "belay"), err
}

func (d Dir) String() string { return d.path }

// InCluster reports whether the home's processes are a part of a cluster. Temporal's own variables
// count only then: outside one, they may be those that `belay server env` printed, or another project's.
func (d Dir) InCluster() bool { return d.database != "" }

// HowToRestart says how to have workers see a change to their variables or their machines.
func (d Dir) HowToRestart() string {
	if d.InCluster() {
		return "restart the workers"
	}
	return "run `belay server stop`"
}

func (d Dir) join(parts ...string) string {
	return filepath.Join(d.path, filepath.Join(parts...))
}

// cache keeps a cluster's caches apart, since each store's gc removes what its own runs do not need.
func (d Dir) cache(name string) string {
	if d.InCluster() {
		return d.join("cluster", name)
	}
	return d.join(name)
}

// Config is the path of the user's settings.
func (d Dir) Config() string { return d.join("config.yaml") }

// Profiles is the directory of the user's profiles.
func (d Dir) Profiles() string { return d.join("profiles") }

// MCPLogins is the directory of the user's tokens for MCP servers.
func (d Dir) MCPLogins() string { return d.join("mcp-logins") }

// QueueLock is held by the worker that serves a queue.
func (d Dir) QueueLock(queue string) string { return d.join("queue-" + queue + ".lock") }

// WorkerSocket is where a queue's worker takes people into its runs' environments.
func (d Dir) WorkerSocket(queue string) string { return d.join("queue-" + Key(queue)[:8] + ".sock") }

// WorkerName returns a name for this home's worker, which is the same after a
// restart and differs once the home is lost. The caller holds a [Dir.QueueLock].
func (d Dir) WorkerName() (string, error) {
	id, err := os.ReadFile(d.join("worker-id"))
	if errors.Is(err, os.ErrNotExist) {
		id = []byte(strings.ToLower(rand.Text()[:6]))
		err = disk.WriteFile(d.join("worker-id"), id)
	}
	host, hostErr := os.Hostname()
	return fmt.Sprintf("%s-%s", host, id), errors.Join(err, hostErr)
}

// Store says where the runs are: with the cluster, or else in the home.
func (d Dir) Store() store.Location {
	return store.Location{Dir: d.join("store"), Database: d.database, Bucket: d.bucket}
}

// Engine is the directory of the embedded Temporal server.
func (d Dir) Engine() string { return d.join("engine") }

// ScrubRequest is a file whose presence asks the server to delete the histories of removed runs.
func (d Dir) ScrubRequest() string { return d.join("engine", "scrub") }

// ServiceMentioned is a file whose presence says that the user has been told of `belay server install`.
func (d Dir) ServiceMentioned() string { return d.join("service-mentioned") }

// Log is the path of the server's log.
func (d Dir) Log() string { return d.join("server.log") }

// WatchdogLock is held by the process that restarts the server.
func (d Dir) WatchdogLock() string { return d.join("keeper.lock") }

// Workspaces is the directory that holds one [Workspace] for each run.
func (d Dir) Workspaces() string { return d.cache("workspaces") }

// Workspace is the directory of a run's files and scratch space.
func (d Dir) Workspace(run string) Workspace { return Workspace(filepath.Join(d.Workspaces(), run)) }

// Sources is the directory that holds one [Dir.Source] for each source.
func (d Dir) Sources() string { return d.cache("sources") }

// Source is the directory of the caches for one directory or repository.
func (d Dir) Source(source string) string { return filepath.Join(d.Sources(), Key(source)) }

// Bases returns the directory of the large trees that runs share.
func (d Dir) Bases() string { return d.cache("bases") }

// Images is the directory of unpacked images and skills, each named by its snapshot.
func (d Dir) Images() string { return d.cache("images") }

// MachineLocks is the directory of the locks on machines that are being made or destroyed.
func (d Dir) MachineLocks() string { return d.join("machines") }

// Temp is the directory that holds each [Dir.MakeTemp].
func (d Dir) Temp() string { return d.join("tmp") }

// MakeTemp returns a new directory, and the function that removes it. If this
// process dies first, garbage collection does.
func (d Dir) MakeTemp() (path string, remove func(), _ error) {
	if err := os.MkdirAll(d.Temp(), 0o700); err != nil {
		return "", nil, err
	}
	path = filepath.Join(d.Temp(), rand.Text())
	lock, err := lockfile.Try(path+".lock", lockfile.Exclusive)
	if err != nil {
		return "", nil, err
	}
	return path, func() {
		_ = errors.Join(disk.RemoveAll(path), os.Remove(lock.Name()), lock.Close())
	}, os.Mkdir(path, 0o700)
}

// Full says why runs are paused if the home's disk is full, and is "" otherwise.
func (d Dir) Full() string {
	if !disk.Full(d.path) {
		return ""
	}
	return fmt.Sprintf("the disk is full; runs go on once %s has %d MiB free (`belay gc` may help)", d, disk.Reserve>>20)
}

// BuildCache is the directory of build caches for the runs of one source.
func (d Dir) BuildCache(source string) string { return filepath.Join(d.Source(source), "cache") }

// Key returns a file name that stands for any string.
func Key(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:10])
}

// A Workspace is a directory that caches a run's files. It can be deleted
// whenever the run is not using it.
type Workspace string

// Files is the directory that commands work in.
func (w Workspace) Files() string { return filepath.Join(string(w), "files") }

// Index is the path of the stat cache of Files.
func (w Workspace) Index() string { return filepath.Join(string(w), "index") }

// Agent is the directory of an outside agent's state.
func (w Workspace) Agent() string { return filepath.Join(string(w), "agent") }

// Root is the run's own copy of its image, while setup commands install into that.
func (w Workspace) Root() string { return filepath.Join(string(w), "root") }

// Host is where the run's programs start that run outside its environment.
func (w Workspace) Host() string { return filepath.Join(string(w), "host") }

// Scratch is the directory that the environment may use as it likes.
func (w Workspace) Scratch() string { return filepath.Join(string(w), "scratch") }

// CheckMounts refuses a mount that is missing, or that would show the home.
func (d Dir) CheckMounts(mounts []belay.Mount) error {
	for _, m := range mounts {
		from, err := filepath.EvalSymlinks(m.From)
		if err != nil {
			return belay.Invalid("find a mount: %w", err)
		}
		if disk.Within(from, d.path) || disk.Within(d.path, from) {
			return belay.Invalid("the mount %s would show Belay's home, %s; mount something narrower", m.From, d)
		}
	}
	return nil
}
