// Package disk has the file operations that need more care than package os takes.
package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// WriteFile creates or replaces a private file. After a crash or a power cut
// the file is either as it was, or complete.
func WriteFile(path string, data []byte) error {
	if err := mkdirDurably(filepath.Dir(path)); err != nil {
		return err
	}
	return replace(path, data, Rename)
}

// WriteCache is [WriteFile] for data that need not survive a power cut.
func WriteCache(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return replace(path, data, os.Rename)
}

func replace(path string, data []byte, rename func(from, to string) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), "partial-*")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Close()); err == nil {
		err = rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

// Rename makes a file's content durable, and then its new name.
func Rename(from, to string) error {
	if err := flush(from); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return flush(filepath.Dir(to))
}

func mkdirDurably(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := mkdirDurably(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return flush(filepath.Dir(dir))
}

func flush(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// RemoveAll is [os.RemoveAll] for a tree that may hold read-only directories,
// as Go's module cache does. No process may be changing the tree.
func RemoveAll(path string) error {
	if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	// What cannot be unlocked is reported by the second try.
	_ = filepath.WalkDir(path, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}

// Reserve is the space that runs leave free, so that the databases can still
// record what happens.
const Reserve = 64 << 20

// Full reports whether the disk that holds path has less than the reserve free.
func Full(path string) bool {
	var stat syscall.Statfs_t
	return syscall.Statfs(path, &stat) == nil && stat.Blocks > 0 && stat.Bavail*uint64(stat.Bsize) < Reserve
}

// Within reports whether path is dir or lies below it. Both must be clean.
func Within(path, dir string) bool {
	rest, below := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return path == dir || below && strings.HasPrefix(rest, "/")
}

// Size returns the total size of the files below a directory.
func Size(dir string) (total int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
		return nil
	})
	return total
}
