package egress

import (
	"cmp"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/belay/belay/internal/base/hostenv"
	"github.com/belay/belay/internal/base/hosts"
)

// downloadRegistries take no uploads, or take them at another name. So their traffic need not be
// read, and a client with a store of certificates of its own, such as Java, works as it is.
var downloadRegistries = webPorts(`
	proxy.golang.org sum.golang.org
	pypi.org files.pythonhosted.org
	index.crates.io static.crates.io static.rust-lang.org
	index.rubygems.org
	repo.maven.apache.org repo1.maven.org maven.google.com dl.google.com services.gradle.org plugins-artifacts.gradle.org
	api.nuget.org repo.packagist.org repo.hex.pm conda.anaconda.org repo.anaconda.com repo.yarnpkg.com
	deb.debian.org security.debian.org archive.ubuntu.com security.ubuntu.com ports.ubuntu.com dl-cdn.alpinelinux.org`)

// uploadRegistries take uploads too.
var uploadRegistries = webPorts(`registry.npmjs.org registry.yarnpkg.com rubygems.org`)

// Go's proxy redirects to goStorage for a large module. Anyone can have a bucket there, so packages opens only that of Go.
var goStorage = hosts.Host{Name: "storage.googleapis.com", Port: 443}

const onlyForGo = "packages opens it only for Go's modules"

func isGoModule(r *http.Request) bool {
	return r.Method != http.MethodPost && onlyDownloads(r) && strings.HasPrefix(r.URL.Path, "/proxy-golang-org-prod/") && path.Clean(r.URL.Path) == r.URL.Path
}

func webPorts(names string) (list hosts.List) {
	for name := range strings.FieldsSeq(names) {
		list = append(list, hosts.Host{Name: name, Port: 443}, hosts.Host{Name: name, Port: 80})
	}
	return list
}

var mirrorURL = regexp.MustCompile(`(?i)https?://[^\s,|]+`)

// mirrors returns the registries that the user's settings name.
func mirrors(env hostenv.Env) (list hosts.List) {
	for _, setting := range env.Mirrors() {
		for _, written := range mirrorURL.FindAllString(setting, -1) {
			if u, err := url.Parse(written); err == nil {
				list = append(list, hosts.Of(u.Hostname()+":"+cmp.Or(u.Port(), defaultPorts[u.Scheme]))...)
			}
		}
	}
	return list
}

var defaultPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// queries matches what package managers post although it changes nothing: npm's audit, and a fetch of git's.
var queries = regexp.MustCompile(`/-/npm/v1/security/(advisories/bulk|audits(/quick)?)$|/git-upload-pack$`)

// onlyDownloads reports whether a request to a registry leaves that as it was.
func onlyDownloads(r *http.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodPost && queries.MatchString(r.URL.Path)
}
