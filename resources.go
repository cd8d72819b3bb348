package belay

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize"
)

// Resources bound what all the processes of a run may use together.
type Resources struct {
	// Memory is like 4GiB. The default is half of the machine's.
	Memory Size `json:"memory,omitempty"`
	// CPUs is how many processors they may keep busy. The default is all.
	CPUs float64 `json:"cpus,omitempty"`
	// Processes is how many may exist at once. The default is 2048.
	Processes int `json:"processes,omitempty"`
}

// Or returns r, with each limit that it leaves unset taken from other.
func (r Resources) Or(other Resources) Resources {
	return Resources{cmp.Or(r.Memory, other.Memory), cmp.Or(r.CPUs, other.CPUs), cmp.Or(r.Processes, other.Processes)}
}

// A Size is a number of bytes, written like "500MB" or "20 GiB".
type Size int64

// UnmarshalText parses a size.
func (s *Size) UnmarshalText(written []byte) error {
	n, err := humanize.ParseBytes(string(written))
	if err != nil || n > 1<<62 {
		return fmt.Errorf("%q is not a size like 500MB or 20GiB", written)
	}
	*s = Size(n)
	return nil
}

// MarshalText writes the exact number of bytes.
func (s Size) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(s), 10), nil }

// String rounds the size for a person.
func (s Size) String() string { return humanize.IBytes(uint64(s)) }
