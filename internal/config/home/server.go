package home

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/belay/belay/internal/base/lockfile"
)

// Namespace is the Temporal namespace of the embedded server.
const Namespace = "default"

// A Server describes the process that serves a home. `belay server status --json` prints it, so its keys are public.
type Server struct {
	PID int `json:"pid"`
	// Ready is false until the server accepts runs.
	Ready bool `json:"ready"`
	// URL is the address of the page, the API and the Temporal UI.
	URL string `json:"url"`
	// PageURL is that address as a browser must have it, for its cookie to count.
	PageURL string `json:"page_url,omitempty"`
	// Port is the one that it serves those on, which differs from the URL's behind a proxy.
	Port int `json:"port"`
	// KeyPort is the loopback port on which the `belay` command gives it new keys.
	KeyPort int `json:"key_port,omitempty"`
	// Temporal is the host and port of Temporal's gRPC frontend.
	Temporal string `json:"temporal_address"`
	Version  string `json:"version"`
	// Build tells executables of one version apart.
	Build string `json:"build"`
	// Started is when the process began, and Booted when it became ready.
	Started time.Time `json:"started,omitzero"`
	Booted  time.Time `json:"booted,omitzero"`
}

// A ServerState says what has become of a home's server.
type ServerState int

// The states of a server.
const (
	Stopped  ServerState = iota // never started, or stopped on purpose
	Crashed                     // exited without recording a stop
	Starting                    // alive, and not yet ready
	Ready
)

// The server holds a lock on this file for as long as it lives, and describes
// itself in it. It empties the file when it stops on purpose.
const serverFile = "server.json"

// Server returns the state of the home's server, and its last recorded description.
func (d Dir) Server() (Server, ServerState) {
	alive := lockfile.Held(d.join(serverFile))
	var s Server
	data, _ := os.ReadFile(d.join(serverFile))
	described := json.Unmarshal(data, &s) == nil
	switch {
	case alive && described && s.Ready:
		return s, Ready
	case alive:
		return s, Starting
	case described:
		return s, Crashed
	}
	return s, Stopped
}

// ServerIsDown reports whether there is no server, and nothing is about to restart one.
func (d Dir) ServerIsDown() bool {
	_, state := d.Server()
	return (state == Stopped || state == Crashed) && !lockfile.Held(d.WatchdogLock())
}

// A Claim is the right to serve a home. Two Temporal servers on one database
// would both start, and then fight over it.
type Claim struct {
	file *os.File
	// Previous describes the server that crashed before this one, if any.
	Previous Server
}

// Claim makes this process the home's server, or fails if it has one.
func (d Dir) Claim(ctx context.Context) (*Claim, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	previous, _ := d.Server()
	f, err := lockfile.Wait(ctx, d.join(serverFile), lockfile.Exclusive)
	if errors.Is(err, lockfile.ErrHeld) {
		return nil, fmt.Errorf("a server is already running on %s; end it with `belay server stop`", d)
	}
	if err != nil {
		return nil, err
	}
	return &Claim{file: f, Previous: previous}, nil
}

// Describe records what clients need to know of the server.
func (c *Claim) Describe(s Server) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	// Write before truncating: an empty file would read as a stop on purpose.
	if _, err := c.file.WriteAt(data, 0); err != nil {
		return err
	}
	return c.file.Truncate(int64(len(data)))
}

// Lost reports whether the home has been deleted under the server.
func (c *Claim) Lost() bool {
	held, err := c.file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(c.file.Name())
	return errors.Is(err, os.ErrNotExist) || err == nil && !os.SameFile(held, named)
}

// Release records a stop on purpose, and gives up the claim.
func (c *Claim) Release() error {
	return errors.Join(c.file.Truncate(0), c.file.Close())
}
