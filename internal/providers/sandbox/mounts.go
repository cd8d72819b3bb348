package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/disk"
)

// A mount is one of bubblewrap's instructions for building the file system.
type mount struct {
	how      string
	from, to string
}

// The ways to mount, as bubblewrap's flags.
const (
	readOnly = "--ro-bind-try"
	shown    = "--ro-bind" // what the profile asks for, which must be there
	writable = "--bind"
	link     = "--symlink"
	blank    = "--tmpfs"
)

type mounts []mount

// systemFiles are the parts of /etc that programs need. The rest of it holds
// keys and passwords, which root could read.
var systemFiles = strings.Fields(`
	alternatives ld.so.cache ld.so.conf ld.so.conf.d ld-musl-* nsswitch.conf host.conf
	gai.conf protocols services localtime timezone locale.alias os-release debian_version mime.types magic terminfo
	fonts ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates ca-certificates.conf pki/ca-trust pki/tls/certs
	pki/tls/cert.pem pki/tls/openssl.cnf crypto-policies java* python* perl maven/m2.conf maven/logging chromium.d`)

func kernelMounts() mounts { return mounts{{how: "--proc", to: "/proc"}, {how: "--dev", to: "/dev"}} }

func systemMounts() (all mounts) {
	for _, dir := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"} {
		if target, err := os.Readlink(dir); err == nil {
			all = append(all, mount{link, target, dir})
		} else {
			all = append(all, mount{readOnly, dir, dir})
		}
	}
	for _, pattern := range systemFiles {
		paths, _ := filepath.Glob("/etc/" + pattern)
		for _, path := range paths {
			all = append(all, mount{readOnly, path, path})
		}
	}
	return all
}

// args lists the mounts with each directory before those inside it.
func (all mounts) args() []string {
	sorted := slices.SortedStableFunc(slices.Values(all), func(a, b mount) int {
		return cmp.Compare(strings.Count(strings.TrimSuffix(a.to, "/"), "/"), strings.Count(strings.TrimSuffix(b.to, "/"), "/"))
	})
	var args []string
	for _, m := range sorted {
		args = append(args, m.how)
		if m.from != "" {
			args = append(args, m.from)
		}
		args = append(args, m.to)
	}
	return args
}

// replace gives bubblewrap another path for a directory than this process has.
func (all mounts) replace(ours, theirs string) {
	for i := range all {
		if all[i].from == ours {
			all[i].from = theirs
		}
	}
}

// above returns the innermost mount that path lies in or at.
func (all mounts) above(path string) (innermost mount, found bool) {
	for _, m := range all {
		if disk.Within(path, m.to) && len(m.to) >= len(innermost.to) {
			innermost, found = m, true
		}
	}
	return innermost, found
}

// prepare creates Belay's own writable directories, and clears the way to the
// mount points inside them. An earlier command may have left a link there, which
// bubblewrap would follow out to the host. In any other directory it changes nothing.
func (all mounts) prepare(own func(dir string) bool) error {
	for _, m := range all {
		if m.how == writable && own(m.from) {
			if err := os.MkdirAll(m.from, 0o700); err != nil {
				return err
			}
		}
	}
	for _, m := range all {
		outer, _ := all.above(filepath.Dir(m.to))
		if outer.how != writable || m.to == "/" {
			continue
		}
		path := outer.from
		for name := range strings.SplitSeq(strings.TrimPrefix(m.to, outer.to+"/"), "/") {
			path = filepath.Join(path, name)
			info, err := os.Lstat(path)
			switch {
			case !own(outer.from) && (err != nil || info.Mode()&os.ModeSymlink != 0):
				return belay.Invalid("the mount at %s lies in that of %s, where %s is missing or a link; create it, or mount it elsewhere", m.to, outer.from, path)
			case own(outer.from) && err == nil && !info.IsDir():
				if err := os.Remove(path); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
