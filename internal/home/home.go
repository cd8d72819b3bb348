// Package home knows the layout of BELAY_HOME, where all state lives.
package home

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// Variable is the environment variable that chooses the home.
const Variable = "BELAY_HOME"

// A Dir is the absolute path of a home, with no symbolic links in it.
type Dir string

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
		return "", fmt.Errorf("open Belay's home: %w; set %s to a directory that you can write to", err, Variable)
	}
	return Dir(path), nil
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

func (d Dir) join(parts ...string) string {
	return filepath.Join(string(d), filepath.Join(parts...))
}

// Config is the path of the user's settings.
func (d Dir) Config() string { return d.join("config.yaml") }

// Store is the directory of runs, events and objects.
func (d Dir) Store() string { return d.join("store") }

// Engine is the directory of the embedded Temporal server.
func (d Dir) Engine() string { return d.join("engine") }

// Log is the path of the server's log.
func (d Dir) Log() string { return d.join("server.log") }

// KeeperLock is held by the process that restarts the server.
func (d Dir) KeeperLock() string { return d.join("keeper.lock") }

// Workspaces is the directory that holds one [Workspace] for each run.
func (d Dir) Workspaces() string { return d.join("workspaces") }

// Workspace is the directory of a run's files and scratch space.
func (d Dir) Workspace(run string) Workspace { return Workspace(filepath.Join(d.Workspaces(), run)) }

// SourceIndex is the path of the stat cache of a user's directory.
func (d Dir) SourceIndex(source string) string { return d.join("sources", key(source), "index") }

// BuildCache is the directory of build caches for the runs of one source.
func (d Dir) BuildCache(source string) string { return d.join("sources", key(source), "cache") }

func key(source string) string {
	sum := sha256.Sum256([]byte(source))
	return hex.EncodeToString(sum[:10])
}

// A Workspace is a directory that caches a run's files. It can be deleted
// whenever the run is not using it.
type Workspace string

// Files is the directory that commands work in.
func (w Workspace) Files() string { return filepath.Join(string(w), "files") }

// Index is the path of the stat cache of Files.
func (w Workspace) Index() string { return filepath.Join(string(w), "index") }

// Scratch is the directory that the environment may use as it likes.
func (w Workspace) Scratch() string { return filepath.Join(string(w), "scratch") }
