package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/providers/uplink"
)

// showOwnFiles writes the files that differ in a sandbox from those of the system or the image.
func (v *view) showOwnFiles(spec belay.WorkspaceSpec) error {
	imagesBundle := ""
	if spec.Root != "" {
		imagesBundle = readEtc(spec.Root, strings.TrimPrefix(uplink.SystemBundle, "/etc/"))
	}
	files, env, err := uplink.Settings(spec, v.env, imagesBundle)
	if err != nil {
		return err
	}
	v.env, files["/etc/hosts"] = env, loopbackHosts(readEtc("", "hosts"))
	if info, err := os.Lstat(uplink.SystemBundle); files[uplink.CertificateFile] != "" && spec.Root == "" && err == nil && info.Mode().IsRegular() {
		files[uplink.SystemBundle] = files[uplink.CertificateFile]
	}
	if u := v.user; spec.WritableRoot { // where a package may add users
		files[aptSettings] = "APT::Sandbox::User \"root\";\n" // or it finds out that it cannot become another
		v.set("APT_CONFIG", aptSettings)
	} else {
		files["/etc/passwd"] = u.withEntry(readEtc(spec.Root, "passwd"), u.uid, fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", u.name, u.uid, u.gid, v.home))
		files["/etc/group"] = u.withEntry(readEtc(spec.Root, "group"), u.gid, fmt.Sprintf("%s:x:%d:\n", u.name, u.gid))
	}

	dir := filepath.Join(spec.Scratch, "etc")
	err = os.MkdirAll(dir, 0o700)
	for _, to := range slices.Sorted(maps.Keys(files)) {
		from := filepath.Join(dir, filepath.Base(to))
		v.mounts, err = append(v.mounts, mount{shown, from, to}), cmp.Or(err, os.WriteFile(from, []byte(files[to]), 0o644))
	}
	return err
}

const aptSettings = "/etc/belay/apt.conf"

// readEtc returns a file of an image's, or else the system's, or "". No link in an image leads out of it.
func readEtc(image, name string) string {
	var content []byte
	if image == "" {
		content, _ = os.ReadFile("/etc/" + name)
	} else if root, err := os.OpenRoot(image); err == nil {
		defer root.Close()
		content, _ = root.ReadFile("etc/" + name)
	}
	return string(content)
}

// loopbackHosts keeps the lines of a hosts file that name the loopback. Every other name must go to the proxy.
func loopbackHosts(table string) string {
	kept := []string{"127.0.0.1 localhost", "::1 localhost"}
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 1 {
			if addr, _ := netip.ParseAddr(fields[0]); addr.IsLoopback() {
				kept = append(kept, strings.Join(fields, " "))
			}
		}
	}
	name, _ := os.Hostname()
	return strings.Join(kept, "\n") + "\n127.0.1.1 " + name + "\n"
}
