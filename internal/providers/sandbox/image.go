package sandbox

import (
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
)

// libraryDir is where the supervisor finds the host's libraries inside an image.
const libraryDir = "/.belay"

// showImage makes an image the root, around the mounts that are there already.
func (v *view) showImage(spec belay.WorkspaceSpec) error {
	if err := v.showOwnLibraries(); err != nil {
		return fmt.Errorf("find the libraries that belay is linked with: %w", err)
	}
	return v.showImageDir(spec.Root, "/", slices.Clone(v.mounts))
}

// showImageDir mounts the entries of one directory of an image. A read-only
// directory cannot be given new mount points, so one that needs any is mounted
// entry by entry in turn. Links are copied, and never followed on the host.
func (v *view) showImageDir(root, dir string, ours mounts) error {
	entries, err := os.ReadDir(filepath.Join(root, dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		to := filepath.Join(dir, entry.Name())
		from := filepath.Join(root, to)
		switch {
		case slices.ContainsFunc(ours, func(m mount) bool { return m.to == to }):
		case slices.ContainsFunc(ours, func(m mount) bool { return disk.Within(m.to, to) }):
			if entry.IsDir() {
				err = v.showImageDir(root, to, ours)
			}
		case entry.Type()&os.ModeSymlink != 0:
			from, err = os.Readlink(from)
			v.mounts = append(v.mounts, mount{link, from, to})
		default:
			v.mounts = append(v.mounts, mount{readOnly, from, to})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// showOwnLibraries lets a worker that was built with cgo run as the supervisor
// in an image that has another C library, or none.
func (v *view) showOwnLibraries() error {
	self, err := elf.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	i := slices.IndexFunc(self.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if i < 0 {
		return nil
	}
	interpreter, err := io.ReadAll(self.Progs[i].Open())
	if err != nil {
		return err
	}
	v.mounts = append(v.mounts, mount{readOnly, strings.TrimRight(string(interpreter), "\x00"), libraryDir + "/loader"})
	v.loader = []string{libraryDir + "/loader", "--library-path", libraryDir}

	mapped, err := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(mapped)) {
		if fields := strings.Fields(line); len(fields) == 6 && strings.Contains(fields[1], "x") {
			if name := soname(fields[5]); name != "" {
				v.mounts = append(v.mounts, mount{readOnly, fields[5], filepath.Join(libraryDir, name)})
			}
		}
	}
	return err
}

// soname returns the name by which programs ask for a library, or "".
func soname(path string) string {
	library, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer library.Close()
	names, _ := library.DynString(elf.DT_SONAME)
	return strings.Join(names, "")
}
