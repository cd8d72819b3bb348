package apply

import (
	"context"
	"io"
	"io/fs"
	"os"

	"github.com/belay/belay/internal/changeset"
	"github.com/belay/belay/internal/snapshot"
)

// A version is one state of a path: a file, a link, or nothing if kind is 0.
type version struct {
	kind snapshot.Kind
	// mode holds a file's permissions, and never setuid or the like.
	mode fs.FileMode
	size int64
	// copy writes the file's content, or the link's target.
	copy   func(io.Writer) error
	merged bool
}

// special is the kind of a socket, a pipe or a device.
const special snapshot.Kind = 255

func literal(kind snapshot.Kind, content []byte) version {
	return version{kind: kind, size: int64(len(content)), copy: func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}}
}

func (p *Plan) stored(ctx context.Context, e snapshot.Entry) version {
	v := version{kind: e.Kind, size: changeset.Length(e), copy: func(w io.Writer) error { return snapshot.Copy(ctx, p.req.Store, w, e) }}
	if e.Kind == snapshot.File {
		v.mode = fs.FileMode(e.Mode).Perm()
	}
	return v
}

// onDisk returns the user's version of a path. As in a change set, a directory
// counts as nothing.
func (p *Plan) onDisk(name string) (version, error) {
	if obstacle, err := p.obstacle(name); obstacle != "" || err != nil {
		return literal(0, nil), err
	}
	info, err := p.root.Lstat(name)
	switch {
	case os.IsNotExist(err) || err == nil && info.IsDir():
		return literal(0, nil), nil
	case err != nil:
		return version{}, err
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := p.root.Readlink(name)
		return literal(snapshot.Symlink, []byte(target)), err
	case !info.Mode().IsRegular():
		return literal(special, nil), nil
	}
	return version{kind: snapshot.File, mode: info.Mode().Perm(), size: info.Size(), copy: func(w io.Writer) error {
		f, err := p.root.Open(name)
		if err != nil {
			return err
		}
		defer f.Close()
		_, err = io.Copy(w, f)
		return err
	}}, nil
}
