package tools

import (
	"context"
	"fmt"
	"hash/crc32"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/model"
)

// A Server offers tools from another process. It connects when it has to.
type Server interface {
	// Tools returns the same tools each time that it succeeds.
	Tools(context.Context) (Set, error)
	// Close ends the connection, and the server's program if it has one.
	Close()
}

// A Place returns where a server's program is to run.
type Place func(context.Context) (belay.Access, error)

// RemoteName is the name under which the model sees a server's tool. One that
// services would refuse is changed, and kept apart from others by a checksum.
func RemoteName(server, tool string) string {
	name := server + "__" + tool
	if safe := (model.Call{Name: name}).SafeName(); safe != name {
		return fmt.Sprintf("%.59s_%04x", safe, crc32.ChecksumIEEE([]byte(name))&0xffff)
	}
	return name
}

// The names of a browser's tools.
const (
	BrowserName = "browser"
	FindingName = "report_finding"
)

// MaxFindings is how many findings a run can record.
const MaxFindings = 100

// FindingsDir holds a folder of findings for each run.
const FindingsDir = "ui-audit/"

// FindingPath is where a run's nth finding is kept, from the top of the
// workspace and before the extensions .md and .png.
func FindingPath(run string, n int) string { return fmt.Sprint(FindingsDir, run, "/", n) }
