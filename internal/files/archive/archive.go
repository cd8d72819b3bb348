// Package archive moves one file or directory as a tar archive.
package archive

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Write packs a file or a directory under its own name. A link at the top is followed, and the others are kept.
func Write(w io.Writer, source string) error {
	top, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	packer := tar.NewWriter(w)
	err = filepath.Walk(top, func(name string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 {
			return err
		}
		target, _ := os.Readlink(name) // of a link
		header, err := tar.FileInfoHeader(info, target)
		if err != nil {
			return err
		}
		header.Name = filepath.Base(source) + strings.TrimPrefix(name, top)
		if err := packer.WriteHeader(header); err != nil || !info.Mode().IsRegular() {
			return err
		}
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		_, err = io.Copy(packer, file)
		return errors.Join(err, file.Close())
	})
	return cmp.Or(err, packer.Close())
}

// Extract unpacks the entry with a name, and all below it, as cp would copy that to a target. The archive
// is not trusted: nothing is written anywhere else, or through a link that the archive has made.
func Extract(r io.Reader, target, name string) error {
	name = path.Clean(name)
	dir, as := filepath.Dir(target), filepath.Base(target)
	if info, err := os.Stat(target); err == nil && info.IsDir() || strings.HasSuffix(target, "/") {
		dir, as = target, name
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	x := extraction{root: root, name: name, as: as, dirs: map[string]bool{".": true}}
	for unpacker := tar.NewReader(r); ; {
		header, err := unpacker.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = x.add(header, unpacker)
		}
		if err != nil {
			return err
		}
	}
}

// An extraction writes the entry name, and what is below it, to the path as.
type extraction struct {
	root     *os.Root
	name, as string
	// dirs holds the paths that are known to be directories, and no links.
	dirs map[string]bool
}

// place returns where an entry belongs.
func (x extraction) place(entry string) (string, error) {
	below, err := filepath.Rel(x.name, entry)
	to := filepath.Join(x.as, below)
	if err != nil || !filepath.IsLocal(below) || !x.dirs[filepath.Dir(to)] {
		return "", fmt.Errorf("the run sent %q, which was not asked for", entry)
	}
	return to, nil
}

func (x extraction) add(header *tar.Header, content io.Reader) error {
	to, err := x.place(header.Name)
	if err != nil {
		return err
	}
	old, _ := x.root.Lstat(to)
	switch isDir := header.Typeflag == tar.TypeDir; {
	case old != nil && old.IsDir() != isDir:
		return fmt.Errorf("cannot copy to %q, since only one of the two is a directory", to)
	case isDir:
		x.dirs[to] = true
		return x.root.MkdirAll(to, 0o777)
	}
	// The old file stays until the new one is whole.
	temp := filepath.Join(filepath.Dir(to), ".belay-cp")
	_ = x.root.Remove(temp)
	switch header.Typeflag {
	case tar.TypeSymlink:
		err = x.root.Symlink(header.Linkname, temp)
	case tar.TypeLink:
		var first string
		if first, err = x.place(header.Linkname); err == nil {
			err = x.root.Link(first, temp)
		}
	case tar.TypeReg:
		err = x.writeFile(temp, header.FileInfo().Mode().Perm(), content)
	default:
		return nil // a pipe or a device
	}
	if err != nil {
		_ = x.root.Remove(temp)
		return err
	}
	return x.root.Rename(temp, to)
}

func (x extraction) writeFile(name string, mode fs.FileMode, content io.Reader) error {
	file, err := x.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
