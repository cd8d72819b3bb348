package image

import (
	"path/filepath"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/belay/belay/internal/testkit"
)

func TestTarballWithTwoImages(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	oci, err := layout.Write(filepath.Join(dir, "oci"), empty.Index)
	testkit.Check(t, err)
	saved, ids := map[name.Reference]v1.Image{}, map[string]v1.Hash{}
	for _, tag := range []string{"app:1", "tools:2"} {
		img, err := random.Image(10, 1)
		testkit.Check(t, err)
		ref, err := name.NewTag(tag)
		testkit.Check(t, err)
		saved[ref] = img
		ids[tag], err = img.ConfigName()
		testkit.Check(t, err)
		testkit.Check(t, oci.AppendImage(img, layout.WithAnnotations(map[string]string{"io.containerd.image.name": "docker.io/library/" + tag})))
	}
	testkit.Check(t, tarball.MultiRefWriteToFile(filepath.Join(dir, "saved.tar"), saved))
	testkit.Shell(t, dir, "tar -cf oci.tar -C oci .")

	for _, file := range []string{"saved.tar", "oci.tar"} {
		for _, tag := range []string{"", ":app:3"} {
			_, err := open(t.Context(), filepath.Join(dir, file)+tag, runtime.GOARCH)
			if err == nil {
				t.Fatalf("%s%s gave an image", file, tag)
			}
			testkit.Contains(t, err.Error(), "app:1", "tools:2", "FILE:")
		}
		for tag, want := range map[string]string{"app:1": "app:1", "tools:2": "tools:2", "2": "tools:2", "docker.io/library/app:1": "app:1"} {
			img, err := open(t.Context(), filepath.Join(dir, file)+":"+tag, runtime.GOARCH)
			testkit.Check(t, err)
			id, err := img.ConfigName()
			testkit.Check(t, err)
			testkit.Equal(t, file+":"+tag, id, ids[want])
		}
	}
}
