package sandbox

import (
	"cmp"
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
	root, err := os.OpenRoot(spec.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	if spec.WritableRoot && !spec.PrivateHome {
		err = root.MkdirAll(v.home[1:], 0o755)
	} else {
		err = copyHome(root, v.home[1:], filepath.Join(spec.Scratch, "home"))
	}
	if err != nil {
		return fmt.Errorf("prepare the image's %s: %w", v.home, err)
	}
	if spec.WritableRoot {
		v.mounts, v.own = append(mounts{{writable, spec.Root, "/"}}, v.mounts...), append(v.own, spec.Root)
		return nil
	}
	return v.showImageDir(spec.Root, "/", slices.Clone(v.mounts))
}

// canBeHome reports whether an image has a directory that may be covered with a copy. A system user's may be /bin or /nonexistent.
func canBeHome(image, home string) bool {
	top, _, _ := strings.Cut(home[1:], "/")
	resolved, _ := filepath.EvalSymlinks(filepath.Join(image, home))
	return resolved == filepath.Join(image, home) && !slices.Contains([]string{"bin", "sbin", "lib", "dev", "proc", "tmp"}, top) && !strings.HasSuffix(home, "bin")
}

// copyHome starts a scratch home as the image's, unless that has been done.
func copyHome(image *os.Root, home, scratch string) error {
	if exists(scratch) {
		return nil
	}
	dir, err := image.OpenRoot(home)
	if err != nil {
		return nil // it starts empty
	}
	defer dir.Close()
	partial := scratch + ".partial"
	if err := cmp.Or(disk.RemoveAll(partial), os.CopyFS(partial, dir.FS())); err != nil {
		return err
	}
	return os.Rename(partial, scratch)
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
