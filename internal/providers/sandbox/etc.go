package sandbox

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/base/hostenv"
)

// A user is who commands are. It is never root, since programs such as initdb refuse to run as that.
type user struct{ uid, gid int }

// standInUser is who root becomes.
const standInUser = "belay"

func currentUser() user {
	if os.Getuid() == 0 {
		return user{1000, 1000}
	}
	return user{os.Getuid(), os.Getgid()}
}

func (u user) args() []string {
	return []string{"--uid", fmt.Sprint(u.uid), "--gid", fmt.Sprint(u.gid)}
}

// showOwnFiles writes the files that differ in a sandbox from those of the system or the image.
func (v *view) showOwnFiles(spec belay.WorkspaceSpec) (err error) {
	dir := filepath.Join(spec.Scratch, "etc")
	err = os.MkdirAll(dir, 0o700)
	provide := func(content string, at ...string) {
		from := filepath.Join(dir, filepath.Base(at[0]))
		err = cmp.Or(err, os.WriteFile(from, []byte(content), 0o644))
		for _, to := range at {
			v.mounts = append(v.mounts, mount{shown, from, to})
		}
	}
	u, name := currentUser(), cmp.Or(os.Getenv("USER"), standInUser)
	if os.Getuid() == 0 {
		name = standInUser
		v.set("USER", name)
		v.set("LOGNAME", name)
	}
	provide(withEntry(readEtc(spec.Root, "passwd"), u.uid, fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", name, u.uid, u.gid, v.home)), "/etc/passwd")
	provide(withEntry(readEtc(spec.Root, "group"), u.gid, fmt.Sprintf("%s:x:%d:\n", name, u.gid)), "/etc/group")
	provide(loopbackHosts(readEtc("", "hosts")), "/etc/hosts")
	provide("nameserver "+nameServer.Addr().String()+"\n", "/etc/resolv.conf")

	// The proxy does what the user's settings say, and the files that they name are not in view.
	v.env = v.env.Without(slices.Concat(hostenv.ProxyVariables(), hostenv.CertificateVariables(), []string{hostenv.CertificateDirVariable})...)
	if settings := v.env.Get(hostenv.NPMVariable); settings != "" {
		provide(settings+"\n", "/etc/belay/npmrc")
		v.set("NPM_CONFIG_GLOBALCONFIG", "/etc/belay/npmrc") // which a project's own settings beat
	}
	if !spec.Network || spec.Proxy == nil {
		return err
	}
	bundle, bundleErr := spec.Proxy.Certificates()
	at := []string{"/etc/belay/certificates.pem"}
	if info, err := os.Lstat(systemBundle); spec.Root == "" && err == nil && info.Mode().IsRegular() {
		at = append(at, systemBundle)
	}
	provide(string(bundle), at...)
	for _, variable := range hostenv.CertificateVariables() {
		v.set(variable, at[0])
	}
	return cmp.Or(err, bundleErr)
}

const systemBundle = "/etc/ssl/certs/ca-certificates.crt"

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

// withEntry returns a table of users or groups that knows an id. Root's stand-in comes before whoever else has it.
func withEntry(table string, id int, entry string) string {
	if os.Getuid() != 0 && regexp.MustCompile(fmt.Sprintf(`(?m)^[^:\n]*:[^:\n]*:%d:`, id)).MatchString(table) {
		return table
	}
	return entry + table
}

// loopbackHosts keeps the lines of a hosts file that name the loopback. Every other name must go to the proxy.
func loopbackHosts(table string) string {
	kept := "127.0.0.1 localhost\n::1 localhost\n"
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 1 {
			if addr, _ := netip.ParseAddr(fields[0]); addr.IsLoopback() {
				kept += strings.Join(fields, " ") + "\n"
			}
		}
	}
	name, _ := os.Hostname()
	return kept + "127.0.1.1 " + name + "\n"
}
