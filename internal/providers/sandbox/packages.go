package sandbox

import (
	"cmp"
	"net/url"
	"path/filepath"
	"strings"
)

// showPackages lets builds use the packages that the user has downloaded.
//
// Offline, the user's caches are used in place, read-only. With the network,
// package managers need to write, so they get caches of their own.
func (v *view) showPackages(network bool) {
	goPath, _, _ := strings.Cut(v.env.Get("GOPATH"), ":")
	goModules := cmp.Or(v.env.Get("GOMODCACHE"), filepath.Join(cmp.Or(goPath, filepath.Join(v.home, "go")), "pkg", "mod"))
	cargo := cmp.Or(v.env.Get("CARGO_HOME"), filepath.Join(v.home, ".cargo"))

	if network {
		downloads := filepath.Join(goModules, "cache", "download")
		v.show(downloads)
		v.set("GOPROXY", (&url.URL{Scheme: "file", Path: downloads}).String()+","+cmp.Or(v.env.Get("GOPROXY"), "https://proxy.golang.org,direct"))
		v.set("GOMODCACHE", cacheDir+"/go-mod")
		v.set("CARGO_HOME", cacheDir+"/cargo")
		v.set("npm_config_cache", cacheDir+"/npm")
		return
	}

	v.show(goModules)
	v.set("GOPROXY", "off")
	for _, part := range []string{"registry", "git"} {
		v.show(filepath.Join(cargo, part))
	}
	v.set("CARGO_NET_OFFLINE", "true")
	for _, part := range []string{".npm/_cacache/content-v2", ".npm/_cacache/index-v5", ".m2/repository"} {
		v.show(filepath.Join(v.home, part))
	}
	v.set("npm_config_offline", "true")
}
