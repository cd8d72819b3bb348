package container

import (
	"archive/tar"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/base/disk"
)

// namesRecord holds all the names in a directory of a layer, joined by slashes. What has another name was deleted.
const namesRecord = "BELAY.names"

// A Layer is what has changed in a container's root since it was made, as a tar archive.
type Layer struct {
	// Root is "/", and Skipped holds the absolute paths that are no part of a layer.
	Root    string
	Skipped []string
}

// MountPoints returns the container's, other than its root.
func MountPoints() (paths []string, _ error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 4 && fields[4] != "/" {
			paths = append(paths, strings.ReplaceAll(fields[4], `\040`, " "))
		}
	}
	return paths, err
}

// Write writes the files that have changed since a time, with their owners.
func (l Layer) Write(w io.Writer, since time.Time) error {
	archive := tar.NewWriter(w)
	err := filepath.WalkDir(l.Root, func(path string, entry fs.DirEntry, err error) error {
		var st unix.Stat_t
		switch skipped := slices.Contains(l.Skipped, path); {
		case skipped && entry.IsDir():
			return fs.SkipDir
		case skipped, errors.Is(err, fs.ErrNotExist), unix.Lstat(path, &st) != nil, time.Unix(st.Ctim.Unix()).Before(since):
			return nil //nolint:nilerr // what has vanished is no part of it
		case err != nil, entry.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
			return err
		}
		return l.writeMember(archive, path, entry)
	})
	return cmp.Or(err, archive.Close())
}

func (l Layer) writeMember(archive *tar.Writer, path string, entry fs.DirEntry) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	target, _ := os.Readlink(path) // most are no link
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	header.Name, _ = filepath.Rel(l.Root, path) // it lies inside
	if entry.IsDir() {
		header.PAXRecords = map[string]string{namesRecord: "/" + strings.Join(namesIn(path), "/")}
	}
	if err := archive.WriteHeader(header); err != nil || !entry.Type().IsRegular() {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.CopyN(archive, f, header.Size)
	return err
}

func namesIn(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // one that cannot be read has nothing to keep
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// Apply makes the changes that [Layer.Write] wrote, in a new container of the same image.
func (l Layer) Apply(r io.Reader) error {
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = l.applyMember(header, archive)
		}
		if err != nil {
			return err
		}
	}
}

func (l Layer) applyMember(header *tar.Header, content io.Reader) (err error) {
	path := filepath.Join(l.Root, filepath.Clean("/"+header.Name))
	if info, _ := os.Lstat(path); info != nil && (!info.IsDir() || header.Typeflag != tar.TypeDir) {
		err = os.RemoveAll(path)
	}
	switch header.Typeflag {
	case tar.TypeSymlink:
		return cmp.Or(err, os.Symlink(header.Linkname, path), os.Lchown(path, header.Uid, header.Gid))
	case tar.TypeDir:
		err = cmp.Or(err, os.MkdirAll(path, 0o700), l.keepOnly(path, strings.Split(header.PAXRecords[namesRecord], "/")))
	default:
		err = cmp.Or(err, writeFile(path, content))
	}
	return cmp.Or(err, os.Chown(path, header.Uid, header.Gid), os.Chmod(path, header.FileInfo().Mode()), os.Chtimes(path, time.Time{}, header.ModTime))
}

// keepOnly deletes from a directory all but some names, which are sorted, and what leads to a path that is skipped.
func (l Layer) keepOnly(dir string, names []string) (err error) {
	for _, name := range namesIn(dir) {
		path := filepath.Join(dir, name)
		_, kept := slices.BinarySearch(names, name)
		if !kept && !slices.ContainsFunc(l.Skipped, func(skipped string) bool { return disk.Within(skipped, path) }) {
			err = cmp.Or(err, os.RemoveAll(path))
		}
	}
	return err
}

func writeFile(path string, content io.Reader) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}
