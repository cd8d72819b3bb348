package internet

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Module is the Go module that a [Registry] has, in version v1.0.0.
const Module = "example.com/greet"

// Registry serves that module, and version 1.0.0 of an npm package by any name, which exports the name.
// A lock file that npm makes of it names the host that npm asked.
func Registry(w http.ResponseWriter, r *http.Request) {
	name, file, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/-/")
	switch {
	case r.Method != http.MethodGet:
		fmt.Fprint(w, "{}")
	case strings.HasPrefix(name, Module+"/@v/"):
		serveModule(w, strings.TrimPrefix(name, Module+"/@v/"))
	case strings.Contains(name, "/@"):
		http.NotFound(w, r)
	case file != "":
		_, _ = w.Write(tarball(name))
	default:
		scheme, sum := "https", sha512.Sum512(tarball(name))
		if r.TLS == nil {
			scheme = "http"
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"name": %q, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": %[1]q, "version": "1.0.0",
			"dist": {"tarball": "%s://%s/%[1]s/-/1.0.0.tgz", "integrity": "sha512-%[4]s"}}}}`, name, scheme, r.Host, base64.StdEncoding.EncodeToString(sum[:]))
	}
}

func tarball(name string) []byte {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	files := tar.NewWriter(compressed)
	for _, file := range [][2]string{{"package.json", fmt.Sprintf(`{"name": %q, "version": "1.0.0"}`, name)}, {"index.js", fmt.Sprintf("module.exports = %q", name)}} {
		_ = files.WriteHeader(&tar.Header{Name: "package/" + file[0], Mode: 0o644, Size: int64(len(file[1]))})
		_, _ = io.WriteString(files, file[1])
	}
	_, _ = files.Close(), compressed.Close()
	return packed.Bytes()
}

func serveModule(w io.Writer, file string) {
	const goMod = "module " + Module + "\n"
	switch file {
	case "list":
		fmt.Fprintln(w, "v1.0.0")
	case "v1.0.0.info":
		fmt.Fprint(w, `{"Version": "v1.0.0"}`)
	case "v1.0.0.mod":
		fmt.Fprint(w, goMod)
	case "v1.0.0.zip":
		files := zip.NewWriter(w)
		for name, content := range map[string]string{"go.mod": goMod, "greet.go": "package greet\n"} {
			entry, _ := files.Create(Module + "@v1.0.0/" + name)
			_, _ = io.WriteString(entry, content)
		}
		_ = files.Close()
	}
}
