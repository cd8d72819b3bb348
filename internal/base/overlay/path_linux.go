package overlay

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// RealPath is [filepath.EvalSymlinks] for a path that may start with [Mount.Path]. Of that it returns where the files were mounted.
func RealPath(path string) (string, error) {
	f, err := os.OpenFile(path, unix.O_PATH, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return os.Readlink(fmt.Sprint("/proc/self/fd/", f.Fd()))
}
