package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// prefixParts are the parts of an installation that its programs need. Showing
// only these keeps out its neighbours, such as the token in ~/.cargo.
var prefixParts = strings.Fields(`
	bin lib lib64 libexec include share jmods release pyvenv.cfg conda-meta Cellar opt
	shims version versions installs plugins pyenv.d rbenv.d tools
	ssl/certs ssl/cacert.pem ssl/cert.pem ssl/openssl.cnf`)

// settingsParts are the parts of an installation's conf that hold no passwords, as Maven's settings.xml does.
var settingsParts = strings.Fields(`logging security sdp logging.properties net.properties sound.properties jaxp.properties toolchains.xml groovy-starter.conf`)

// homeToolchains are where managers keep what no entry of PATH leads to.
var homeToolchains = strings.Fields(`
	.local/lib .local/share/uv/python .local/share/uv/tools .local/share/pipx/venvs .local/pipx/venvs
	.pyenv/versions .tool-versions`)

// maxHops is as many links as Linux follows.
const maxHops = 40

// showToolchains shows the programs on the user's PATH, with what they need.
func (v *view) showToolchains() {
	seen := map[string]bool{} // /bin is often /usr/bin, and has hundreds of links
	for _, dir := range filepath.SplitList(v.env.Get("PATH")) {
		resolved, err := filepath.EvalSymlinks(dir)
		if err != nil || !filepath.IsAbs(dir) || v.inWorkspace(filepath.Clean(dir)) {
			continue
		}
		v.showPrograms(filepath.Clean(dir))
		if seen[resolved] {
			continue
		}
		seen[resolved] = true
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.Type()&os.ModeSymlink != 0 {
				v.showLinked(filepath.Join(dir, entry.Name()))
			}
		}
	}
	for _, path := range homeToolchains {
		v.show(filepath.Join(v.home, path))
	}
	for _, name := range []string{"GOROOT", "JAVA_HOME"} {
		v.showPrograms(filepath.Join(v.env.Get(name), "bin"))
	}
	rustup := cmp.Or(v.env.Get("RUSTUP_HOME"), filepath.Join(v.home, ".rustup"))
	v.show(filepath.Join(rustup, "toolchains"))
	v.show(filepath.Join(rustup, "settings.toml"))
}

// showPrograms shows a directory of programs, and the installation around it.
func (v *view) showPrograms(dir string) {
	prefix, name := filepath.Dir(dir), filepath.Base(dir)
	switch {
	case v.inWorkspace(dir):
	case name != "bin" && name != "shims", slices.Contains([]string{"/", v.home, filepath.Join(v.home, ".local")}, prefix):
		v.show(dir)
		v.hideNonPrograms(dir)
	case exists(prefix, "pkg", "tool") && exists(prefix, "src", "runtime"):
		v.show(prefix) // Go's root
	default:
		for _, part := range prefixParts {
			v.show(filepath.Join(prefix, part))
		}
		if !slices.Contains(v.searched, prefix) && prefix != "/usr" {
			v.searched = append(v.searched, prefix)
			v.hideInstallationSecrets(prefix, dir)
		}
	}
}

func (v *view) hideInstallationSecrets(prefix, programs string) {
	v.hideNonPrograms(programs)
	for _, part := range prefixParts {
		v.hideCredentials(filepath.Join(prefix, part))
	}
	// Below /usr, all of conf is in view already.
	conf := filepath.Join(prefix, "conf")
	outer, _ := v.mounts.above(conf)
	resolved, _ := filepath.EvalSymlinks(conf)
	inView := outer.how == readOnly && resolved == conf
	if inView {
		v.mounts = append(v.mounts, mount{blank, "", conf})
	}
	for _, part := range settingsParts {
		if path := filepath.Join(conf, part); inView {
			v.mounts = append(v.mounts, mount{readOnly, path, path})
		} else {
			v.show(path)
		}
	}
}

// showLinked shows the program that a link on PATH leads to, hop by hop.
func (v *view) showLinked(path string) {
	// Whoever wrote the repository must not choose what is shown.
	for hops := 0; hops < maxHops && !v.inWorkspace(path); hops++ {
		target, err := os.Readlink(path)
		if err != nil || hops == 0 && !strings.Contains(target, "/") { // a target in the same directory is visited separately
			return
		}
		if !filepath.IsAbs(target) {
			dir, _ := filepath.EvalSymlinks(filepath.Dir(path))
			target = filepath.Join(dir, target)
		}
		path = target
		if outer, _ := v.mounts.above(path); outer.how == readOnly || outer.how == link {
			continue
		}
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
			return
		}
		if modules, _, ok := strings.Cut(path, "/node_modules/"); ok {
			v.show(modules + "/node_modules")
		} else if dir := filepath.Dir(path); filepath.Base(dir) == "bin" {
			v.showPrograms(dir)
		}
		v.show(path)
	}
}
