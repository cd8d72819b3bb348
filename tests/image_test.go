package tests

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/belay/belay/internal/testkit"
)

// layer makes a layer of pairs of a name and a content. "-> " starts a
// symbolic link, and "=> " a hard one.
func layer(t *testing.T, files ...[2]string) v1.Layer {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, f := range files {
		header := &tar.Header{Name: f[0], Mode: 0o755, Size: int64(len(f[1]))}
		for prefix, kind := range map[string]byte{"-> ": tar.TypeSymlink, "=> ": tar.TypeLink} {
			if target, ok := strings.CutPrefix(f[1], prefix); ok {
				header.Typeflag, header.Linkname, header.Size = kind, target, 0
			}
		}
		testkit.Check(t, w.WriteHeader(header))
		_, err := io.WriteString(w, f[1][:header.Size])
		testkit.Check(t, err)
	}
	testkit.Check(t, w.Close())
	l, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil })
	testkit.Check(t, err)
	return l
}

// newImage returns an image with this machine's sh as its only program.
func newImage(t *testing.T, edition, outside string) v1.Image {
	t.Helper()
	var system [][2]string
	for _, path := range append(regexp.MustCompile(`/\S+`).FindAllString(testkit.Shell(t, ".", "ldd /bin/sh"), -1), "/bin/sh") {
		content, err := os.ReadFile(path)
		testkit.Check(t, err)
		system = append(system, [2]string{path, string(content)})
	}
	img, err := mutate.AppendLayers(empty.Image,
		layer(t, system...),
		layer(t, [2]string{"opt/deleted", ""}, [2]string{"srv/old/file", ""}, [2]string{"out", "-> " + outside}, [2]string{"var", "-> " + outside}),
		layer(t, [2]string{"opt/.wh.deleted", ""}, [2]string{"srv/new", edition + "\n"}, [2]string{"srv/.wh..wh..opq", ""}, [2]string{"opt/edition", "=> srv/new"},
			[2]string{"out/escaped", ""}, [2]string{"../../" + outside + "/escaped", ""}))
	testkit.Check(t, err)
	img, err = mutate.Config(img, v1.Config{Env: []string{"GREETING=hello"}})
	testkit.Check(t, err)
	return img
}

func TestImage(t *testing.T) {
	t.Parallel()
	testkit.NeedSandbox(t)
	w, outside, dir := newWorld(t, testkit.Tree{}, obeys), testkit.TempDir(t), t.TempDir()
	hub := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer hub.Close()
	tag, err := name.NewTag(strings.TrimPrefix(hub.URL, "http://") + "/tiny:latest")
	testkit.Check(t, err)
	img := newImage(t, "first", outside)
	testkit.Check(t, remote.Write(tag, img))
	testkit.Check(t, tarball.WriteToFile(filepath.Join(dir, "docker.tar"), tag, img))
	oci, err := layout.Write(filepath.Join(dir, "oci"), empty.Index)
	testkit.Check(t, err)
	testkit.Check(t, oci.AppendImage(img))
	testkit.Shell(t, dir, "tar -C oci -cf oci.tar .")

	const look = `read e < /opt/edition; echo $e $GREETING /opt/* /srv/* /bin/* > seen; (echo > /opt/edition) 2>/dev/null; read e < /opt/edition; echo $e`
	want := testkit.Tree{"seen": "first hello /opt/edition /srv/new /bin/sh\n"}
	for id, ref := range map[string]string{"registry": tag.String(), "docker": filepath.Join(dir, "docker.tar"), "oci": filepath.Join(dir, "oci.tar")} {
		w.belay("run", look, "--id", id, "--image", ref, "--environment", "sandbox")
		testkit.Equal(t, "results", w.results(id), []string{"first\n"})
		testkit.Equal(t, "files", w.files(id), want)
	}
	digest, err := img.Digest()
	testkit.Check(t, err)
	testkit.Equal(t, "image", w.show("registry").Image, tag.String()+"@"+digest.String())
	testkit.Equal(t, "outside", testkit.Exactly(t, outside), testkit.Tree{})

	testkit.Check(t, remote.Write(tag, newImage(t, "second", outside)))
	w.belay("gc")
	w.belay("fork", "registry", "--turn", "0", "--id", "fork")
	testkit.Equal(t, "a fork after the tag has moved", w.files("fork"), want)
	w.refuses("cannot run an image", "run", "work", "--image", tag.String())
	w.refuses("get the image", "run", "work", "--image", tag.String()+"-absent", "--environment", "sandbox")
}
