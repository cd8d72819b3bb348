package server

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"runtime/debug"
	"sync"
)

// Version returns the version of the module that this program was built from.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// Build identifies this executable. The linker writes a hash of all its inputs
// near the start of the file, so hashing the start is enough.
var Build = sync.OnceValue(func() string {
	sum := sha256.New()
	path, _ := executable()
	if f, err := os.Open(path); err == nil {
		defer f.Close()
		_, _ = io.CopyN(sum, f, 64<<10)
	}
	return hex.EncodeToString(sum.Sum(nil)[:6])
})
