package daemon

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/belay/belay/internal/base/digest"
	"github.com/belay/belay/internal/files/snapshot"
	"github.com/belay/belay/internal/providers/container"
	"github.com/belay/belay/internal/runtime/supervisor"
)

// layerFile is the one file in the snapshot of a container's root.
const layerFile = "layer.tar"

// markMade leaves a file whose time is before any change to the container, unless there is one.
func (w *workspace) markMade() error {
	f, err := os.OpenFile(w.dir.workspace("made"), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return f.Close()
}

func (w *workspace) layer() (container.Layer, error) {
	mounted, err := container.MountPoints()
	own := []string{w.dir.top, w.spec.Path, filepath.Dir(supervisor.AgentPath), "/etc/belay", "/etc/resolv.conf", "/tmp", "/run"}
	if w.spec.PrivateHome {
		own = append(own, container.Account(w.owner).HomeDir)
	}
	return container.Layer{Root: "/", Skipped: append(mounted, own...)}, err
}

// saveLayer returns a snapshot of what has been installed in the container.
func (w *workspace) saveLayer(ctx context.Context) (string, error) {
	made, err := os.Stat(w.dir.workspace("made"))
	if err != nil {
		return "", err
	}
	layer, err := w.layer()
	if err != nil {
		return "", err
	}
	archive, into := io.Pipe()
	defer archive.Close()
	go func() { into.CloseWithError(layer.Write(into, made.ModTime())) }()
	b := snapshot.NewBuilder(w.objects, digest.Hash{})
	if err := b.SetFile(ctx, layerFile, snapshot.Entry{Mode: 0o600}, archive); err != nil {
		return "", err
	}
	tree, err := b.Finish(ctx)
	if err != nil {
		return "", err
	}
	return tree.String(), os.WriteFile(w.dir.workspace("layer"), tree[:], 0o600)
}

// applyLayer installs what such a snapshot has, unless the container has it.
func (w *workspace) applyLayer(ctx context.Context, tree digest.Hash) error {
	if has, _ := os.ReadFile(w.dir.workspace("layer")); string(has) == string(tree[:]) {
		return nil
	}
	file, err := snapshot.Lookup(ctx, w.objects, tree, layerFile)
	if err != nil {
		return err
	}
	layer, err := w.layer()
	if err != nil {
		return err
	}
	archive := snapshot.NewReader(ctx, w.objects, file)
	defer archive.Close()
	if err := layer.Apply(archive); err != nil {
		return err
	}
	return os.WriteFile(w.dir.workspace("layer"), tree[:], 0o600)
}
