package sandbox

import (
	"cmp"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/belay/belay"
)

// usersCaches is where commands find the user's own caches, once they have one to write to.
const usersCaches = "/var/lib/belay/packages"

// showPackages lets builds use the packages that the user has downloaded.
//
// Offline, the user's caches are used in place, read-only. With the network, package managers need
// to write, so they get caches of their own, which lead on to the user's. Once they have one they
// keep it offline too, for the sake of what setup downloaded.
func (v *view) showPackages(spec belay.WorkspaceSpec) {
	goPath, _, _ := strings.Cut(v.env.Get("GOPATH"), ":")
	goModules := cmp.Or(v.env.Get("GOMODCACHE"), filepath.Join(cmp.Or(goPath, filepath.Join(v.home, "go")), "pkg", "mod"))
	v.show(goModules)
	proxy := cmp.Or(v.env.Get("GOPROXY"), "https://proxy.golang.org,direct")
	if !spec.Network {
		proxy = "off"
		v.set("CARGO_NET_OFFLINE", "true")
		v.set("npm_config_offline", "true")
	}
	if v.useOwnCache(spec, "GOMODCACHE", "go-mod") {
		proxy = (&url.URL{Scheme: "file", Path: filepath.Join(goModules, "cache", "download")}).String() + "," + proxy
	}
	v.set("GOPROXY", proxy)

	v.showCache(spec, packageCache{
		variable: "CARGO_HOME", name: "cargo", users: cmp.Or(v.env.Get("CARGO_HOME"), filepath.Join(v.home, ".cargo")),
		shown: []string{"registry", "git"}, linked: []string{"registry/cache", "registry/index", "git/db"},
	})
	npmParts := []string{"_cacache/content-v2", "_cacache/index-v5"}
	v.showCache(spec, packageCache{
		variable: "npm_config_cache", name: "npm", users: filepath.Join(v.home, ".npm"),
		shown: npmParts, linked: npmParts, touched: "_cacache/tmp",
	})
	if maven := filepath.Join(v.home, ".m2/repository"); !spec.Network {
		v.show(maven)
	} else if exists(maven) {
		v.mounts = append(v.mounts, mount{readOnly, maven, usersCaches + "/maven"})
		v.set("MAVEN_OPTS", "-Dmaven.repo.local.tail="+usersCaches+"/maven")
	}
}

// useOwnCache points a variable at the cache with a name, if commands are to have one, and reports whether they are.
func (v *view) useOwnCache(spec belay.WorkspaceSpec, variable, name string) bool {
	switch {
	case spec.Network || !isEmpty(filepath.Join(spec.Cache, name)):
	case spec.SharedCache != "" && exists(spec.SharedCache, name):
		v.mounts = append(v.mounts, mount{readOnly, filepath.Join(spec.SharedCache, name), cacheDir + "/" + name})
	default:
		return false
	}
	v.set(variable, cacheDir+"/"+name)
	return true
}

// isEmpty tells a mount point that was left behind from a cache.
func isEmpty(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return len(entries) == 0
}

// A packageCache is that of a package manager which can use only one.
type packageCache struct {
	variable, name string
	// users is the user's own. Commands see its parts shown, and their own cache gets the files in its parts linked.
	users         string
	shown, linked []string
	// touched, if set, is a part whose time changes with every download.
	touched string
}

func (v *view) showCache(spec belay.WorkspaceSpec, c packageCache) {
	own := v.useOwnCache(spec, c.variable, c.name)
	for _, part := range c.shown {
		if own {
			v.mounts = append(v.mounts, mount{readOnly, filepath.Join(c.users, part), filepath.Join(usersCaches, c.name, part)})
		} else {
			v.show(filepath.Join(c.users, part))
		}
	}
	if own && (spec.Network || !isEmpty(filepath.Join(spec.Cache, c.name))) {
		_ = c.linkInto(spec.Cache) // what is missing is downloaded, or the package manager says so
	}
}

// unchanging matches the files of a cache that are never written to again.
var unchanging = regexp.MustCompile(`/content-v2/|\.(crate|pack|idx)$`)

// linkInto gives the commands' own cache each file of the user's that it lacks: a package as a link, and an index as a copy.
func (c packageCache) linkInto(caches string) error {
	if err := os.MkdirAll(caches, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(caches) // commands may have left links in it
	if err != nil {
		return err
	}
	defer root.Close()
	stamp, began := filepath.Join(c.name, ".linked"), time.Now()
	if last, err := root.Stat(stamp); err == nil && c.touched != "" {
		if touched, err := os.Stat(filepath.Join(c.users, c.touched)); err == nil && touched.ModTime().Before(last.ModTime()) {
			return nil
		}
	}
	for _, part := range c.linked {
		_ = fs.WalkDir(os.DirFS(c.users), part, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				_ = c.linkFile(root, name) // another run may be doing the same
			}
			return nil
		})
	}
	if c.touched == "" {
		return nil
	}
	return cmp.Or(root.WriteFile(stamp, nil, 0o644), root.Chtimes(stamp, began, began))
}

func (c packageCache) linkFile(root *os.Root, name string) error {
	to := filepath.Join(c.name, name)
	if _, err := root.Lstat(to); err == nil {
		return nil
	}
	if err := root.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	if unchanging.MatchString(name) {
		return root.Symlink(filepath.Join(usersCaches, to), to)
	}
	content, err := os.ReadFile(filepath.Join(c.users, name))
	if err != nil {
		return err
	}
	return root.WriteFile(to, content, 0o644)
}
